/* Notes what the probe cannot learn from outside: that a child crashed, and who made a name in a
 * folder that other programs share. process/scratch.py reads the notes. */
#define _GNU_SOURCE
#undef _FILE_OFFSET_BITS
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <semaphore.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/shm.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "counts.h"

/* Before glibc 2.34 dlsym is in libdl, which a program need not load. These two are in libc. */
#pragma weak dlsym
extern void *__libc_dlopen_mode(const char *, int) __attribute__((weak));
extern void *__libc_dlsym(void *, const char *) __attribute__((weak));

void *next_function(void **cache, const char *name) {
    if (!*cache) {
        void *(*find)(void *, const char *) = dlsym;
        if (!find) find = __libc_dlsym(__libc_dlopen_mode("libdl.so.2", RTLD_NOW), "dlsym");
        *cache = find(RTLD_NEXT, name);
    }
    return *cache;
}

#define REAL(name) ({ static void *cache; (__typeof__(&name))next_function(&cache, #name); })

static char journal[PATH_MAX];

__attribute__((constructor)) static void start(void) {
    const char *path = getenv("LEAKMATRIX_JOURNAL");
    if (path) snprintf(journal, sizeof journal, "%s", path);
}

static void note(const char *kind, long number, const char *path) {
    char line[NAME_MAX + 64];
    int error = errno, size = snprintf(line, sizeof line, "%s %ld %s", kind, number, path) + 1;
    int file = syscall(SYS_openat, AT_FDCWD, journal, O_WRONLY | O_APPEND | O_CLOEXEC);
    if (file >= 0) {
        if (size <= (int)sizeof line) syscall(SYS_write, file, line, size);
        syscall(SYS_close, file);
    }
    errno = error;
}

/* Children */

static void note_status(int status) {
    if (WIFSIGNALED(status)) note("signal", WTERMSIG(status), "");
}

#define WAIT(name, parameters, ...)                      \
    pid_t name parameters {                              \
        int own = 0;                                     \
        if (!status) status = &own;                      \
        pid_t child = REAL(name)(__VA_ARGS__);           \
        if (child > 0) note_status(*status);             \
        return child;                                    \
    }

WAIT(wait, (int *status), status)
WAIT(waitpid, (pid_t pid, int *status, int how), pid, status, how)
WAIT(wait3, (int *status, int how, struct rusage *use), status, how, use)
WAIT(wait4, (pid_t pid, int *status, int how, struct rusage *use), pid, status, how, use)

int waitid(idtype_t kind, id_t id, siginfo_t *info, int how) {
    int result = REAL(waitid)(kind, id, info, how);
    if (!result && info && (info->si_code == CLD_KILLED || info->si_code == CLD_DUMPED))
        note("signal", info->si_status, "");
    return result;
}

int system(const char *command) {
    int status = REAL(system)(command);
    if (command && status != -1) note_status(status);
    return status;
}

/* Names */

static long inode_of(const char *path) {
    struct stat found;
    int error = errno;
    long failed = syscall(SYS_newfstatat, AT_FDCWD, path, &found, AT_SYMLINK_NOFOLLOW);
    errno = error;
    return failed ? 0 : (long)found.st_ino;
}

static int is_in(const char *path, const char *folder) {
    size_t length = strlen(folder);
    return !strncmp(path, folder, length) && !strchr(path + length, '/');
}

/* Whether a call that creates this path would add a name to the top of a shared folder. */
static int is_new(const char *volatile path) { /* volatile: the headers promise it is not NULL */
    return *journal && path && (is_in(path, "/dev/shm/") || is_in(path, "/tmp/")) && !inode_of(path);
}

#define CREATING(creates, path, call, failure)                             \
    int fresh = (creates) && is_new(path);                                 \
    __auto_type result = call;                                             \
    if (fresh && result != failure) note("file", inode_of(path), path);    \
    return result;

#define MODE(flags)                                                        \
    va_list rest;                                                          \
    va_start(rest, flags);                                                 \
    int has_mode = flags & O_CREAT || (flags & O_TMPFILE) == O_TMPFILE;    \
    mode_t mode = has_mode ? va_arg(rest, mode_t) : 0;

#define OPEN(name, parameters, ...)                                                     \
    int name parameters {                                                               \
        MODE(flags) va_end(rest);                                                       \
        CREATING(flags & O_CREAT, path, REAL(name)(__VA_ARGS__, flags, mode), -1)       \
    }

OPEN(open, (const char *path, int flags, ...), path)
OPEN(open64, (const char *path, int flags, ...), path)
OPEN(openat, (int folder, const char *path, int flags, ...), folder, path)
OPEN(openat64, (int folder, const char *path, int flags, ...), folder, path)

#define FOPEN(name) \
    FILE *name(const char *path, const char *how) { CREATING(*how != 'r', path, REAL(name)(path, how), NULL) }
#define MKSTEMP(name) int name(char *path) { CREATING(1, path, REAL(name)(path), -1) }
#define MKOSTEMP(name) int name(char *path, int how) { CREATING(1, path, REAL(name)(path, how), -1) }

FOPEN(fopen)
FOPEN(fopen64)
MKSTEMP(mkstemp)
MKSTEMP(mkstemp64)
MKOSTEMP(mkostemp)
MKOSTEMP(mkostemp64)
MKOSTEMP(mkstemps)
MKOSTEMP(mkstemps64)

int mkdir(const char *path, mode_t mode) { CREATING(1, path, REAL(mkdir)(path, mode), -1) }

char *mkdtemp(char *path) { CREATING(1, path, REAL(mkdtemp)(path), NULL) }

#define IN_SHM(prefix, name)  \
    char path[NAME_MAX + 16]; \
    snprintf(path, sizeof path, "/dev/shm/" prefix "%s", name + strspn(name, "/"));

int shm_open(const char *name, int flags, mode_t mode) {
    IN_SHM("", name)
    CREATING(flags & O_CREAT, path, REAL(shm_open)(name, flags, mode), -1)
}

sem_t *sem_open(const char *name, int flags, ...) {
    MODE(flags)
    unsigned value = has_mode ? va_arg(rest, unsigned) : 0;
    va_end(rest);
    IN_SHM("sem.", name)
    CREATING(flags & O_CREAT, path, REAL(sem_open)(name, flags, mode, value), SEM_FAILED)
}

int shmget(key_t key, size_t size, int flags) {
    int fresh = *journal && (key == IPC_PRIVATE || REAL(shmget)(key, 0, 0) < 0);
    int segment = REAL(shmget)(key, size, flags);
    if (fresh && segment >= 0) note("segment", segment, "");
    return segment;
}

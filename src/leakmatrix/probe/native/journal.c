/* Notes what the probe cannot learn from outside: that a child crashed, who made a name in a folder
 * that other programs share, and which files the set-up read. process/scratch.py reads the notes. */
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
#include <time.h>
#include <unistd.h>

#include "counts.h"

/* Before glibc 2.34 dlsym is in libdl, which a program need not load. These two are in libc. */
#pragma weak dlsym
#pragma weak dlerror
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

/* All are looked up at the start: later, dlsym would clear the program's dlerror, and wait for
 * ever in a thread that a library's constructor waits for. */
struct lookup {
    void *function;
    const char *name;
};
HIDDEN extern struct lookup __start_lookups[], __stop_lookups[];

#define REAL(name)                                                                     \
    ({                                                                                 \
        static struct lookup it __attribute__((section("lookups"), used)) = {NULL, #name}; \
        (__typeof__(&name))next_function(&it.function, #name);                         \
    })

static char journal[PATH_MAX], reads[PATH_MAX + 8];

/* `head` is the kind of note and a time. Returns whether the file is there to take notes. */
static int note_in(const char *notes, const char *head, long number, const char *path) {
    char line[PATH_MAX + 64];
    int error = errno, size = snprintf(line, sizeof line, "%s %ld %s", head, number, path) + 1;
    int file = syscall(SYS_openat, AT_FDCWD, notes, O_WRONLY | O_APPEND | O_CLOEXEC);
    if (file >= 0) {
        if (size <= (int)sizeof line) syscall(SYS_write, file, line, size);
        syscall(SYS_close, file);
    }
    errno = error;
    return file >= 0;
}

#define note(...) note_in(journal, __VA_ARGS__)

/* The probe takes that file away when the set-up ends, so that the steps pay nothing. */
static void note_target(const char *link) {
    char path[PATH_MAX];
    int error = errno;
    long size = *reads ? readlink(link, path, sizeof path - 1) : 0;
    if (size > 0 && (path[size] = 0, !note_in(reads, "read 0", 0, path))) *reads = 0;
    errno = error;
}

static int noting_read(int reading, int file) {
    char link[32];
    if (*reads && reading && file >= 0) {
        snprintf(link, sizeof link, "/proc/self/fd/%d", file);
        note_target(link);
    }
    return file;
}

__attribute__((constructor)) static void start(void) {
    for (struct lookup *each = __start_lookups; dlsym && each < __stop_lookups; each++)
        if (!next_function(&each->function, each->name)) dlerror(); /* its library may come later */
    const char *path = getenv("LEAKMATRIX_JOURNAL");
    if (!path || *path != '/') return;
    snprintf(journal, sizeof journal, "%s", path);
    snprintf(reads, sizeof reads, "%s.reads", journal);
    note_target("/proc/self/exe");
}

/* Children */

static void note_status(int status) {
    if (WIFSIGNALED(status)) note("signal 0", WTERMSIG(status), "");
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
        note("signal 0", info->si_status, "");
    return result;
}

int system(const char *command) {
    int status = REAL(system)(command);
    if (command && status != -1) note_status(status);
    return status;
}

/* Names */

static int exists(int folder, const char *volatile path) { /* the headers promise it is not NULL */
    struct stat found;
    int error = errno;
    long failed = syscall(SYS_newfstatat, folder, path, &found, AT_SYMLINK_NOFOLLOW);
    errno = error;
    return !failed;
}

/* Spells a path from the root and with no links among its folders, or returns 0. */
static int resolve(int folder, const char *path, char *whole) {
    size_t end = strlen(path), name;
    while (end && path[end - 1] == '/') end--;
    for (name = end; name && path[name - 1] != '/';) name--;
    char link[32];
    snprintf(whole, PATH_MAX, "%.*s.", (int)name, path);
    int parent = syscall(SYS_openat, folder, whole, O_PATH | O_CLOEXEC);
    if (parent < 0) return 0;
    snprintf(link, sizeof link, "/proc/self/fd/%d", parent);
    long size = readlink(link, whole, PATH_MAX - NAME_MAX - 2);
    syscall(SYS_close, parent);
    return size > 0 && snprintf(whole + size, NAME_MAX + 2, "/%.*s", (int)(end - name), path + name);
}

static int is_own(const char *whole) {
    return !strncmp(whole, journal, strrchr(journal, '/') + 1 - journal);
}

/* Notes a name in a shared folder, with its inode and the time: an inode's number is soon reused. */
static void note_name(const char *kind, int folder, const char *path) {
    static word last_used; /* a hash, which spares the journal a file that every step opens */
    char whole[PATH_MAX], head[64];
    int error = errno;
    struct stat found;
    struct timespec now;
    if (*journal && resolve(folder, path, whole) && !is_own(whole) &&
        (!strncmp(whole, "/tmp/", 5) || !strncmp(whole, "/dev/shm/", 9)) &&
        !syscall(SYS_newfstatat, AT_FDCWD, whole, &found, AT_SYMLINK_NOFOLLOW)) {
        word hash = 0;
        for (const char *letter = whole; *kind == 'u' && *letter; letter++) hash = 131 * hash + *letter;
        clock_gettime(CLOCK_REALTIME, &now);
        snprintf(head, sizeof head, "%s %lld", kind, now.tv_sec * 1000000000LL + now.tv_nsec);
        if (!hash || hash != last_used) note(head, found.st_ino, whole);
        if (hash) last_used = hash;
    }
    errno = error;
}

/* suites/script.py lends a script the user's large files as links, spelt in this way. To write one
 * anew replaces the link, and leaves the file as it is. */
static void spare_lent(int folder, const char *path) {
    char start[5];
    int error = errno;
    if (*journal && syscall(SYS_readlinkat, folder, path, start, 5) == 5 && !memcmp(start, "/././", 5))
        syscall(SYS_unlinkat, folder, path, 0);
    errno = error;
}

#define CREATING_AT(creates, folder, path, call, failure)                  \
    int may = *journal && (creates), fresh = may && !exists(folder, path); \
    __auto_type result = call;                                             \
    if (may && (result != failure || errno == EEXIST))                     \
        note_name(fresh && result != failure ? "made" : "used", folder, path); \
    return result;
#define CREATING(creates, path, call, failure) CREATING_AT(creates, AT_FDCWD, path, call, failure)

#define MODE(flags)                                                        \
    va_list rest;                                                          \
    va_start(rest, flags);                                                 \
    int has_mode = flags & O_CREAT || (flags & O_TMPFILE) == O_TMPFILE;    \
    mode_t mode = has_mode ? va_arg(rest, mode_t) : 0;

#define OPEN(name, folder, parameters, ...)                                                  \
    int name parameters {                                                                    \
        MODE(flags) va_end(rest);                                                            \
        int reading = !(flags & (O_ACCMODE | O_DIRECTORY | O_PATH));                         \
        if (flags & O_CREAT && flags & O_TRUNC) spare_lent(folder, path);                    \
        CREATING_AT(flags & O_CREAT, folder, path,                                           \
                    noting_read(reading, REAL(name)(__VA_ARGS__, flags, mode)), -1)          \
    }

OPEN(open, AT_FDCWD, (const char *path, int flags, ...), path)
OPEN(open64, AT_FDCWD, (const char *path, int flags, ...), path)
OPEN(openat, folder, (int folder, const char *path, int flags, ...), folder, path)
OPEN(openat64, folder, (int folder, const char *path, int flags, ...), folder, path)

#define FOPEN(name)                                                \
    FILE *name(const char *path, const char *how) {                \
        FILE *report = gtest_report(path);                         \
        if (report) return report;                                 \
        if (*how == 'w') spare_lent(AT_FDCWD, path);               \
        if (*how != 'r') { CREATING(1, path, REAL(name)(path, how), NULL) } \
        FILE *file = REAL(name)(path, how);                        \
        if (file) noting_read(1, fileno(file));                    \
        return file;                                               \
    }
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

int mkdirat(int folder, const char *path, mode_t mode) {
    CREATING_AT(1, folder, path, REAL(mkdirat)(folder, path, mode), -1)
}

int creat(const char *path, mode_t mode) { return open(path, O_CREAT | O_WRONLY | O_TRUNC, mode); }

int creat64(const char *path, mode_t mode) { return creat(path, mode); }

int mkfifo(const char *path, mode_t mode) { CREATING(1, path, REAL(mkfifo)(path, mode), -1) }

int symlink(const char *to, const char *path) { CREATING(1, path, REAL(symlink)(to, path), -1) }

/* What is moved out of the scenario's own folder is its own. What is moved over a name that was
 * there before takes the place of something that may be another's. */
int renameat(int from, const char *old, int folder, const char *path) {
    char whole[PATH_MAX];
    int fresh = *journal && !exists(folder, path);
    int own = fresh && exists(from, old) && resolve(from, old, whole) && is_own(whole);
    int result = REAL(renameat)(from, old, folder, path);
    if (!result) note_name(own ? "made" : fresh ? "moved" : "replaced", folder, path);
    return result;
}

int rename(const char *old, const char *path) { return renameat(AT_FDCWD, old, AT_FDCWD, path); }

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
    if (fresh && segment >= 0) note("segment 0", segment, "");
    return segment;
}

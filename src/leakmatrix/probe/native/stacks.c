/* For `explain`: the stack of each live block of malloc, and of each OpenCL or CUDA object.
 *
 * They go into a table in a file, which sites/native.py makes, switches on and reads. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>
#include <unwind.h>

#include "counts.h"

#pragma weak dlopen
#pragma weak dlsym

enum { DEPTH = 40, BUCKET_BITS = 18, RECORDS = 1 << 18 };
#ifdef __aarch64__
enum { FRAME_POINTER = 29 }; /* as DWARF numbers the registers */
#else
enum { FRAME_POINTER = 6 };
#endif

struct record {
    word block; /* 0 in a free record */
    int64_t next, bytes;
    char call[40];
    word frames[DEPTH];
};

struct table {
    volatile int64_t pid; /* of the one process that is to fill it */
    int64_t used, bytes, most;
    volatile int64_t enough; /* at so many bytes it stops, and so keeps what is alive at a peak */
    struct record records[RECORDS]; /* 0 ends a chain, so the first stays empty */
} *stack_table;

static int64_t buckets[1 << BUCKET_BITS], spare, own_pid;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static __thread int is_inside __attribute__((tls_model("initial-exec")));

static __typeof__(&_Unwind_Backtrace) unwind;
static __typeof__(&_Unwind_GetIP) address_of;
static __typeof__(&_Unwind_GetGR) register_of;
static __typeof__(&_Unwind_FindEnclosingFunction) function_at;

struct walk {
    word *frames, pointer;
    int depth;
};

static _Unwind_Reason_Code visit(struct _Unwind_Context *frame, void *given) {
    struct walk *walk = given;
    if (!address_of(frame)) return _URC_END_OF_STACK;
    walk->frames[walk->depth++] = address_of(frame);
    walk->pointer = register_of(frame, FRAME_POINTER);
    return walk->depth < DEPTH ? _URC_NO_REASON : _URC_END_OF_STACK;
}

/* Go has no unwinding tables, but frame pointers. The kernel reads them, as one may be wild. */
static void take_stack(word *frames) {
    struct walk walk = {frames};
    unwind(visit, &walk);
    if (!walk.depth || function_at((void *)frames[walk.depth - 1])) return;
    for (word pair[2] = {walk.pointer}; pair[0] && walk.depth < DEPTH; frames[walk.depth++] = pair[1]) {
        struct iovec to = {pair, sizeof pair}, from = {(void *)pair[0], sizeof pair};
        if (syscall(SYS_process_vm_readv, own_pid, &to, 1, &from, 1, 0) != sizeof pair) return;
    }
}

void replace_stack(const void *old, const void *block, int64_t bytes, const char *call) {
    if (stack_table->pid != own_pid || is_inside) return;
    int error = errno;
    is_inside = 1;
    struct record new = {.block = (word)block, .bytes = bytes}, *records = stack_table->records;
    if (block) strncpy(new.call, call, sizeof new.call - 1), take_stack(new.frames);

#define BUCKET(address) (&buckets[(word)(address) * 0x9E3779B97F4A7C15u >> (64 - BUCKET_BITS)])
    pthread_mutex_lock(&lock);
    int64_t *link = BUCKET(old), at;
    while (*link && records[*link].block != (word)old) link = &records[*link].next;
    if (*link) stack_table->bytes -= records[*link].bytes;
    if ((at = *link)) *link = records[at].next, records[at].block = 0, records[at].next = spare, spare = at;
    if (block && (spare || stack_table->used < RECORDS - 1)) {
        at = spare ? spare : ++stack_table->used;
        if (spare) spare = records[at].next;
        new.next = *BUCKET(block), *BUCKET(block) = at;
        records[at] = new;
        if ((stack_table->bytes += bytes) > stack_table->most) stack_table->most = stack_table->bytes;
        if (stack_table->enough && stack_table->bytes >= stack_table->enough) stack_table->pid = 0;
    }
    pthread_mutex_unlock(&lock);
    is_inside = 0;
    errno = error;
}

static void leave(void) { stack_table = NULL; }

__attribute__((constructor)) static void start(void) {
    const char *path = getenv("LEAKMATRIX_STACKS");
    void *gcc = path && dlopen ? dlopen("libgcc_s.so.1", RTLD_NOW) : NULL;
    int file = gcc ? syscall(SYS_openat, AT_FDCWD, path, O_RDWR | O_CLOEXEC) : -1;
    if (file < 0) return;
    unwind = dlsym(gcc, "_Unwind_Backtrace"), address_of = dlsym(gcc, "_Unwind_GetIP");
    register_of = dlsym(gcc, "_Unwind_GetGR"), function_at = dlsym(gcc, "_Unwind_FindEnclosingFunction");
    void *table = mmap(NULL, sizeof *stack_table, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    close(file);
    own_pid = getpid();
    if (table != MAP_FAILED) stack_table = table;
    __register_atfork(NULL, NULL, leave, NULL);
}

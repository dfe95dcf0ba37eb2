/* Preloaded into every process of a scenario: a thread that answers the probe's datagrams with
 * the process's heap, and its OpenCL and CUDA counts.
 *
 * The library is linked with -nostdlib, so that its symbols carry no version and it loads under a
 * glibc older than the one it was built on. */
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <time.h>
#include <unistd.h>

#include "counts.h"

#define MALLINFO(type) \
    { type arena, ordblks, smblks, hblks, hblkhd, usmblks, fsmblks, uordblks, fordblks, keepcost; }
struct wide MALLINFO(size_t);
struct narrow MALLINFO(unsigned);
extern struct wide mallinfo2(void) __attribute__((weak)); /* glibc 2.33 */
extern struct narrow mallinfo(void);
#pragma weak pthread_create /* before glibc 2.34, only where libpthread is loaded */
#pragma weak pthread_sigmask

enum { HIGH_DESCRIPTOR = 500 }; /* out of the way of programs that close and reuse low ones */

static char prefix[64];
static int channel = -1, sees_heap, is_watched;
static int64_t started;

struct reading { /* as process/gauges.py reads it */
    int64_t started, heap, held_by_malloc, blocks, sees_heap, sees_blocks;
    struct counts cl, cuda;
    int64_t live_heap, peaks[MARKED];
};

/* A process that measures itself calls this directly. */
void leakmatrix_read(struct reading *reading) {
    int64_t used, held;
    struct live live = live_heap();
    if (is_watched && sees_blocks) { /* to ask malloc would stop the program for a walk of its heap */
        used = held = live.bytes + ledger_heap - object_bytes;
    } else if (mallinfo2) {
        struct wide heap = mallinfo2();
        used = heap.uordblks + heap.hblkhd, held = heap.arena + heap.hblkhd;
    } else {
        struct narrow heap = mallinfo();
        used = (int64_t)heap.uordblks + heap.hblkhd, held = (int64_t)heap.arena + heap.hblkhd;
    }
    *reading = (struct reading){started, used - ledger_heap + object_bytes, held, live.blocks,
                                sees_heap, sees_blocks, cl_counts, cuda_counts, live.bytes, {0}};
    for (int which = 0; which < MARKED; which++) reading->peaks[which] = marks[which].peak;
}

size_t read_gauge(void *reading) { return leakmatrix_read(reading), sizeof(struct reading); }

/* Whether the reading moves with the malloc that this program calls, which may be tcmalloc's. */
static int prove_heap(void) {
    enum { SIZE = 64 << 10, TRIES = 3 }; /* a library may have started a thread already */
    for (int tried = 0; tried < TRIES; tried++) {
        struct reading before, after;
        leakmatrix_read(&before);
        void *volatile block = malloc(SIZE);
        leakmatrix_read(&after);
        free(block);
        if (after.heap - before.heap >= SIZE) return 1;
    }
    return 0;
}

static int open_channel(void) {
    struct sockaddr_un name = {.sun_family = AF_UNIX}; /* abstract: it starts with a NUL */
    int length = snprintf(name.sun_path + 1, sizeof name.sun_path - 1, "%s%d", prefix, getpid());
    int low = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    channel = fcntl(low, F_DUPFD_CLOEXEC, HIGH_DESCRIPTOR);
    if (channel < 0) channel = low;
    else close(low);
    socklen_t size = offsetof(struct sockaddr_un, sun_path) + 1 + length;
    if (!bind(channel, (struct sockaddr *)&name, size)) return 1;
    close(channel);
    channel = -1;
    return 0;
}

static void *answer(void *unused) {
    for (;;) {
        struct sockaddr_un asker;
        socklen_t size = sizeof asker;
        char question, garbage = 0;
        ssize_t got = recvfrom(channel, &question, 1, 0, (struct sockaddr *)&asker, &size);
        /* A daemon closes every descriptor that it finds. */
        if (got < 0 && errno != EINTR && !open_channel()) return unused;
        if (got <= 0) continue;
        struct reading reading;
        void *reply = &garbage;
        size_t length = sizeof garbage;
        if (question == 'r') leakmatrix_read(reply = &reading), length = sizeof reading;
        if (question == 'o') reply = origins.list, length = origins.used * sizeof *origins.list;
        if (question == 'c') garbage = python_collect();
        if (question == 'u') python_unfreeze();
        sendto(channel, reply, length, MSG_NOSIGNAL, (struct sockaddr *)&asker, size);
    }
}

static void start_thread(void) {
    if (channel >= 0) close(channel); /* the parent's, after a fork */
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    started = now.tv_sec * 1000000000LL + now.tv_nsec;

    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    pthread_t thread;
    if (open_channel() && pthread_create(&thread, 0, answer, 0)) {
        close(channel);
        channel = -1;
    }
    pthread_sigmask(SIG_SETMASK, &before, NULL);
}

__attribute__((constructor)) static void start(void) {
    const char *asked = getenv("LEAKMATRIX_GAUGE");
    if (!asked || !pthread_create) return;
    snprintf(prefix, sizeof prefix, "%s", asked);
    sees_heap = prove_heap();
    is_watched = getenv("LEAKMATRIX_WATCHER") != NULL;
    start_thread();
    __register_atfork(NULL, NULL, start_thread, NULL);
}

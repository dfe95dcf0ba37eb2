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
#include <unistd.h>

#include "counts.h"

#define MALLINFO(type) \
    { type arena, ordblks, smblks, hblks, hblkhd, usmblks, fsmblks, uordblks, fordblks, keepcost; }
struct wide MALLINFO(size_t);
struct narrow MALLINFO(unsigned);
extern struct wide mallinfo2(void) __attribute__((weak)); /* glibc 2.33 */
extern struct narrow mallinfo(void);
extern int __register_atfork(void (*)(void), void (*)(void), void (*)(void), void *);
#pragma weak pthread_create /* before glibc 2.34, only where libpthread is loaded */
#pragma weak pthread_sigmask

enum { HIGH_DESCRIPTOR = 500 }; /* out of the way of programs that close and reuse low ones */

static char prefix[64];
static int channel = -1;

/* Fills in a reply, after its serial. A process that measures itself calls this directly. */
void leakmatrix_read(int64_t reply[10]) {
    int64_t used, held;
    if (mallinfo2) {
        struct wide heap = mallinfo2();
        used = heap.uordblks + heap.hblkhd, held = heap.arena + heap.hblkhd;
    } else {
        struct narrow heap = mallinfo();
        used = (int64_t)heap.uordblks + heap.hblkhd, held = (int64_t)heap.arena + heap.hblkhd;
    }
    reply[1] = used - ledger_heap + object_bytes, reply[2] = held;
    reply[3] = cl_counts.attached, reply[4] = cl_counts.objects, reply[5] = cl_counts.bytes;
    reply[6] = cuda_counts.attached, reply[7] = cuda_counts.objects, reply[8] = cuda_counts.bytes;
    reply[9] = live_blocks;
}

static void *answer(void *unused) {
    for (;;) {
        struct sockaddr_un asker;
        socklen_t size = sizeof asker;
        int64_t serial;
        if (recvfrom(channel, &serial, sizeof serial, 0, (struct sockaddr *)&asker, &size) < 0) {
            if (errno == EINTR) continue;
            return unused;
        }
        int64_t reply[10] = {serial};
        void *data = reply;
        size_t length = sizeof reply;
        if (serial < 0) { /* asks for the objects' origins */
            origins.serial = serial;
            data = &origins;
            length = sizeof serial + origins.used * sizeof *origins.list;
        } else {
            leakmatrix_read(reply);
        }
        sendto(channel, data, length, MSG_NOSIGNAL, (struct sockaddr *)&asker, size);
    }
}

static void open_channel(void) {
    if (channel >= 0) close(channel); /* the parent's, after a fork */
    struct sockaddr_un name = {.sun_family = AF_UNIX}; /* abstract: it starts with a NUL */
    int length = snprintf(name.sun_path + 1, sizeof name.sun_path - 1, "%s%d", prefix, getpid());
    int low = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    channel = fcntl(low, F_DUPFD_CLOEXEC, HIGH_DESCRIPTOR);
    if (channel < 0) channel = low;
    else close(low);

    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    pthread_t thread;
    socklen_t size = offsetof(struct sockaddr_un, sun_path) + 1 + length;
    if (bind(channel, (struct sockaddr *)&name, size) || pthread_create(&thread, 0, answer, 0)) {
        close(channel);
        channel = -1;
    }
    pthread_sigmask(SIG_SETMASK, &before, NULL);
}

__attribute__((constructor)) static void start(void) {
    const char *asked = getenv("LEAKMATRIX_GAUGE");
    if (!asked || !pthread_create) return;
    snprintf(prefix, sizeof prefix, "%s", asked);
    open_channel();
    __register_atfork(NULL, NULL, open_channel, NULL);
}

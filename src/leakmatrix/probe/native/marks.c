/* High-water marks of the heap and of the OpenCL and CUDA ledgers.
 *
 * Each process has marks of its own, which are never reset. The processes of a scenario also share
 * a board, with one mark for their sum. So a child counts that lived for only a part of a step.
 * meters/marks.py reads and resets the board. */
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "counts.h"

enum { PLACES = 255 };

struct mark marks[MARKED], aside;
_Atomic word thread_aside;

static struct board {
    _Atomic int64_t subject; /* the process that runs the steps */
    _Atomic int64_t used, starts, high[MARKED];
    struct place {
        _Atomic int64_t pid, level[MARKED]; /* since its fork or exec; a free place has pid 0 */
    } places[PLACES];
} *board;
static struct place *ours;

static void lift(_Atomic int64_t *mark, int64_t level) {
    int64_t known = *mark;
    while (level > known && !atomic_compare_exchange_weak(mark, &known, level)) {}
}

/* A process that is killed cannot give its place back. */
static void free_places(void) {
    int error = errno;
    for (struct place *place = board->places; place < board->places + board->used; place++) {
        int64_t pid = place->pid;
        if (pid > 0 && place != ours && kill(pid, 0) && errno == ESRCH)
            atomic_compare_exchange_strong(&place->pid, &pid, 0);
    }
    errno = error;
}

/* A child that frees what it inherited takes nothing from its parent. */
static int64_t total(enum marked which) {
    int64_t sum = 0;
    for (struct place *place = board->places; place < board->places + board->used; place++) {
        int64_t pid = place->pid, level = place->level[which];
        if (pid > 0 && (level > 0 || pid == board->subject)) sum += level;
    }
    return sum;
}

void move_level(enum marked which, int64_t change) {
    int64_t level = marks[which].level += change;
    lift(&marks[which].peak, level);
    lift(&marks[which].recent, level);
    if (!ours) return;
    ours->level[which] += change;
    if (change > 0 && total(which) > board->high[which]) {
        free_places();
        lift(&board->high[which], total(which));
    }
}

/* Small blocks are tallied in stripes. A tally is one word: its blocks, over the bytes not yet passed
 * on. The first thread in a stripe owns one, and so needs no locked instruction, which would cost as
 * much as malloc itself. It is known by an address that no two living threads share. */
enum { STRIPE_BITS = 7, BYTE_BITS = 24, BATCH = 16 << 10 };
static struct stripe {
    _Alignas(128) _Atomic word owner;
    _Atomic uint64_t owners, others;
} stripes[1 << STRIPE_BITS];

static int64_t bytes_in(uint64_t word) { return (int64_t)(word << (64 - BYTE_BITS)) >> (64 - BYTE_BITS); }

static inline uint64_t tally(uint64_t change) {
    static __thread char here __attribute__((tls_model("initial-exec")));
    word thread = (word)&here;
    struct stripe *stripe = &stripes[thread * 0x9E3779B97F4A7C15u >> (64 - STRIPE_BITS)];
    if (!stripe->owner) atomic_compare_exchange_strong(&stripe->owner, &(word){0}, thread);
    if (stripe->owner != thread) return stripe->others += change;
    uint64_t sum = stripe->owners + change;
    atomic_store_explicit(&stripe->owners, sum, memory_order_relaxed);
    return sum;
}

void count_heap(int blocks, int64_t bytes) {
    if (thread_aside && thread_aside == pthread_self()) {
        /* Our work may drop the last reference to a block of the program's. */
        int64_t own = bytes < -aside.level ? -aside.level : bytes;
        lift(&aside.peak, aside.level += own), bytes -= own;
    }
    int is_small = llabs(bytes) < BATCH;
    int64_t waiting = bytes_in(tally(((uint64_t)blocks << BYTE_BITS) + (is_small ? bytes : 0)));
    if (!is_small) move_level(HEAP, bytes);
    else if (llabs(waiting) >= BATCH) tally(-waiting), move_level(HEAP, waiting);
}

struct live live_heap(void) {
    uint64_t blocks = 0;
    int64_t bytes = marks[HEAP].level;
    for (int at = 0; at < 2 << STRIPE_BITS; at++) {
        uint64_t word = at & 1 ? stripes[at / 2].others : stripes[at / 2].owners;
        blocks += word - bytes_in(word), bytes += bytes_in(word);
    }
    return (struct live){(int64_t)blocks >> BYTE_BITS, bytes};
}

static void take_place(void) {
    int64_t pid = getpid();
    ours = NULL;
    board->starts++;
    free_places();
    for (struct place *place = board->places; place < board->places + board->used; place++)
        if (place->pid == pid) place->pid = 0; /* of the program that this process ran before */
    for (int at = 0; at < PLACES && !ours; at++) {
        struct place *place = &board->places[at];
        /* No sum takes in a place with a negative pid, so its old levels never count. */
        if (!atomic_compare_exchange_strong(&place->pid, &(int64_t){0}, -1)) continue;
        for (int which = 0; which < MARKED; which++) place->level[which] = 0;
        lift(&board->used, at + 1);
        place->pid = pid;
        ours = place;
    }
}

__attribute__((constructor)) static void start(void) {
    const char *path = getenv("LEAKMATRIX_BOARD");
    int file = path ? syscall(SYS_openat, AT_FDCWD, path, O_RDWR | O_CLOEXEC) : -1;
    if (file < 0) return;
    board = mmap(NULL, sizeof *board, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    close(file);
    if (board == MAP_FAILED) return;
    take_place();
    __register_atfork(NULL, NULL, take_place, NULL);
}

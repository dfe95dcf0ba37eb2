/* Puts Python's objects on the heap meter, also where Python ignores PYTHONMALLOC, as under -I.
 * A free-threaded one cannot keep them on malloc's heap, since its collector finds them by walking
 * mimalloc's. So its allocator is wrapped, as by tracemalloc. */
#include <pthread.h>
#include <stdlib.h>

#include "counts.h"

struct allocator { /* PyMemAllocatorEx */
    void *context;
    void *(*malloc)(void *, size_t);
    void *(*calloc)(void *, size_t, size_t);
    void *(*realloc)(void *, void *, size_t);
    void (*free)(void *, void *);
};

extern void PyMem_GetAllocator(int, struct allocator *) __attribute__((weak));
extern void PyMem_SetAllocator(int, struct allocator *) __attribute__((weak));
extern int Py_IsInitialized(void) __attribute__((weak));
extern void _Py_DecRefShared(void *) __attribute__((weak)); /* only when free-threaded */

int64_t object_bytes;

/* Each live block's size, by open addressing. A slot is empty when its address is 0. */
static struct slot { word address; size_t size; } *slots;
static size_t capacity, used;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static size_t home(word address) { return address * 0x9E3779B97F4A7C15u >> 24 & (capacity - 1); }

static size_t find(word address) {
    size_t at = home(address);
    while (slots[at].address && slots[at].address != address) at = (at + 1) & (capacity - 1);
    return at;
}

static int grow(void) {
    size_t had = capacity, wanted = had ? 2 * had : 1 << 16;
    struct slot *old = slots, *new = calloc(wanted, sizeof *new);
    if (!new) return 0;
    slots = new, capacity = wanted;
    for (size_t at = 0; at < had; at++)
        if (old[at].address) slots[find(old[at].address)] = old[at];
    free(old);
    object_bytes -= (wanted - had) * sizeof *slots; /* so that the table is not counted as heap */
    return 1;
}

static void take(void) { pthread_mutex_lock(&lock); }
static void give(void) { pthread_mutex_unlock(&lock); }

static void *enter(void *block, size_t size) {
    take();
    if (block && (2 * used < capacity || grow())) {
        slots[find((word)block)] = (struct slot){(word)block, size};
        used++, object_bytes += size;
        count_heap(+1, size);
    }
    give();
    return block;
}

static size_t leave(void *block) {
    take();
    size_t hole = block && slots ? find((word)block) : 0, size = 0, mask = capacity - 1;
    if (block && slots && slots[hole].address) {
        size = slots[hole].size, used--, object_bytes -= size;
        count_heap(-1, -size);
        for (size_t at = (hole + 1) & mask; slots[at].address; at = (at + 1) & mask)
            if (((at - home(slots[at].address)) & mask) >= ((at - hole) & mask))
                slots[hole] = slots[at], hole = at;
        slots[hole].address = 0;
    }
    give();
    return size;
}

#define REAL ((struct allocator *)real)

static void *counted_malloc(void *real, size_t size) {
    return enter(REAL->malloc(REAL->context, size), size);
}

static void *counted_calloc(void *real, size_t count, size_t size) {
    return enter(REAL->calloc(REAL->context, count, size), count * size);
}

static void *counted_realloc(void *real, void *block, size_t size) {
    size_t had = leave(block);
    void *moved = REAL->realloc(REAL->context, block, size);
    if (!moved) enter(block, had);
    return enter(moved, size);
}

static void counted_free(void *real, void *block) {
    leave(block);
    REAL->free(REAL->context, block);
}

static int is_mallocs(struct allocator *raw) {
    int64_t before = live_heap().blocks;
    void *block = raw->malloc(raw->context, 1);
    int counted = live_heap().blocks != before;
    raw->free(raw->context, block);
    return counted;
}

__attribute__((constructor)) static void start(void) {
    enum { RAW, MEM, OBJ }; /* PyMemAllocatorDomain */
    static struct allocator real[3];
    /* A Python that loads this library by itself has objects already. */
    if (!PyMem_GetAllocator || Py_IsInitialized() || !getenv("LEAKMATRIX_GAUGE")) return;
    if (getenv("LEAKMATRIX_AS_IS")) return; /* a user's own job keeps its allocator */
    PyMem_GetAllocator(RAW, &real[RAW]);
    if (!_Py_DecRefShared) {
        for (int domain = MEM; domain <= OBJ; domain++) PyMem_SetAllocator(domain, &real[RAW]);
        return;
    }
    unsetenv("PYTHONMALLOC"); /* it would refuse to start */
    for (int domain = is_mallocs(&real[RAW]) ? MEM : RAW; domain <= OBJ; domain++) {
        PyMem_GetAllocator(domain, &real[domain]);
        struct allocator ours = {
            &real[domain], counted_malloc, counted_calloc, counted_realloc, counted_free};
        PyMem_SetAllocator(domain, &ours);
    }
    __register_atfork(take, give, give, NULL);
}

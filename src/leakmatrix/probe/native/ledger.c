/* The handles that a process holds, for the OpenCL layer and the CUDA counts alike. */
#include <malloc.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "counts.h"

enum { BUCKETS = 1 << 16 };

struct entry {
    struct entry *next;
    struct holding held;
    int64_t references;
    struct origin *origin;
};

struct origins origins;
int64_t ledger_heap;
char leakmatrix_site[SITE_BYTES]; /* where Python is, while an inspection traces it */
struct origin leakmatrix_at_peak[2][ORIGINS]; /* the origins at each ledger's peak, meanwhile */
static struct entry *buckets[BUCKETS];
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static struct origin *origin_of(const char *call) {
    struct origin *origin = origins.list;
    for (; origin < origins.list + origins.used; origin++)
        if (!strcmp(origin->call, call) && !strcmp(origin->site, leakmatrix_site)) return origin;
    if (origins.used == ORIGINS) return origin - 1;
    if (++origins.used < ORIGINS) {
        strncpy(origin->call, call, sizeof origin->call - 1);
        memcpy(origin->site, leakmatrix_site, SITE_BYTES);
    }
    return origin;
}

static void move(enum marked which, int64_t bytes) {
    move_level(which, bytes);
    if (*leakmatrix_site && marks[which].level == marks[which].peak)
        memcpy(leakmatrix_at_peak[which - OPENCL], origins.list, origins.used * sizeof *origins.list);
}

static void tally(struct entry *entry, int sign) {
    const struct holding *held = &entry->held;
    entry->origin->objects += sign;
    entry->origin->bytes += sign * held->bytes;
    held->counts->objects += sign * held->objects;
    held->counts->bytes += sign * held->bytes;
    if (held->bytes && held->counts == &cl_counts) move(OPENCL, sign * held->bytes);
    if (held->bytes && held->counts == &cuda_counts) move(CUDA, sign * held->bytes);
    int64_t own = sign * (int64_t)(malloc_usable_size(entry) + sizeof(size_t));
    ledger_heap += own;
    count_heap(-sign, -own);
}

static void drop(struct entry **link) {
    struct entry *entry = *link;
    *link = entry->next;
    tally(entry, -1);
    free(entry);
}

static int is_same(const struct holding *a, const struct holding *b) {
    return a->handle == b->handle && a->kind == b->kind && a->counts == b->counts;
}

void ledger_refer(struct holding held, int change, const char *call) {
    if (!held.handle) return;
    pthread_mutex_lock(&lock);
    struct entry **link = &buckets[(uint64_t)held.handle * 0x9E3779B97F4A7C15u >> 48];
    while (*link && !is_same(&(*link)->held, &held)) link = &(*link)->next;
    if (!*link && change > 0 && (*link = malloc(sizeof **link))) {
        **link = (struct entry){.held = held, .origin = origin_of(call)};
        tally(*link, +1);
        TRACE(*link, *link, held.bytes, call); /* the entry's own block stands for the object */
    }
    if (*link && ((*link)->references += change) == 0) drop(link);
    pthread_mutex_unlock(&lock);
}

void ledger_forget(word owner) {
    pthread_mutex_lock(&lock);
    for (struct entry **bucket = buckets; bucket < buckets + BUCKETS; bucket++)
        for (struct entry **link = bucket; *link;)
            if ((*link)->held.owner == owner) drop(link);
            else link = &(*link)->next;
    pthread_mutex_unlock(&lock);
}

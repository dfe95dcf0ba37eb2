/* What the OpenCL layer and the CUDA counts keep in the ledger, and the gauge reads. */
#include <stddef.h>
#include <stdint.h>

#define HIDDEN __attribute__((visibility("hidden")))

typedef uintptr_t word;

struct counts {
    int64_t attached; /* 1 once a loader has accepted the layer, or CUPTI the subscription */
    int64_t objects;
    int64_t bytes;
};

HIDDEN extern struct counts cl_counts, cuda_counts;
HIDDEN extern int64_t ledger_heap; /* that the ledger itself holds */
HIDDEN extern int64_t object_bytes; /* of a free-threaded Python */
HIDDEN extern int sees_blocks; /* whether every way to the program's malloc is counted */

enum marked { HEAP, OPENCL, CUDA, MARKED }; /* as meters/marks.py names them */
struct mark { _Atomic int64_t level, peak, recent; }; /* a watched program's agent resets the last */
struct live { int64_t blocks, bytes; };

HIDDEN extern struct mark marks[MARKED];
HIDDEN extern struct mark aside; /* the heap of our own work, which no other mark takes in */
HIDDEN extern _Atomic word thread_aside; /* that does such work now */
HIDDEN void move_level(enum marked which, int64_t bytes);
HIDDEN void count_heap(int blocks, int64_t bytes);
HIDDEN struct live live_heap(void);

HIDDEN size_t read_gauge(void *reading); /* returns its size */

/* In a process that runs Python. The first returns whether there was garbage. */
HIDDEN int python_collect(void);
HIDDEN void python_unfreeze(void);

extern int __register_atfork(void (*)(void), void (*)(void), void (*)(void), void *);

/* The function that one of ours with the same name stands in front of. */
HIDDEN void *next_function(void **cache, const char *name);

/* While `explain` takes stacks: `old` has gone, and `block` was made. Either may be NULL. */
HIDDEN extern struct table *stack_table;
HIDDEN void replace_stack(const void *old, const void *block, int64_t bytes, const char *call);
#define TRACE(...) (stack_table ? replace_stack(__VA_ARGS__) : (void)0)

/* A FILE, if this is the name that GoogleTest was given for its report. */
HIDDEN void *gtest_report(const char *path);

/* A handle, and what it adds to its counts while it lives. */
struct holding {
    struct counts *counts;
    int kind;
    word handle;
    word owner; /* a context that takes it along when it ends */
    int64_t objects, bytes;
};

/* Changes a handle's references. An unknown one enters the ledger as made by `call`. */
HIDDEN void ledger_refer(struct holding held, int change, const char *call);
HIDDEN void ledger_forget(word owner);

enum { ORIGINS = 200, SITE_BYTES = 456 };

/* The live handles by the call that made them. The last origin takes all that do not fit. */
struct origins {
    struct origin {
        int64_t objects, bytes;
        char call[40], site[SITE_BYTES];
    } list[ORIGINS];
    int used;
};

HIDDEN extern struct origins origins;

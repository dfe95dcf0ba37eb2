/* Counts the CUDA objects and bytes that a process holds, through CUPTI's driver callbacks.
 *
 * The driver calls InitializeInjection during cuInit, since CUDA_INJECTION64_PATH names this
 * library. It needs no CUDA headers: the few layouts below are fixed by CUPTI's ABI. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <link.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "counts.h"

#pragma weak dlopen /* before glibc 2.34, only where libdl is loaded */
#pragma weak dlsym
#pragma weak dladdr
#pragma weak dladdr1
extern int __register_atfork(void (*)(void), void (*)(void), void (*)(void), void *);

enum { DRIVER_API = 1, RESOURCE = 3, CONTEXT_CREATED = 1, CONTEXT_ENDING = 2, CALLBACK_IDS = 2048 };
enum { NOT_STARTED, COUNTING, NO_CUPTI, REFUSED, PROFILER }; /* as meters/cuda.py names them */

struct callback_data {
    int is_exit;
    const char *name;
    const word *arguments;
    const int *result;
    const char *symbol;
    word context;
};

/* Handles of two kinds may be equal. Memory counts as bytes, and all else as objects. */
enum kind { MEMORY = 1, PHYSICAL, REGISTERED, CONTEXT, STREAM, EVENT, GRAPH, EXECUTABLE, MODULE,
            LIBRARY, POOL, ARRAY, TEXTURE, SURFACE, CAPTURE };
enum { MAKES = 1, OUTLIVES_CONTEXT = 2, SECOND = 4 /* argument */, BY_VALUE = 8, PITCHED = 16 };

/* A call's first argument is its handle, or where to put it. An allocation's second is its size. */
static const struct call {
    const char *name;
    enum kind kind;
    int traits;
} CALLS[] = {
    {"cuMemAlloc", MEMORY, MAKES},
    {"cuMemAllocManaged", MEMORY, MAKES},
    {"cuMemAllocPitch", MEMORY, MAKES | PITCHED},
    {"cuMemAllocAsync", MEMORY, MAKES | OUTLIVES_CONTEXT},
    {"cuMemAllocFromPoolAsync", MEMORY, MAKES | OUTLIVES_CONTEXT},
    {"cuMemAllocHost", MEMORY, MAKES},
    {"cuMemHostAlloc", MEMORY, MAKES},
    {"cuMemFree", MEMORY, 0},
    {"cuMemFreeAsync", MEMORY, 0},
    {"cuMemFreeHost", MEMORY, 0},
    {"cuMemCreate", PHYSICAL, MAKES | OUTLIVES_CONTEXT},
    {"cuMemRelease", PHYSICAL, 0},
    {"cuMemHostRegister", REGISTERED, MAKES | BY_VALUE},
    {"cuMemHostUnregister", REGISTERED, 0},
    {"cuStreamCreate", STREAM, MAKES},
    {"cuStreamCreateWithPriority", STREAM, MAKES},
    {"cuStreamDestroy", STREAM, 0},
    {"cuEventCreate", EVENT, MAKES},
    {"cuEventDestroy", EVENT, 0},
    {"cuGraphCreate", GRAPH, MAKES},
    {"cuGraphClone", GRAPH, MAKES},
    {"cuStreamBeginCaptureToGraph", CAPTURE, MAKES},
    {"cuStreamEndCapture", GRAPH, MAKES | SECOND},
    {"cuGraphDestroy", GRAPH, 0},
    {"cuGraphInstantiate", EXECUTABLE, MAKES},
    {"cuGraphInstantiateWithFlags", EXECUTABLE, MAKES},
    {"cuGraphInstantiateWithParams", EXECUTABLE, MAKES},
    {"cuGraphExecDestroy", EXECUTABLE, 0},
    {"cuModuleLoad", MODULE, MAKES},
    {"cuModuleLoadData", MODULE, MAKES},
    {"cuModuleLoadDataEx", MODULE, MAKES},
    {"cuModuleLoadFatBinary", MODULE, MAKES},
    {"cuModuleUnload", MODULE, 0},
    {"cuLibraryLoadData", LIBRARY, MAKES | OUTLIVES_CONTEXT},
    {"cuLibraryLoadFromFile", LIBRARY, MAKES | OUTLIVES_CONTEXT},
    {"cuLibraryUnload", LIBRARY, 0},
    {"cuMemPoolCreate", POOL, MAKES | OUTLIVES_CONTEXT},
    {"cuMemPoolDestroy", POOL, 0},
    {"cuArrayCreate", ARRAY, MAKES},
    {"cuArray3DCreate", ARRAY, MAKES},
    {"cuMipmappedArrayCreate", ARRAY, MAKES},
    {"cuArrayDestroy", ARRAY, 0},
    {"cuMipmappedArrayDestroy", ARRAY, 0},
    {"cuTexObjectCreate", TEXTURE, MAKES},
    {"cuTexObjectDestroy", TEXTURE, 0},
    {"cuSurfObjectCreate", SURFACE, MAKES},
    {"cuSurfObjectDestroy", SURFACE, 0},
};

typedef int (*cupti_call)(word, word, word, word);

struct counts cuda_counts;
static const struct call *calls[CALLBACK_IDS];
static void *cupti;
static word subscriber;
static int forked;

/* The streams that capture into a graph which exists already, such as a conditional node's body.
 * The end of such a capture makes no graph. An empty place holds 0. */
static word borrowers[64];

static int replace_borrower(word old, word new) {
    for (word *each = borrowers; each < borrowers + sizeof borrowers / sizeof *borrowers; each++)
        if (__sync_bool_compare_and_swap(each, old, new)) return 1;
    return 0;
}

static void on_call(const struct call *call, const struct callback_data *data) {
    const word *arguments = data->arguments;
    struct holding held = {.counts = &cuda_counts, .kind = call->kind, .handle = arguments[0]};
    if (!(call->traits & MAKES)) {
        /* Before its release, after which another thread may be given the same handle. */
        if (!data->is_exit) ledger_refer(held, -1, "");
        return;
    }
    if (!data->is_exit) return;
    if (call->traits & SECOND && arguments[0] && replace_borrower(arguments[0], 0)) return;
    if (*data->result) return;
    if (call->kind == CAPTURE) {
        replace_borrower(0, arguments[0]);
        return;
    }
    const word *made = (const word *)arguments[call->traits & SECOND ? 1 : 0];
    if (!made) return;
    if (!(call->traits & BY_VALUE)) held.handle = *made;
    ledger_refer(held, -1, ""); /* a handle that is given out again was released somehow */
    if (call->kind >= CONTEXT) held.objects = 1;
    else held.bytes = call->traits & PITCHED ? *(word *)arguments[1] * arguments[3] : arguments[1];
    held.owner = call->traits & OUTLIVES_CONTEXT ? 0 : data->context;
    ledger_refer(held, +1, call->name);
}

static void on_event(void *unused, int domain, uint32_t id, const void *data) {
    (void)unused;
    if (forked) return;
    if (domain == DRIVER_API && id < CALLBACK_IDS && calls[id]) on_call(calls[id], data);
    if (domain != RESOURCE) return;
    word context = *(const word *)data;
    struct holding held = {&cuda_counts, CONTEXT, context, .owner = context, .objects = 1};
    if (id == CONTEXT_CREATED) ledger_refer(held, +1, "cuCtxCreate");
    if (id == CONTEXT_ENDING && context) ledger_forget(context);
}

/* `cuMemAlloc_v2` and `cuMemAllocAsync_ptsz` are forms of a call in the table. */
static const struct call *call_named(const char *name) {
    size_t length = strcspn(name, "_");
    for (const struct call *call = CALLS; call < CALLS + sizeof CALLS / sizeof *CALLS; call++)
        if (strlen(call->name) == length && !strncmp(call->name, name, length)) return call;
    return NULL;
}

static int ask(const char *name, word a, word b, word c, word d) {
    cupti_call function = (cupti_call)dlsym(cupti, name);
    return function ? function(a, b, c, d) : -1;
}

/* CUPTI takes one subscriber, and the scenario's own profiler must be that one. So the calls with
 * which a profiler starts come here first, and the counting ends. */
static int step_aside(const char *name, cupti_call ours, cupti_call original, void *caller,
                      const word arguments[4]) {
    if (__atomic_exchange_n(&cuda_counts.attached, PROFILER, __ATOMIC_SEQ_CST) == COUNTING)
        ask("cuptiUnsubscribe", subscriber, 0, 0, 0);
    Dl_info from; /* the caller may be linked with another CUPTI than the one that we took */
    void *library = dladdr(caller, &from) ? dlopen(from.dli_fname, RTLD_LAZY | RTLD_NOLOAD) : NULL;
    cupti_call real = library ? (cupti_call)dlsym(library, name) : NULL;
    if (!real || real == ours) real = original ? original : (cupti_call)dlsym(RTLD_NEXT, name);
    return real ? real(arguments[0], arguments[1], arguments[2], arguments[3]) : -1;
}

#define PROFILER_CALL(name)                                                                      \
    static cupti_call original_##name;                                                           \
    int name(word a, word b, word c, word d) {                                                   \
        word arguments[] = {a, b, c, d};                                                         \
        return step_aside(#name, name, original_##name, __builtin_return_address(0), arguments); \
    }                                                                                            \
    static int our_##name(word, word, word, word) __attribute__((alias(#name)));
PROFILER_CALL(cuptiSubscribe)
PROFILER_CALL(cuptiSubscribe_v2)
PROFILER_CALL(cuptiFinalize)

/* Being preloaded catches a profiler that is linked with CUPTI, as PyTorch's is. JAX's and
 * Triton's look the calls up with dlsym, so CUPTI's own symbol table must lead here too. */
static void redirect(const char *name, cupti_call ours, cupti_call *original) {
    Dl_info in;
    ElfW(Sym) *symbol = NULL;
    void *found = dlsym(cupti, name);
    if (*original || !found || !dladdr1(found, &in, (void **)&symbol, RTLD_DL_SYMENT) || !symbol) return;
    *original = (cupti_call)found;
    word size = sysconf(_SC_PAGESIZE);
    void *page = (void *)((word)&symbol->st_value & -size); /* it may hold code as well */
    if (mprotect(page, size, PROT_READ | PROT_WRITE | PROT_EXEC)) return;
    symbol->st_value += (word)ours - (word)found;
    mprotect(page, size, PROT_READ | PROT_EXEC);
}
#define REDIRECT(name) redirect(#name, our_##name, &original_##name)

static int note_cupti(struct dl_phdr_info *library, size_t size, void *path) {
    (void)size;
    if (!strstr(library->dlpi_name, "/libcupti")) return 0;
    *(const char **)path = library->dlpi_name;
    return 1;
}

/* A forked child cannot use its parent's CUDA objects, and must not count them again. */
static void after_fork(void) {
    forked = 1, cuda_counts.objects = cuda_counts.bytes = 0;
    marks[CUDA].level = marks[CUDA].peak = 0;
}

static int start(void) {
    const char *path = getenv("LEAKMATRIX_CUPTI");
    dl_iterate_phdr(note_cupti, &path); /* the scenario's own, if it has loaded one */
    if (!dlopen || !path || !(cupti = dlopen(path, RTLD_LAZY))) return NO_CUPTI;
    if (ask("cuptiSubscribe", (word)&subscriber, (word)on_event, 0, 0)) return REFUSED;
    for (uint32_t id = 1; id < CALLBACK_IDS; id++) {
        const char *name = NULL;
        if (ask("cuptiGetCallbackName", DRIVER_API, id, (word)&name, 0) || !name) continue;
        if ((calls[id] = call_named(name))) ask("cuptiEnableCallback", 1, subscriber, DRIVER_API, id);
    }
    ask("cuptiEnableCallback", 1, subscriber, RESOURCE, CONTEXT_CREATED);
    ask("cuptiEnableCallback", 1, subscriber, RESOURCE, CONTEXT_ENDING);
    REDIRECT(cuptiSubscribe), REDIRECT(cuptiSubscribe_v2), REDIRECT(cuptiFinalize);
    __register_atfork(NULL, NULL, after_fork, NULL);
    return COUNTING;
}

/* After a cuptiFinalize. The benchmark times one process with and without the counts, in turns. */
int leakmatrix_count_again(void) { return (cuda_counts.attached = start()) == COUNTING; }

int InitializeInjection(void) {
    if (cuda_counts.attached == NOT_STARTED) cuda_counts.attached = start();
    return 1;
}

/* Counts the blocks that malloc has handed out and not got back, and their bytes.
 *
 * glibc keeps no such count, and a walk over its chunks would visit millions in a process that has
 * imported a framework. So these functions stand in front of the program's allocator. A wrapper
 * alone misses whoever looks malloc up in libc itself (ctypes, RTLD_DEEPBIND), and then miscounts
 * their frees. So libc's own table of symbols is pointed at the wrappers too. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <gnu/libc-version.h>
#include <link.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "counts.h"

#pragma weak dladdr1 /* before glibc 2.34, only where libdl is loaded */
#pragma weak dlsym

int sees_blocks;

#define FUNCTIONS(X) \
    X(malloc) X(calloc) X(realloc) X(free) X(memalign) X(aligned_alloc) X(posix_memalign) X(valloc) X(pvalloc)

#define POINTER(name) static void *real_##name;
FUNCTIONS(POINTER)

extern void *__libc_malloc(size_t), *__libc_calloc(size_t, size_t), *__libc_realloc(void *, size_t);
extern void *__libc_memalign(size_t, size_t), *__libc_valloc(size_t), *__libc_pvalloc(size_t);
extern void __libc_free(void *);

static int libc_posix_memalign(void **block, size_t alignment, size_t size) {
    if (alignment < sizeof(void *) || alignment & (alignment - 1)) return EINVAL;
    void *found = __libc_memalign(alignment, size);
    if (found) *block = found;
    return found ? 0 : ENOMEM;
}

/* With no libdl there can be no search, since loading it takes memory. */
static void take_libcs(void) {
#define TAKE(name) real_##name = __libc_##name;
    TAKE(malloc) TAKE(calloc) TAKE(realloc) TAKE(free) TAKE(memalign) TAKE(valloc) TAKE(pvalloc)
    real_aligned_alloc = __libc_memalign;
    real_posix_memalign = libc_posix_memalign;
}

/* False within the search itself: an old dlsym asks for memory, and can do without. */
static int is_ready(void) {
    static enum { NOT_YET, SEARCHING, READY } state;
    if (state == NOT_YET) {
        state = SEARCHING;
        if (!dlsym) take_libcs();
#define FIND(name) next_function(&real_##name, #name);
        FUNCTIONS(FIND)
        state = READY;
    }
    return state == READY;
}

/* glibc's own word before the block, as mallinfo counts it. Another allocator's has no size. */
static int64_t size_of(const void *block) {
    return block && sees_blocks ? ((const size_t *)block)[-1] & ~(size_t)7 : 0;
}

#define REAL(name) ((__typeof__(&counted_##name))real_##name)
#define EXPORT(name) extern __typeof__(counted_##name) name __attribute__((alias("counted_" #name)));

#define ALLOCATOR(name, parameters, ...)                           \
    static void *counted_##name parameters {                       \
        void *block = is_ready() ? REAL(name)(__VA_ARGS__) : NULL; \
        if (block) count_heap(+1, size_of(block));                 \
        TRACE(NULL, block, size_of(block), "");                    \
        return block;                                              \
    }

ALLOCATOR(malloc, (size_t size), size)
ALLOCATOR(calloc, (size_t count, size_t size), count, size)
ALLOCATOR(memalign, (size_t alignment, size_t size), alignment, size)
ALLOCATOR(aligned_alloc, (size_t alignment, size_t size), alignment, size)
ALLOCATOR(valloc, (size_t size), size)
ALLOCATOR(pvalloc, (size_t size), size)

static int counted_posix_memalign(void **block, size_t alignment, size_t size) {
    int error = is_ready() ? REAL(posix_memalign)(block, alignment, size) : ENOMEM;
    if (!error && *block) count_heap(+1, size_of(*block));
    if (!error) TRACE(NULL, *block, size_of(*block), "");
    return error;
}

/* Whether a block moves is chance, so the moment at which both copies exist is left out. */
static void *counted_realloc(void *block, size_t size) {
    int64_t had = size_of(block);
    TRACE(block, NULL, 0, ""); /* first, or another thread might be given its address */
    void *moved = is_ready() ? REAL(realloc)(block, size) : NULL;
    if (moved || !size) count_heap(!!moved - !!block, size_of(moved) - had);
    TRACE(NULL, moved, size_of(moved), "");
    return moved;
}

static void counted_free(void *block) {
    if (!block || !is_ready()) return;
    count_heap(-1, -size_of(block));
    TRACE(block, NULL, 0, "");
    REAL(free)(block);
}

FUNCTIONS(EXPORT)

/* The rights that the loader gave to the segment around an address. */
static int rights_at(const ElfW(Ehdr) *file, word address) {
    const ElfW(Phdr) *segment = (const void *)((word)file + file->e_phoff);
    while (segment->p_type != PT_LOAD || address - (word)file - segment->p_vaddr >= segment->p_memsz)
        segment++;
    return PROT_READ | (segment->p_flags & PF_X ? PROT_EXEC : 0) | (segment->p_flags & PF_W ? PROT_WRITE : 0);
}

/* Gives the wrapper every name that libc has for a function. Another allocator is left alone. */
static int redirect(void *real, void *wrapper) {
    Dl_info libc, found;
    ElfW(Sym) *symbol;
    int names = 0;
    if (!dladdr1(gnu_get_libc_version(), &libc, (void **)&symbol, RTLD_DL_SYMENT)) return 0;
    while (dladdr1(real, &found, (void **)&symbol, RTLD_DL_SYMENT) && found.dli_saddr == real &&
           found.dli_fbase == libc.dli_fbase) {
        word size = getpagesize(), value = (word)&symbol->st_value;
        int rights = rights_at(libc.dli_fbase, value);
        if (mprotect((void *)(value & -size), size, rights | PROT_WRITE)) return 0;
        symbol->st_value += (word)wrapper - (word)real;
        mprotect((void *)(value & -size), size, rights);
        names++;
    }
    return names;
}

__attribute__((constructor)) static void start(void) {
    void *volatile block = malloc(1); /* reaches the wrapper unless the program has its own */
    free(block);
    if (!real_malloc || !dladdr1) return;
    sees_blocks = redirect(real_malloc, counted_malloc) > 0;
#define REDIRECT(name) redirect(real_##name, counted_##name);
    FUNCTIONS(REDIRECT)
}

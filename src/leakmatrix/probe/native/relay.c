/* memray sees only calls that go through a library's import table, and ctypes calls libc directly.
 * An inspection gives ctypes these instead. Every argument is an integer or a pointer. */
#define RELAY(name)                                                                    \
    extern long real_##name(long, long, long, long, long, long) __asm__(#name);        \
    long leakmatrix_relay_##name(long a, long b, long c, long d, long e, long f) {     \
        volatile long result = real_##name(a, b, c, d, e, f); /* keeps this frame */   \
        return result;                                                                 \
    }

RELAY(malloc)
RELAY(calloc)
RELAY(realloc)
RELAY(aligned_alloc)
RELAY(posix_memalign)
RELAY(free)
RELAY(mmap)
RELAY(munmap)

/* Runs the collector of a child process, as worker/loop.py does for the one that runs the steps.
 * It goes through Python's C API, so it serves a forked, a spawned and any other Python alike. */
#define _GNU_SOURCE
#include <pthread.h>
#include <time.h>

#include "counts.h"

#define WEAK __attribute__((weak))
WEAK extern int Py_IsInitialized(void), Py_AddPendingCall(int (*)(void *), void *);
WEAK extern int PyGILState_Ensure(void);
WEAK extern void PyGILState_Release(int), Py_DecRef(void *), PyErr_Clear(void);
WEAK extern void *PyImport_ImportModule(const char *), *PyTuple_GetItem(void *, long);
WEAK extern void *PyObject_CallMethod(void *, const char *, const char *, ...);
WEAK extern int PyObject_IsTrue(void *), PyType_ClearCache(void);
#pragma weak pthread_create /* Python always loads these */
#pragma weak pthread_attr_setstack
#pragma weak pthread_timedjoin_np

enum { WAIT_SECONDS = 2 };

static volatile int is_forking; /* Python has not yet repaired its locks after a fork */
static int is_asked, is_running, is_frozen, unfreezes;
static int64_t blocks_left; /* by the last collection */

/* Whether gc.NAME() is true, or for a tuple its first member. */
static int gc(const char *name, int is_tuple) {
    void *module = PyImport_ImportModule("gc");
    void *result = module ? PyObject_CallMethod(module, name, NULL) : NULL;
    int truth = result && PyObject_IsTrue(is_tuple ? PyTuple_GetItem(result, 0) : result) > 0;
    Py_DecRef(result), Py_DecRef(module), PyErr_Clear();
    return truth;
}

static void *collect(void *unused) {
    if (!Py_IsInitialized()) return NULL;
    int state = PyGILState_Ensure(), garbage = 0;
    if (gc("isenabled", 0) && gc("get_threshold", 1)) { /* else garbage really does stay */
        if (unfreezes && is_frozen) gc("unfreeze", 0);
        PyType_ClearCache();
        garbage = gc("collect", 0);
        if (!unfreezes && !is_frozen) gc("freeze", 0), is_frozen = 1;
    }
    PyGILState_Release(state);
    return (void *)(word)garbage;
}

/* In a thread of its own, since native code may keep the interpreter's lock for ever. */
int python_collect(void) {
    static pthread_t thread;
    static char stack[4 << 20] __attribute__((aligned(4096))); /* a new one would read as growth */
    if (!Py_IsInitialized || is_forking || !Py_IsInitialized()) return 0;
    /* An idle worker is left alone, and so keeps the pages that it shares with its parent. */
    if (!is_asked) is_asked = 1, blocks_left = live_heap().blocks;
    if (blocks_left == live_heap().blocks && sees_blocks) return 0;

    struct timespec until = {0};
    if (!is_running) {
        pthread_attr_t attributes;
        pthread_attr_init(&attributes);
        pthread_attr_setstack(&attributes, stack, sizeof stack);
        if (pthread_create(&thread, &attributes, collect, NULL)) return 0;
        until.tv_sec = time(NULL) + 1 + WAIT_SECONDS;
    }
    void *garbage = NULL;
    is_running = pthread_timedjoin_np(thread, &garbage, &until) != 0;
    if (!is_running) blocks_left = live_heap().blocks;
    return garbage != NULL;
}

void python_unfreeze(void) { unfreezes = 1, blocks_left -= is_frozen; }

static int end_fork(void *unused) { return is_forking = 0; }

static void begin_fork(void) {
    is_asked = is_running = is_frozen = unfreezes = 0;
    if ((is_forking = Py_IsInitialized())) Py_AddPendingCall(end_fork, NULL);
}

__attribute__((constructor(101))) static void start(void) { /* before the gauge's own handler */
    if (Py_IsInitialized) __register_atfork(NULL, NULL, begin_fork, NULL);
}

/* What agent.c and rounds.c share. Python's symbols are weak: most processes have none. */
#include <time.h>

#include "counts.h"

#define WEAK __attribute__((weak))
#define MS 1000000LL

struct method { /* PyMethodDef */
    const char *name;
    void *function;
    int flags;
    const char *doc;
};
enum { VARARGS = 1, NOARGS = 4, ONE = 8, FASTCALL = 0x80 };

WEAK extern int PyArg_ParseTuple(void *, const char *, ...);
WEAK extern void *Py_BuildValue(const char *, ...), *PyEval_SaveThread(void), *PyThreadState_Get(void);
WEAK extern void PyEval_RestoreThread(void *), Py_IncRef(void *), Py_DecRef(void *), PyErr_Clear(void);

static inline int64_t now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1000 * MS + time.tv_nsec;
}

HIDDEN extern struct method rounds_methods[];
HIDDEN void rounds_begin(void), rounds_end(void); /* with the interpreter's lock */
HIDDEN void rounds_note_thread(void), rounds_note_event(const char *event);

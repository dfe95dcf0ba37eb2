/* Starts program/inside/agent.py in every Python of a watched program, and gives it its readings.
 *
 * An audit hook is the way in. Unlike a sitecustomize, it works under -I and -S, and it changes
 * neither sys.path nor the way in which the main script is run. */
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <unistd.h>

#include "agent.h"

WEAK extern int Py_IsInitialized(void), PyGILState_Ensure(void), _PyObject_DebugMallocStats(FILE *);
WEAK extern int PySys_AddAuditHook(int (*)(const char *, void *, void *), void *);
WEAK extern int PyDict_SetItemString(void *, const char *, void *);
WEAK extern void *Py_CompileString(const char *, const char *, int), *PyEval_EvalCode(void *, void *, void *);
WEAK extern void *PyCFunction_NewEx(struct method *, void *, void *), *PyObject_CallNoArgs(void *);
WEAK extern int PyBytes_AsStringAndSize(void *, char **, long *);
WEAK extern void *PyBytes_FromStringAndSize(const void *, long);
WEAK extern void *PyEval_GetBuiltins(void), *PyErr_Occurred(void), PyGILState_Release(int);
#pragma weak pthread_create /* Python always loads these */
#pragma weak pthread_detach
#pragma weak pthread_sigmask

enum { HIGH_DESCRIPTOR = 500, FILE_INPUT = 257 };

static char script[4096];
static struct sockaddr_un watcher = {.sun_family = AF_UNIX};
static int channel = -1;
static ino_t channel_inode;

/* The readings. None of them gives up the interpreter's lock, so together they show one moment. */

static long read_file(const char *path, char *text, size_t size) {
    int file = syscall(SYS_openat, AT_FDCWD, path, O_RDONLY | O_CLOEXEC);
    long got = file < 0 ? 0 : read(file, text, size - 1);
    if (file >= 0) close(file);
    text[got = got < 0 ? 0 : got] = 0;
    return got;
}

static long count_descriptors(void) {
    char entries[8192];
    long count = 0, size;
    int folder = syscall(SYS_openat, AT_FDCWD, "/proc/self/fd", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (folder < 0) return -1; /* as when they have run out */
    while ((size = syscall(SYS_getdents64, folder, entries, sizeof entries)) > 0)
        for (long at = 0; at < size; at += *(unsigned short *)(entries + at + 16)) count++;
    close(folder);
    return count - 3; /* but for the two dots and this one */
}

/* Python keeps small objects in arenas of its own, and tells their bytes only in this report. */
static long long small_objects(void) {
    static char report[16 << 10];
    FILE *file = _PyObject_DebugMallocStats ? fmemopen(report, sizeof report, "w") : NULL;
    if (!file) return 0;
    int is_used = _PyObject_DebugMallocStats(file);
    fclose(file);
    long long bytes = 0;
    const char *at = is_used ? strstr(report, "# bytes in allocated blocks") : NULL;
    if (is_used && !at) at = strstr(report, "Allocated Bytes:"); /* when free-threaded */
    for (; at && *at && *at != '\n'; at++)
        if (*at >= '0' && *at <= '9') bytes = 10 * bytes + *at - '0';
    return bytes;
}

static void *read_process(void *self, void *none) {
    int64_t gauge[32];
    char status[4096];
    size_t size = read_gauge(gauge);
    read_file("/proc/self/status", status, sizeof status);
    return Py_BuildValue("NyLl", PyBytes_FromStringAndSize(gauge, size), status, small_objects(), count_descriptors());
}

/* The most of the heap and of OpenCL's memory since the last call. */
static void *take_marks(void *self, void *none) {
    long long heap = atomic_exchange(&marks[HEAP].recent, marks[HEAP].level);
    return Py_BuildValue("LL", heap, (long long)atomic_exchange(&marks[OPENCL].recent, marks[OPENCL].level));
}

/* Begins or ends our own work in this thread. Gives the most heap that it has held. */
static void *turn_aside(void *self, void *none) {
    thread_aside = thread_aside == pthread_self() ? 0 : pthread_self();
    return Py_BuildValue("L", (long long)aside.peak);
}

/* The line to the watcher */

static int has_channel(void) { /* a daemon closes every descriptor, and may reuse the number */
    struct stat found;
    return channel >= 0 && !syscall(SYS_newfstatat, channel, "", &found, AT_EMPTY_PATH) &&
           found.st_ino == (channel_inode = channel_inode ?: found.st_ino);
}

/* Never waits: what a slow watcher has no room for is lost. False once the watcher has gone. */
static void *send_message(void *self, void *message) {
    char *data;
    long size;
    if (PyBytes_AsStringAndSize(message, &data, &size)) return NULL;
    if (!has_channel()) {
        int low = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0), room = 4 << 20;
        if ((channel = fcntl(low, F_DUPFD_CLOEXEC, HIGH_DESCRIPTOR)) < 0) channel = low;
        else close(low);
        setsockopt(channel, SOL_SOCKET, SO_SNDBUF, &room, sizeof room);
        channel_inode = 0;
        has_channel();
        connect(channel, (struct sockaddr *)&watcher, sizeof(sa_family_t) + 1 + strlen(watcher.sun_path + 1));
    }
    int is_gone = send(channel, data, size, MSG_NOSIGNAL) < 0 && (errno == EPIPE || errno == ENOTCONN);
    return Py_BuildValue("i", !is_gone);
}

static void after_fork(void) {
    if (has_channel()) close(channel);
    channel = -1, thread_aside = 0;
}

/* The agent's thread. It takes no signal, and the threading module does not know of it. */

static void *run(void *function) {
    int state = PyGILState_Ensure();
    rounds_note_thread();
    Py_DecRef(PyObject_CallNoArgs(function));
    PyErr_Clear();
    rounds_end();
    PyGILState_Release(state);
    return NULL;
}

static void *start_thread(void *self, void *function) {
    Py_IncRef(function);
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    pthread_t thread;
    if (!pthread_create(&thread, NULL, run, function)) pthread_detach(thread), rounds_begin();
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return Py_BuildValue("");
}

static struct method methods[] = {
    {"read_process", read_process, NOARGS},
    {"take_marks", take_marks, NOARGS},
    {"turn_aside", turn_aside, NOARGS},
    {"send_message", send_message, ONE},
    {"start_thread", start_thread, ONE},
    {NULL},
};

static void add(void *table, struct method *method) {
    for (; table && method->name; method++)
        PyDict_SetItemString(table, method->name, PyCFunction_NewEx(method, NULL, NULL));
}

static void run_script(void) {
    static char source[32 << 10];
    read_file(script, source, sizeof source);
    void *native = Py_BuildValue("{}"), *code = Py_CompileString(source, script, FILE_INPUT);
    add(native, methods), add(native, rounds_methods);
    void *globals = Py_BuildValue("{sssssOsO}", "__name__", "leakmatrix's agent", "__file__", script,
                                  "__builtins__", PyEval_GetBuiltins(), "NATIVE", native);
    if (code && globals) PyEval_EvalCode(code, globals, globals);
    PyErr_Clear(); /* the program goes on without an agent */
}

static int on_event(const char *event, void *arguments, void *unused) {
    static int has_run;
    if (has_run) rounds_note_event(event);
    else if (Py_IsInitialized() && !PyErr_Occurred()) has_run = 1, run_script();
    return 0;
}

__attribute__((constructor)) static void start(void) {
    const char *path = getenv("LEAKMATRIX_AGENT"), *address = getenv("LEAKMATRIX_WATCHER");
    if (!(path && address && PySys_AddAuditHook && PyObject_CallNoArgs /* 3.9 */)) return;
    snprintf(script, sizeof script, "%s", path);
    snprintf(watcher.sun_path + 1, sizeof watcher.sun_path - 1, "%s", address);
    PySys_AddAuditHook(on_event, NULL);
    __register_atfork(NULL, NULL, after_fork, NULL);
}

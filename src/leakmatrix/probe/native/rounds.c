/* Counts the rounds of a Python program's loops, and the calls of its own functions.
 *
 * No code of the program is changed, and no Python runs in its threads. From 3.12 on sys.monitoring
 * calls in here, and before that the interpreter's trace hook. Either costs time, so counting lives
 * on a credit. When that is spent, monitoring drops the busiest sites, and tracing pauses.
 *
 * At the end of some rounds the thread waits while the agent takes a reading. Readings from the
 * same place in a loop differ by what the rounds have kept, and by nothing else. */
#define _GNU_SOURCE
#include <errno.h>
#include <linux/futex.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "agent.h"

typedef int (*tracer)(void *, void *, int, void *);
WEAK extern int _PyEval_SetTrace(void *, tracer, void *), PyCode_Addr2Line(void *, int), PyFrame_GetLasti(void *);
WEAK extern void *PyFrame_GetCode(void *), *PyObject_GetAttr(void *, void *), *PyUnicode_InternFromString(const char *);
WEAK extern void *PyInterpreterState_Main(void), *PyInterpreterState_ThreadHead(void *), *PyThreadState_Next(void *);
WEAK extern void PyThreadState_EnterTracing(void *), *PySys_GetObject(const char *);
WEAK extern void *PyObject_GetAttrString(void *, const char *);
WEAK extern const char *PyUnicode_AsUTF8(void *);
WEAK extern uint64_t PyThreadState_GetID(void *);
WEAK extern long PyLong_AsLong(void *);
WEAK extern int PyThreadState_SetAsyncExc(unsigned long, void *);
WEAK extern char _Py_NoneStruct;

enum { LOOP, FUNCTION, LIBRARY_LOOP, IGNORED }; /* as verdict/timeline.py ranks them */
enum { SITES = 1 << 13, FRAMES = 1 << 10, WAYS = 4, FIRST_ROUNDS = 16, MOST_IMPORTS = 20000 };
/* In nanoseconds. The credit grows by a share of the time that passes. */
#define EVENT_COST 150
#define CREDIT (20 * MS)
#define TRIAL (2 * MS) /* tells whether a program that was too busy to trace still is */
#define BUSY (MS / 20) /* from one round to the next */

static struct site {
    word key;
    int kind, line, is_followed;
    int64_t stretch; /* of unbroken counting. The rest starts again with each */
    int64_t born, count, first, last, gap, due, due_count; /* `first` moves on by the time spent waiting */
    int64_t heap, fall; /* at the end of its last round, and the most in one round */
    int64_t even; /* time in rounds about as long as the one before: little, for a loop in bursts */
} sites[SITES], *followed[64]; /* one for each pace, since many sites run once in each step */

static int64_t credit, refilled, spent, least_gap, own_seen, last_import, imports, stretch = 1, pauses;
static int is_on, is_forced, is_tracing, is_setting_trace, has_other_tracer;
static void *agent_thread, *disable, *co_filename, *co_name, *f_lasti;
static word salt; /* a fork counts anew */

/* Handing over to the agent */

enum { IDLE, ASKED, TAKEN };
static _Atomic int turn, is_held;
static struct site asked;
static void *asked_code; /* which the thread that waits keeps alive */

static int sleep_while(int state, int64_t time) { /* false if a signal came */
    struct timespec wait = {time / (1000 * MS), time % (1000 * MS)};
    return !syscall(SYS_futex, &turn, FUTEX_WAIT_PRIVATE, state, &wait, NULL, 0) || errno != EINTR;
}

static void pass_turn(int state) {
    turn = state;
    syscall(SYS_futex, &turn, FUTEX_WAKE_PRIVATE, 1 << 20, NULL, NULL, 0);
}

static void wait_for_reading(struct site *site, void *code) {
    int error = errno, state;
    int64_t since = now();
    int asks = turn == IDLE;
    if (asks) asked = *site, asked_code = code, pass_turn(ASKED);
    void *thread = PyEval_SaveThread();
    while ((state = turn) != IDLE && now() - since < (is_held ? 20000 : 250) * MS && sleep_while(state, 50 * MS)) {}
    PyEval_RestoreThread(thread);
    if (asks && asked_code == code) asked_code = NULL, pass_turn(IDLE); /* too late now */
    errno = error;
}

/* Counting */

static int kind_of(void *code, void *file, int is_call) {
    void *name = PyObject_GetAttr(code, co_name);
    const char *path = PyUnicode_AsUTF8(file), *called = path && name ? PyUnicode_AsUTF8(name) : NULL;
    Py_DecRef(name), PyErr_Clear();
    /* A comprehension builds a result, and so is no loop of the program's. */
    if (!called || (*called == '<' && (is_call || strcmp(called, "<module>")))) return IGNORED;
    if (strstr(path, "<frozen importlib") || strstr(path, "/leakmatrix/probe/")) return IGNORED;
    int is_own = *path == '<' ? !strcmp(path, "<stdin>") || (!is_call && !strcmp(path, "<string>"))
                              : !strstr(path, "-packages/") && !strstr(path, "/lib/python3") && !strstr(path, "/lib64/python3");
    return is_call ? (is_own ? FUNCTION : IGNORED) : is_own ? LOOP : LIBRARY_LOOP;
}

/* No reference to the code is kept. Its file tells it from an earlier one at the same address. */
static struct site *site_of(void *code, word place, int is_call) {
    void *file = PyObject_GetAttr(code, co_filename);
    word key = ((word)code * 31 + (word)file + (place << 20) + salt) * 0x9E3779B97F4A7C15u;
    struct site *ways = &sites[key >> 40 & (SITES - WAYS)], *site = ways;
    for (struct site *way = ways; way < ways + WAYS && site->key != key; way++)
        if (way->key == key || way->last < site->last) site = way;
    if (site->key != key) *site = (struct site){key, kind_of(code, file, is_call), -1, .last = now()};
    Py_DecRef(file);
    return site;
}

static int is_steady(struct site *site) { return 10 * site->even >= site->last - site->first; }

/* Every loop of the program's own does, and a function that keeps a pace which none of those has.
 * A library's loops matter only while the program has no rounds of its own to count. */
static int deserves_readings(struct site *site) {
    int64_t time = site->last, age = time - site->first, pace = age / site->count;
    if (site->count < 3 || age < 2 * MS) return site->kind == LOOP;
    if (site->kind == LIBRARY_LOOP) {
        if (time - own_seen < 500 * MS + 2 * least_gap || time - last_import < 50 * MS) return 0;
    } else if (site->count >= 2 * FIRST_ROUNDS && is_steady(site)) own_seen = time;
    if (!is_steady(site)) return site->kind == LOOP || site->is_followed || (site->kind == FUNCTION && age > 500 * MS);
    struct site **rival = &followed[63 - __builtin_clzll(pace + 1)];
    int is_taken = *rival && *rival != site && is_steady(*rival) && time - (*rival)->last < 4 * pace + 20 * MS;
    if (is_taken && (*rival)->kind < site->kind + (site->kind != LOOP && !site->is_followed)) return 0;
    return (*rival = site)->is_followed = 1;
}

/* The first rounds are read one by one, and then ever fewer, so that a short loop shows too. */
static int is_due(struct site *site) {
    if (pauses && !is_forced && !disable && site->last - site->first < 10 * TRIAL && site->gap < MS) return 0;
    /* A leak under saw teeth shows best just after the fall. */
    int64_t heap = marks[HEAP].level, fall = site->heap - heap;
    site->heap = heap;
    if (site->last >= site->due || (fall > 1 << 20 && fall > site->fall / 2 && !least_gap && is_steady(site)))
        return site->fall = fall > site->fall ? fall : site->fall, 1;
    if (site->count <= FIRST_ROUNDS) return !least_gap || (site->kind == LOOP && site->gap > MS);
    return !least_gap && site->count >= site->due_count && site->count < 4096 && is_steady(site);
}

/* Returns whether to go on counting at this site. */
static int count(struct site *site, void *code) {
    if (site->kind == IGNORED) return 0;
    int64_t time = now(), gap = time - site->last;
    if (site->stretch != stretch)
        *site = (struct site){site->key, site->kind, site->line, .stretch = stretch, .born = time, .first = time};
    else if (site->count == 1 || (gap < 4 * site->gap && site->gap < 4 * gap)) site->even += gap;
    site->count++, site->gap = gap, site->last = time;

    if (is_due(site) && deserves_readings(site)) {
        site->due_count = site->count + site->count / 12;
        int64_t wait = (time - site->first) / 28;
        wait = wait > 100 * MS ? 100 * MS : wait < 2 * MS ? 2 * MS : wait;
        site->due = time + (wait > least_gap ? wait : least_gap) * (is_steady(site) ? 1 : 4);
        wait_for_reading(site, code);
        site->first += now() - time, site->last = now();
    }
    if (is_forced || !disable) return 1;
    int is_needless = site->kind == LIBRARY_LOOP && time - own_seen < 500 * MS;
    int is_dear = credit < 0 && (gap < BUSY || (site->kind != LOOP && !site->is_followed && site->count > 1000));
    if (is_needless || is_dear) site->stretch = 0, pauses += is_dear;
    return site->stretch != 0;
}

/* A loop goes by its first line: a `while` with a `continue` has two ways back. */
static int count_jump(void *code, int from, int to) {
    struct site *jump = site_of(code, (word)from << 22 | to << 1 | 1, 0);
    if (jump->kind == IGNORED) return 0;
    if (jump->line < 0) {
        int source = PyCode_Addr2Line(code, from), target = PyCode_Addr2Line(code, to);
        jump->line = source > 0 && source < target ? source : target > 0 ? target : 0;
    }
    int line = jump->line;
    struct site *loop = site_of(code, line << 1, 0);
    loop->line = line;
    int goes_on = count(loop, code);
    jump->last = loop->last;
    return goes_on;
}

static struct site *function_of(void *code) { return site_of(code, -2, 1); }

static void charge(void) { credit -= EVENT_COST, spent += EVENT_COST; }

/* From 3.12 on */

static void *answer(int goes_on) {
    void *result = goes_on ? &_Py_NoneStruct : disable;
    Py_IncRef(result);
    return result;
}

static void *on_jump(void *self, void **arguments, long given) {
    int from = PyLong_AsLong(arguments[1]), to = PyLong_AsLong(arguments[2]);
    charge();
    return answer(is_on && to <= from && count_jump(arguments[0], from, to));
}

static void *on_call(void *self, void **arguments, long given) {
    charge();
    return answer(is_on && count(function_of(arguments[0]), arguments[0]));
}

/* Up to 3.11 */

static struct place { void *frame; int offset; } places[FRAMES]; /* of each frame's last line */
static uint64_t newest_thread;

static struct place *place_of(void *frame) {
    struct place *ways = &places[(word)frame * 0x9E3779B97F4A7C15u >> 40 & (FRAMES - WAYS)], *free = ways;
    for (struct place *way = ways; way < ways + WAYS; way++)
        if (way->frame == frame) return way;
        else if (!way->frame) free = way;
    return *free = (struct place){frame, -1}, free;
}

static int offset_of(void *frame) {
    if (PyFrame_GetLasti) return PyFrame_GetLasti(frame);
    void *number = PyObject_GetAttr(frame, f_lasti);
    int offset = number ? PyLong_AsLong(number) : (PyErr_Clear(), -1);
    Py_DecRef(number);
    return offset;
}

static void set_trace(void *thread, tracer function) {
    is_setting_trace = 1;
    if (_PyEval_SetTrace(thread, function, NULL)) PyErr_Clear();
    is_setting_trace = 0;
}

static int trace(void *unused, void *frame, int event, void *argument);

static void trace_threads_after(uint64_t known) {
    void *thread = PyInterpreterState_ThreadHead(PyInterpreterState_Main());
    /* Native code makes threads without the interpreter's lock. This waits until that one is whole. */
    PyThreadState_SetAsyncExc(-1, NULL);
    for (newest_thread = PyThreadState_GetID(thread); thread; thread = PyThreadState_Next(thread))
        if (thread != agent_thread && PyThreadState_GetID(thread) > known) set_trace(thread, trace);
}

static int trace(void *unused, void *frame, int event, void *argument) {
    enum { CALL, EXCEPTION, LINE, RETURN };
    if (is_tracing && credit < 0 && !is_forced) is_tracing = 0, pauses++;
    if (!is_tracing) return set_trace(PyThreadState_Get(), NULL), 0;
    if (event == RETURN) place_of(frame)->frame = NULL;
    if (event != CALL && event != LINE) return 0;
    charge();
    if (PyThreadState_GetID(PyInterpreterState_ThreadHead(PyInterpreterState_Main())) > newest_thread)
        trace_threads_after(newest_thread);
    struct place *place = place_of(frame);
    int before = place->offset, offset = offset_of(frame);
    place->offset = offset - (event == CALL);
    if (event == LINE && offset > before) return 0;
    void *code = PyFrame_GetCode(frame);
    if (event == LINE) count_jump(code, before, offset);
    else { /* A generator that resumes is called too, but further on than at its start. */
        struct site *site = function_of(code);
        if (!site->count || offset <= site->line) site->line = offset, count(site, code);
    }
    Py_DecRef(code);
    return 0;
}

static void resume_tracing(void) {
    if (disable || is_tracing || has_other_tracer || !is_on || !_PyEval_SetTrace) return;
    memset(places, 0, sizeof places);
    is_tracing = 1, stretch++;
    trace_threads_after(0);
}

/* What agent.c calls */

void rounds_begin(void) {
    co_filename = PyUnicode_InternFromString("co_filename"), co_name = PyUnicode_InternFromString("co_name");
    f_lasti = PyUnicode_InternFromString("f_lasti");
    void *monitoring = PySys_GetObject("monitoring");
    disable = monitoring ? PyObject_GetAttrString(monitoring, "DISABLE") : NULL;
    is_on = 1, credit = CREDIT, refilled = now(), spent = least_gap = pauses = 0;
    resume_tracing();
}

void rounds_end(void) { is_on = is_tracing = is_held = 0, pass_turn(IDLE); }

void rounds_note_thread(void) {
    agent_thread = PyThreadState_Get();
    if (is_tracing) set_trace(agent_thread, NULL);
    if (PyThreadState_EnterTracing) PyThreadState_EnterTracing(agent_thread); /* hides it from profilers */
}

void rounds_note_event(const char *event) {
    if (*event == 'i' && !strcmp(event, "import") && PyThreadState_Get() != agent_thread && imports++ < MOST_IMPORTS) {
        last_import = now(), credit = CREDIT; /* which is for what comes after the imports */
        resume_tracing();
    } else if (*event == 's' && !is_setting_trace && !disable && !strcmp(event, "sys.settrace")) {
        has_other_tracer = 1, is_tracing = 0, pauses++; /* a debugger or coverage.py has the hook now */
    }
}

static void after_fork(void) {
    is_on = is_tracing = is_held = 0;
    turn = IDLE;
    asked_code = agent_thread = NULL, salt++;
    memset(followed, 0, sizeof followed);
}

__attribute__((constructor)) static void start(void) {
    if (PyFrame_GetCode) __register_atfork(NULL, NULL, after_fork, NULL);
}

/* What the agent calls */

/* Lets the waiting thread go on, and waits so many seconds for the next, or else gives None. It is
 * also told the least time between a site's readings, and the share that counting may take. */
static void *next_round(void *self, void *arguments) {
    double seconds, least, share;
    if (!PyArg_ParseTuple(arguments, "ddd", &seconds, &least, &share)) return NULL;
    int64_t time = now();
    is_forced = share >= 1;
    if (!disable && !is_tracing) share /= 3;
    credit = (credit < 0 ? 0 : credit) + (time - refilled) * share, refilled = time;
    if (credit > CREDIT) credit = CREDIT;
    if (is_forced || credit >= TRIAL) resume_tracing();
    least_gap = least * 1000 * MS, is_held = 0;
    void *thread = PyEval_SaveThread();
    if (turn == TAKEN) pass_turn(IDLE);
    sleep_while(IDLE, seconds * 1000 * MS);
    while (!is_on) pause(); /* to take the lock of an interpreter that ends is not safe */
    PyEval_RestoreThread(thread);
    void *code = asked_code;
    if (!code) return Py_BuildValue("");
    asked_code = NULL, turn = TAKEN;
    double even = asked.even / (asked.last - asked.first + 1.0);
    return Py_BuildValue("OLiiLd", code, asked.born, asked.kind, asked.line, asked.count, even);
}

/* Threads that come to the end of a round wait until `next_round`, even if that takes long. */
static void *hold_threads(void *self, void *none) {
    is_held = 1;
    if (turn == IDLE) turn = TAKEN;
    return Py_BuildValue("");
}

static void *counting(void *self, void *none) {
    return Py_BuildValue("ddL", spent / 1e9, last_import / 1e9, pauses);
}

static void *stop_counting(void *self, void *none) { return rounds_end(), Py_BuildValue(""); }

struct method rounds_methods[] = {
    {"next_round", next_round, VARARGS},
    {"hold_threads", hold_threads, NOARGS},
    {"counting", counting, NOARGS},
    {"stop_counting", stop_counting, NOARGS},
    {"on_jump", on_jump, FASTCALL},
    {"on_call", on_call, FASTCALL},
    {NULL},
};

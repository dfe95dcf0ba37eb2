/* Speaks the step protocol for a GoogleTest binary, which needs no symbols and no change for it.
 *
 * GoogleTest writes its report after each repeat. suites/gtest.py gives the report a name that
 * leads here, so closing it ends a step, and holds the process until more steps are ordered. */
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "counts.h"

enum { CHANNEL = 3 };

static char report[1 << 16];
static size_t length;

static void tell(const char *line) {
    while (write(CHANNEL, line, strlen(line)) < 0 && errno == EINTR) {}
}

static void stop(const char *format, long run) {
    char line[200];
    fflush(stdout);
    snprintf(line, sizeof line, format, run);
    tell(line);
    _exit(1);
}

static void check(long run) {
    if (strstr(report, "<failure")) stop("{\"error\": \"the test failed in run %ld\"}\n", run);
    /* Where a global environment skips, the test has no time of its start. */
    if (strstr(report, " result=\"skipped\"") || strstr(report, " timestamp=\"19"))
        stop("{\"skipped\": \"the test skips itself\"}\n", run);
    if (!strstr(report, "<testsuites tests=\"1\"") || !strstr(report, " status=\"run\""))
        stop("{\"error\": \"the filter matches no test, or its main chooses the tests\"}\n", run);
}

static long next_order(void) {
    long count = 0;
    for (char digit;;) {
        ssize_t got = read(CHANNEL, &digit, 1);
        if (got < 0 && errno == EINTR) continue;
        if (got <= 0) fflush(stdout), _exit(0);
        if (digit == '\n') return count;
        count = 10 * count + digit - '0';
    }
}

static int end_step(void *unused) {
    static long run, ordered;
    report[length] = 0;
    length = 0;
    check(++run);
    if (run == 1) {
        fcntl(CHANNEL, F_SETFD, FD_CLOEXEC);
        tell("{\"checks_children\": true}\n"); /* a death test's must crash */
        ordered = next_order();
    }
    for (; ordered <= run; ordered += next_order()) tell("0\n");
    return 0;
}

static ssize_t keep(void *unused, const char *text, size_t size) {
    size_t room = sizeof report - 1 - length, kept = size < room ? size : room;
    memcpy(report + length, text, kept);
    length += kept;
    return size;
}

void *gtest_report(const char *path) {
    if (!path || strcmp(path, "/proc/leakmatrix-step")) return NULL;
    return fopencookie(NULL, "w", (cookie_io_functions_t){.write = keep, .close = end_step});
}

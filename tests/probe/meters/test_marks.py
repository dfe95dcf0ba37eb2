"""Peaks of real processes."""

import pytest
from probe.meters.test_meters import judge  # noqa: F401

from leakmatrix.model.meters import MIB

HEAD = """
import functools, threading
LIBC.malloc.restype = LIBC.realloc.restype = ctypes.c_void_p
MIB = 1 << 20

def take(size=8 * MIB):
    LIBC.free(ctypes.c_void_p(LIBC.malloc(size)))

def case(set_up):
    return scenario(steps=48)(set_up)
"""


@pytest.fixture
def peaks(judge):  # noqa: F811
    return lambda source: judge(HEAD + source, quick=False, known=(("*", {}),))


def mib(size):
    return pytest.approx(size * MIB, abs=0.4 * MIB)


def test_8_mib_count_however_briefly_and_wherever_they_live(peaks):
    found = peaks("""
@case
def idle():
    return int

@case
def block():
    return take

@case
def grown():
    small = lambda: ctypes.c_void_p(LIBC.malloc(9))
    return lambda: LIBC.free(ctypes.c_void_p(LIBC.realloc(small(), 8 * MIB)))

@case
def small_blocks():
    return lambda: [bytes(4048) for _ in range(2048)]

@case
def rare():
    return lambda: next(STEPS) == 30 and take()

@case
def thread():
    return lambda: (each := threading.Thread(target=take), each.start(), each.join())

@case
def child():
    return lambda: os.waitpid(os.fork() or (take(), os._exit(0)), 0)

@case
def cycle():
    return lambda: (own := [bytes(4 * MIB)], own.append(own), take(4 * MIB))
""")
    idle = found.pop("idle")
    assert idle.on_top["heap"] == mib(0)
    for name, outcome in found.items():
        assert outcome.on_top["heap"] == mib(8), name
        assert outcome.peaks["heap"] - idle.peaks["heap"] == mib(8), name
        assert outcome.sampled == (("resident",) if name == "child" else ()), name


def test_what_is_held_is_apart_from_what_a_step_needs(peaks):
    found = peaks("""
@case
def idle():
    return int

@case
def spike():
    take(90 * MIB)  # which malloc maps
    return take

@case
def cache():
    cached = functools.lru_cache(10)(lambda _: bytes(MIB))
    return lambda: (cached(next(STEPS)), take())

@case
def pages():
    def step():
        with mmap.mmap(-1, 8 * MIB) as pages:
            pages[::4096] = bytes(2048)
    return step

@case
def declared():
    gauge("own", lambda: 5 * MIB)
    return int
""")
    idle, spike, cache = found["idle"], found["spike"], found["cache"]
    assert (spike.peaks["heap"] - spike.held["heap"], spike.on_top["heap"]) == (mib(90), mib(8))
    assert (cache.held["heap"] - idle.held["heap"], cache.on_top["heap"]) == (mib(10), mib(8))
    assert 6 * MIB < found["pages"].peaks["resident"] - idle.peaks["resident"] < 11 * MIB
    assert (found["declared"].peaks["pool"], found["declared"].sampled) == (5 * MIB, ("pool",))


def test_a_leaks_peak_does_not_depend_on_the_length_of_the_run(peaks):
    short, long = peaks("""
def leak():
    kept = []
    return lambda: (kept.append(bytes(200_000)), take())

short = scenario(steps=40)(lambda: leak())
long = scenario(steps=2000)(lambda: leak())
""").values()
    assert (short.verdict, long.verdict, long.steps) == ("leak", "leak", 2000)
    assert long.peaks["heap"] == pytest.approx(short.peaks["heap"], abs=100_000)
    assert long.on_top["heap"] == mib(8)


def test_the_programs_own_mark_is_left_alone(peaks):
    (outcome,) = peaks("""
@case
def reads_its_mark():
    def mark():
        return int(open("/proc/self/status").read().split("VmHWM:")[1].split()[0])
    b"x" * (40 * MIB)
    first = mark()
    def step():
        assert mark() >= first
    return step
""").values()
    assert outcome.verdict != "error", outcome.reason
    assert outcome.peaks["resident"] > 40 * MIB


def test_an_opencl_buffer_and_arrows_pool(peaks):
    pytest.importorskip("pyopencl"), pytest.importorskip("pyarrow")
    found = peaks("""
@case
def buffer():
    import pyopencl as cl
    context = cl.create_some_context(interactive=False)
    return lambda: cl.Buffer(context, cl.mem_flags.READ_WRITE, 8 * MIB)

def arrow(in_set_up):
    import pyarrow
    pyarrow.allocate_buffer(in_set_up)
    return lambda: pyarrow.allocate_buffer(8 * MIB)

pool = case(lambda: arrow(MIB))
hidden = case(lambda: arrow(20 * MIB))
""")
    assert found["buffer"].peaks["cl-bytes"] == found["buffer"].on_top["cl-bytes"] == 8 * MIB
    assert found["pool"].peaks["pool"] == found["pool"].on_top["pool"] == 8 * MIB
    # The pool's mark is not ours to reset, so under the set-up's nothing is known of a step.
    assert (found["hidden"].peaks["pool"], "pool" in found["hidden"].on_top) == (20 * MIB, False)

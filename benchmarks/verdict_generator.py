"""Seeded workloads whose truth is known, because it is planted."""

import math
import random
from dataclasses import dataclass

PRELUDE = """\
import collections, ctypes, itertools, mmap, random, time

libc = ctypes.CDLL(None)
libc.malloc.restype = libc.mmap.restype = ctypes.c_void_p
rng = random.Random({seed})
steps = itertools.count(1)
"""


@dataclass(frozen=True, kw_only=True)
class Workload:
    name: str
    source: str
    meter: str | None = None  # None for a workload that does not leak
    rates: tuple[float, float] | None = None  # the least and most that a step really takes


@dataclass(frozen=True)
class Part:
    name: str
    setup: str = ""
    step: str = "pass"


def _log(rng: random.Random, low: float, high: float) -> int:
    return round(math.exp(rng.uniform(math.log(low), math.log(high))))


def _cost(rng: random.Random) -> tuple[Part, int]:
    """What a step costs, and the steps within which a cache must fill or a leak start."""
    draw = rng.random()
    if draw < 0.65:
        return Part("free"), 20_000
    if draw < 0.9:
        microseconds = _log(rng, 10, 200)
        return Part(f"{microseconds}us", step=f"time.sleep({microseconds / 1e6})"), 20_000
    milliseconds = _log(rng, 2, 50)
    return Part(f"{milliseconds}ms", step=f"time.sleep({milliseconds / 1e3})"), 8000 // milliseconds


def _noise(rng: random.Random, horizon: int) -> Part:
    draw = rng.random()
    if draw < 0.5:
        return Part("quiet")
    if draw < 0.8:
        size = _log(rng, 1 << 10, 1 << 18)
        setup = "scratch = collections.deque(maxlen=8)"
        return Part(f"noise{size}", setup, f"scratch.append(bytearray(rng.randrange({size})))")
    period, size = _log(rng, 5, horizon / 10), _log(rng, 64, 1 << 14)
    step = f"batch.append(bytearray({size})); n % {period} or batch.clear()"
    return Part(f"saw{period}x{size}", "batch = []", step)


def _cache(rng: random.Random, horizon: int) -> Part:
    entries = _log(rng, 10, horizon)
    size = _log(rng, 64, min(1 << 18, (1 << 27) / entries))
    new = f"bytearray(b'x') * {size}"
    return rng.choice(
        [
            Part("nocache"),
            Part(
                f"lru{entries}x{size}",
                f"cache = collections.deque(maxlen={entries})",
                f"cache.append({new})",
            ),
            Part(
                f"pool{entries // 8 + 1}x{size}",
                "cache = {}",
                f"cache[rng.randrange({entries // 8 + 1})] = {new}",
            ),
            Part(
                f"init{entries}x{size * entries}",
                "cache = []",
                f"n == {entries} and cache.append({new} * {entries})",
            ),
        ]
    )


def _leak(rng: random.Random, horizon: int) -> tuple[Part, str, tuple[float, float]]:
    onset = rng.choice([0, _log(rng, 10, horizon)])
    period = rng.choice([1, _log(rng, 2, horizon / 25)])
    size = _log(rng, 16, 1 << 16) * period
    if rng.random() < 0.15:
        size = -(-size // 4096) * 4096
        meter, least, most = "mapped", size, size
        lose = (
            f"libc.mmap(None, ctypes.c_size_t({size}), 3, mmap.MAP_PRIVATE | mmap.MAP_ANON, -1, 0)"
        )
    else:
        # malloc adds a header, and 16 bytes more when a free block's rest is too small to keep.
        meter, least = "heap", max(32, (size + 8 + 15) // 16 * 16)
        most = least + 16
        lose = f"libc.malloc({size})"
    step = f"n > {onset} and n % {period} == 0 and {lose}"
    part = Part(f"{meter}{size}every{period}from{onset}", step=step)
    return part, meter, (least / period, most / period)


def generate(seed: int) -> Workload:
    """Odd seeds leak."""
    rng = random.Random(seed)
    cost, horizon = _cost(rng)
    parts = [cost, _noise(rng, horizon), _cache(rng, horizon)]
    meter = rates = None
    if seed % 2:
        leak, meter, rates = _leak(rng, horizon)
        parts.append(leak)
    lines = [
        PRELUDE.format(seed=seed),
        *(part.setup for part in parts),
        "def step():",
        "    n = next(steps)",
        *(f"    {part.step}" for part in parts),
    ]
    name = "-".join([str(seed), *(part.name for part in parts)])
    return Workload(name=name, source="\n".join(lines) + "\n", meter=meter, rates=rates)

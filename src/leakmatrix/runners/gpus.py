"""This machine's GPUs, and the lock that lets one measurement at a time use each."""

import fcntl
import functools
import math
import os
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from leakmatrix import console
from leakmatrix.hardware import VENDORS
from leakmatrix.hardware.vendor import GIVEN, Fault, Survey
from leakmatrix.hardware.vendor import Gpu as Gpu

# Neither the cache nor TMPDIR: every user and every project of the machine must meet here.
LOCKS = Path("/tmp")
WAITING = "waiting for the GPU, which another measurement holds"
REMINDER = 30  # seconds


@functools.cache
def surveys() -> dict[str, Survey]:
    return {name: vendor.survey() for name, vendor in VENDORS.items()}


def local_gpus() -> tuple[Gpu, ...]:
    """Every vendor's cards that this process may use."""
    return tuple(gpu for survey in surveys().values() for gpu in survey.cards)


def gpu_faults() -> tuple[Fault, ...]:
    return tuple(fault for survey in surveys().values() for fault in survey.faults)


def default_gpus() -> tuple[Gpu, ...]:
    """The cards for a probe that names no vendor: those of the first vendor that has any."""
    return next((survey.cards for survey in surveys().values() if survey.cards), ())


def showing(gpu: Gpu | None) -> dict[str, str]:
    """The variables that show a cell this card and no other."""
    variables = {GIVEN: gpu.uuid} if gpu else {}
    for name, vendor in VENDORS.items():
        variables |= vendor.showing(gpu if gpu and gpu.vendor == name else None)
    return variables


@contextmanager
def reserve(gpus: Sequence[Gpu], waiting: Callable[[str], None]) -> Iterator[Gpu | None]:
    """Hold whichever of `gpus` is free first, or none if none is given.

    The kernel frees the lock when its process dies, however it dies.
    """
    if not gpus:
        yield None
        return
    told = -math.inf
    while True:
        for gpu in gpus:
            with _lock_file(gpu) as descriptor:
                try:
                    fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
                except BlockingIOError:
                    continue
                yield gpu
                return
        if time.monotonic() > told + REMINDER:
            _say_once()
            waiting(WAITING)
            told = time.monotonic()
        time.sleep(0.2)


@functools.cache
def _say_once() -> None:
    """A log shows no status, and a run of many cells waits for itself many times."""
    console.say(WAITING)


@contextmanager
def _lock_file(gpu: Gpu) -> Iterator[int]:
    path = LOCKS / f"leakmatrix-{gpu.uuid}.lock"
    try:
        descriptor = os.open(path, os.O_RDONLY | os.O_CREAT | os.O_EXCL)
        os.fchmod(descriptor, 0o444)
    except FileExistsError:  # perhaps another user's, which /tmp lets us read but not create
        descriptor = os.open(path, os.O_RDONLY | os.O_NOFOLLOW)
    try:
        yield descriptor
    finally:
        os.close(descriptor)

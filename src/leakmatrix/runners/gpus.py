"""This machine's GPUs, and the lock that lets one measurement at a time use each."""

import fcntl
import functools
import os
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

# Neither the cache nor TMPDIR: every user and every project of the machine must meet here.
LOCKS = Path("/tmp")


@dataclass(frozen=True, kw_only=True)
class Gpu:
    uuid: str
    name: str
    driver: str
    minor: int | None = None  # of /dev/nvidiaN


@functools.cache
def local_gpus() -> tuple[Gpu, ...]:
    """The cards that NVML finds and CUDA_VISIBLE_DEVICES allows."""
    import pynvml

    def minor(handle: object) -> int | None:
        try:
            return int(pynvml.nvmlDeviceGetMinorNumber(handle))
        except pynvml.NVMLError:  # WSL has no device nodes
            return None

    try:
        pynvml.nvmlInit()
        driver = pynvml.nvmlSystemGetDriverVersion()
        count = pynvml.nvmlDeviceGetCount()
    except pynvml.NVMLError:
        return ()
    found = {}
    for index in range(count):
        try:
            handle = pynvml.nvmlDeviceGetHandleByIndex(index)
            uuid, name = pynvml.nvmlDeviceGetUUID(handle), pynvml.nvmlDeviceGetName(handle)
        except pynvml.NVMLError:  # a card that has failed, or that this user may not open
            continue
        found[index] = Gpu(uuid=uuid, name=name, driver=driver, minor=minor(handle))
    if (visible := os.environ.get("CUDA_VISIBLE_DEVICES")) is None:
        return tuple(found.values())
    words = [word.strip() for word in visible.split(",") if word.strip()]
    return tuple(
        gpu
        for index, gpu in found.items()
        if any(word == str(index) or gpu.uuid.startswith(word) for word in words)
    )


@contextmanager
def reserve(gpus: Sequence[Gpu], waiting: Callable[[str], None]) -> Iterator[Gpu | None]:
    """Hold whichever of `gpus` is free first, or none if none is given.

    The kernel frees the lock when its process dies, however it dies.
    """
    if not gpus:
        yield None
        return
    told = False
    while True:
        for gpu in gpus:
            with _lock_file(gpu) as descriptor:
                try:
                    fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
                except BlockingIOError:
                    continue
                yield gpu
                return
        if not told:
            waiting("waiting for the GPU, which another measurement holds")
            told = True
        time.sleep(0.2)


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

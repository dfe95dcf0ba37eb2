"""A process that allocates known amounts, for the proofs. Every probe starts it, so it is lean."""

from __future__ import annotations

import _thread
import contextlib
import ctypes
import importlib
import mmap
import os
import sys
from collections.abc import Callable

from leakmatrix.probe.worker import loop

SIZE, COUNT, FILE_SIZE = 3 << 20, 4, 3 << 17
BLOCKS = SIZE // 256
STACK = max(1 << 16, os.sysconf("SC_THREAD_STACK_MIN"))  # 128 KiB on arm64


def _new_file(folder: str) -> tuple[int, str]:
    path = f"{folder}/leakmatrix-{os.urandom(8).hex()}"
    return os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), path


def host() -> Callable[[], object]:
    """Some of everything that needs no card and no library."""
    kept: list[object] = []
    never = _thread.allocate_lock()
    never.acquire()
    _thread.stack_size(STACK)
    own = os.environ["TMPDIR"]
    shared = "/dev/shm" if os.access("/dev/shm", os.W_OK) else own
    nameless, path = _new_file(own)
    os.unlink(path)
    calloc = ctypes.CDLL("libc.so.6").calloc  # as it is looked up past a preloaded library

    def step() -> None:
        # A third each, so that the proof fails if any of these has an allocator of its own.
        kept.append([bytes(SIZE // BLOCKS - 48) for _ in range(BLOCKS // 3)])
        for _ in range(BLOCKS // 3):
            calloc(1, SIZE // BLOCKS - 16)
            ctypes.pythonapi.PyMem_RawCalloc(1, SIZE // BLOCKS - 16)
        kept.append(mmap.mmap(-1, SIZE))
        for _ in range(COUNT):
            _thread.start_new_thread(never.acquire, ())
        files = [_new_file(folder)[0] for folder in (own, shared) * (COUNT // 2)]
        for file in (*files[:2], nameless):
            with contextlib.suppress(OSError):  # a full disk must not fail the other proofs
                os.write(file, os.urandom(FILE_SIZE // 3))  # a file system may compress zeros

    return step


def main() -> None:
    module, name, *arguments = sys.argv[1:]
    loop.conclude(lambda: loop.serve(getattr(importlib.import_module(module), name)(*arguments)))

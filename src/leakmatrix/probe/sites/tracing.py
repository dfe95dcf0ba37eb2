"""Tells native/ledger.c which line of Python has been reached, for each object that it notes."""

from __future__ import annotations

import ctypes
import functools
from types import FrameType
from typing import Any

from leakmatrix.probe.process.gauges import SITE_BYTES
from leakmatrix.probe.sites.names import call, is_ours

DEPTH = 4  # frames


@functools.cache
def _site() -> Any:
    return (ctypes.c_char * SITE_BYTES).in_dll(ctypes.CDLL(None), "leakmatrix_site")


@functools.cache
def _spelled(function: str, file: str, line: int) -> bytes:
    return b"" if is_ours(file) else call(function, file, line).encode(errors="replace")


def trace(frame: FrameType, event: str, _: object) -> Any:
    """For `sys.settrace`."""
    at = frame.f_back if event == "return" else frame
    stack: list[bytes] = []
    while at and len(stack) < DEPTH:
        if not (text := _spelled(at.f_code.co_name, at.f_code.co_filename, at.f_lineno)):
            break
        stack.append(text)
        at = at.f_back
    _site().value = b"\n".join(stack)[: SITE_BYTES - 1]
    return trace

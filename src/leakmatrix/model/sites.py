"""What `explain` asks of the probe, and what it finds."""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Inspection:
    """How to watch a known leak, or a peak, for the places that make it."""

    warm_up: int  # steps, at most
    window: int
    collect: bool  # false where the leak is garbage that waits for the collector
    meters: tuple[str, ...] = ()  # that show the leak, the first one best
    rate: float = 0  # per step, on the first of them
    memray: str | None = None  # its folder, as seen inside the cell
    loop: str | None = None  # of a program: the line whose rounds are its steps
    # With these it lists what is alive at the peak, and not what grows.
    seconds: float = 0  # for the window's steps, at most
    lift: int = 0  # bytes by which the start's peak may pass the steps', and yet be passed over


SiteKind = Literal[
    "holder",
    "reference",
    "cuda",
    "pool",
    "type",
    "line",
    "opencl",
    "fd",
    "thread",
    "mapping",
    "native",
]


@dataclass(frozen=True)
class Site:
    """Something that grows, and where it was made. Its words come from code, never from data."""

    kind: SiteKind
    what: str
    count: float  # per step, or at the peak
    size: float = 0  # bytes, likewise
    stack: tuple[str, ...] = ()  # the innermost call first
    holder: str | None = None  # the path alone, such as `_store.SEEN`


@dataclass(frozen=True)
class Distribution:
    """An installed package."""

    name: str
    modules: tuple[str, ...]  # at the top level
    url: str | None = None  # as pip takes it, unless it is from an index; it may hold a secret
    commit: str | None = None


def kind_of_failure(reason: str) -> str:
    """A reason's opening words, such as an exception's class. The rest may quote the program."""
    return re.split(r"[^\w ,.()'-]| b?'", reason)[0].strip()

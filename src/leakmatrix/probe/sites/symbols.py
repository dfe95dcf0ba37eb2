"""The names of a native process's addresses, from binutils where the cell has it."""

from __future__ import annotations

import os
import re
import shutil
import subprocess
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from leakmatrix.probe.process.outlet import keep_alive
from leakmatrix.probe.process.tree import mapped_files

ET_EXEC = 2  # a program whose addresses are fixed


class Frame(NamedTuple):
    function: str  # empty where there is no symbol
    place: str  # a file and a line, or else the library and an offset
    library: str = ""


class Symbols:
    def __init__(self, pid: int) -> None:
        self._pid = pid
        self._known: dict[int, list[Frame]] = {}
        self._spans: list[tuple[int, int, str]] = []

    def learn(self, addresses: Iterable[int]) -> None:
        """They are those that calls return to."""
        spans = [(f.addresses.start, f.addresses.stop, f.path) for f in mapped_files(self._pid)]
        self._spans = spans = spans or self._spans  # it may have ended
        bases = {library: start for start, _, library in reversed(spans)}
        asked: defaultdict[str, list[int]] = defaultdict(list)
        for address in set(addresses) - self._known.keys():
            self._known[address] = []
            if (at := bisect_right(spans, (address,))) and address < spans[at - 1][1]:
                asked[spans[at - 1][2]].append(address)
        for library, inside in asked.items():
            base = 0 if _is_fixed(library) else bases[library]
            found = _look_up(library, [address - base - 1 for address in inside])
            self._known.update(zip(inside, found))

    def frames(self, address: int) -> list[Frame]:
        """Several, where calls were inlined. The innermost comes first."""
        return self._known[address]


def address_of(pid: int, name: str) -> int | None:
    """Of a variable of the program itself, from binutils' nm."""
    program = os.path.realpath(f"/proc/{pid}/exe")
    starts = [each.addresses.start for each in mapped_files(pid) if each.path == program]
    if not (starts and (tool := shutil.which("nm"))):
        return None
    table = subprocess.run([tool, "-pP", program], capture_output=True).stdout
    found = re.search(rb"(?m)^%s \w (\w+)" % re.escape(name.encode()), table)
    return int(found[1], 16) + (0 if _is_fixed(program) else starts[0]) if found else None


def _is_fixed(library: str) -> bool:
    try:
        with open(library, "rb") as file:
            return file.read(17)[16:] == bytes([ET_EXEC])
    except OSError:
        return False


def _look_up(library: str, offsets: list[int]) -> list[list[Frame]]:
    answers: list[str] = []
    keep_alive()
    if tool := shutil.which("addr2line") or shutil.which("llvm-addr2line"):
        # Twice, since binutils first gives an inlined function the name of the one around it.
        asked = "".join(f"{offset:#x}\n" * 2 for offset in offsets).encode()
        done = subprocess.run([tool, "-aCfie", library], input=asked, capture_output=True)
        answers = re.split(r"(?m)^0x[0-9a-f]+\n", done.stdout.decode(errors="replace"))[2::2]
    answers += ["??\n??"] * (len(offsets) - len(answers))
    return [[*_frames(answer, library, offset)] for offset, answer in zip(offsets, answers)]


def _frames(answer: str, library: str, offset: int) -> Iterator[Frame]:
    lines, name = answer.splitlines(), os.path.basename(library)
    for function, place in zip(lines[::2], lines[1::2]):
        known = re.match(r"[^?].*:[1-9]\d*", place)
        yield Frame(function.strip("?"), known[0] if known else f"{name}+{offset:#x}", name)

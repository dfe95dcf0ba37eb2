"""Which frames of a stack lie in the difference between the working tree and the base."""

import difflib
import re
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

from leakmatrix.compare.cells import Checkout
from leakmatrix.git import Repository

LINE, FUNCTION = "changed line", "changed function"
_FRAME = re.compile(r"(?:(?P<function>.+?) at )?(?P<file>.+):(?P<line>\d+)")
_DEF = re.compile(r"\s*(?:async )?def (\w+)")
_OPENS_NOTHING = re.compile(r"\s*($|#|//|/?\*|[{)]|\w+:\s*$)")  # nor does it close anything


class Changes:
    def __init__(self, base: Checkout) -> None:
        self._base = base

    def mark(self, frame: str) -> str:
        """How the change touches a frame, if it does.

        A forgotten `free` leaves the line that allocates as it was, so its function counts too.
        """
        if not (found := _FRAME.fullmatch(frame)):
            return ""
        name, at = re.split(r"::|\.", found["function"] or "")[-1], int(found["line"]) - 1
        for file in self._files_named(found["file"]):
            lines, old = _lines(file), _lines(self._base.path(file))
            if lines == old or at >= len(lines) or not (span := _function(lines, at, name)):
                continue
            edits = difflib.SequenceMatcher(None, old, lines).get_opcodes()
            spans = [(start, end) for how, _, _, start, end in edits if how != "equal"]
            if any(start <= at < end for start, end in spans):
                return LINE
            # What was deleted leaves an empty span, which may lie at the function's very end.
            if any(start < span.stop + (start == end) and span.start < end for start, end in spans):
                return FUNCTION
        return ""

    def named(self, frame: str) -> str:
        """A line of the repository's Python with its function, which tracemalloc does not keep."""
        found = _FRAME.fullmatch(frame)
        if not found or found["function"] or len(files := self._files_named(found["file"])) != 1:
            return frame
        lines, at = _lines(files[0]), int(found["line"]) - 1
        head = at < len(lines) and _DEF.match(lines[_function(lines, at, "").start])
        return f"{head[1]} at {frame}" if head else frame

    def _files_named(self, end: str) -> list[Path]:
        """A frame has only the end of its file's path."""
        return [self._base.top / name for name in self._names if f"/{name}".endswith(f"/{end}")]

    @cached_property
    def _names(self) -> list[str]:
        listings = (["--recurse-submodules"], ["--others", "--exclude-standard"])
        clone = Repository(self._base.top)
        return [name for how in listings for name in clone.ask("ls-files", "-z", *how).split("\0")]


def _lines(file: Path) -> list[str]:
    try:
        return file.read_text("utf-8-sig", "replace").split("\n")
    except OSError:
        return []


def _function(lines: Sequence[str], at: int, name: str) -> range:
    """The lines of the function around a line, by their indentation, which serves any language.

    There are none if the file never spells the name: it is then another file of the same name.
    """

    def depth(number: int) -> int:
        return len(lines[number]) - len(lines[number].lstrip())

    if re.fullmatch(r"(?!TestBody|func\d)\w+", name) and not any(name in line for line in lines):
        return range(0)
    code = [n for n, line in enumerate(lines) if not _OPENS_NOTHING.match(line)]
    start = at
    for number in reversed([n for n in code if n <= at]):
        if depth(number) < depth(start) or number == at:
            start, line = number, lines[number]
            if _DEF.match(line) or (name and re.search(rf"\b{re.escape(name)}\s*\(", line)):
                break
    end = next((n for n in code if n > at and depth(n) <= depth(start)), len(lines))
    is_braced = end < len(lines) and lines[end].lstrip().startswith("}")
    while not is_braced and end - 1 > at and _OPENS_NOTHING.match(lines[end - 1]):
        end -= 1
    return range(start, end)

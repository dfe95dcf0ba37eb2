"""The native stacks of memory that was allocated and not freed, through memray."""

from __future__ import annotations

import contextlib
import ctypes
import os
import re
import tempfile
from collections.abc import Callable, Iterable
from itertools import takewhile
from typing import Any

from leakmatrix.model.sites import Site
from leakmatrix.probe.sites.census import Census, Key, largest
from leakmatrix.probe.sites.names import call, is_ours

MOST_RECORDS = 3000  # to look up symbols for, the largest first
RELAY = "leakmatrix_relay_"
STRIPPED = "native code without symbols"
# A long native stack keeps both ends: who allocates, and the library that Python called.
INNER_DEPTH, OUTER_DEPTH, PYTHON_DEPTH = 4, 4, 3
LEDGER = "ledger_"  # native/ledger.c, which allocates a record for each object that it counts
LAYER = re.compile(r"(Enqueue|Create|Retain|SVM)[A-Z]\w*$")  # native/layer.c's names for cl calls
# The allocator's frames and the interpreter's, which say nothing of whose memory it is.
ALLOCATOR = re.compile(r"operator new|std::|__gnu_cxx::|counted_")
PLUMBING = re.compile(
    rf"{ALLOCATOR.pattern}|_?Py|ffi_call|_ctypes_|_call_function_pointer|<unknown>$|"
    r"cfunction_|method_vectorcall|slot_|type_call|nanobind::|pybind11::|memray::|start_thread|_*clone"
)
INTERPRETER = re.compile(r"(^|/)(Include|Objects|Modules|Parser|Python)/.*\.(c|h)$")
BINDING = re.compile(r"(^|/)(nb_\w+\.(h|cpp)|pybind11\.h)$")

Frame = tuple[str, str, int]  # function, file, line


def relay_ctypes() -> None:
    """Let memray see the allocators that ctypes looks up from now on. See native/relay.c."""
    look_up, process = ctypes.CDLL.__getitem__, ctypes.CDLL(None)

    def address(name: str, library: ctypes.CDLL = process) -> int | None:
        return ctypes.cast(look_up(library, name), ctypes.c_void_p).value

    def relayed(library: Any, name: str) -> Any:
        with contextlib.suppress(AttributeError):  # there is no such relay
            if address(name, library) == address(name):
                return library._FuncPtr(address(f"{RELAY}{name}"))
        return look_up(library, name)

    ctypes.CDLL.__getitem__ = relayed  # type: ignore[method-assign]


def find(advance: Callable[[int], object], steps: int) -> list[Site]:
    import memray

    with tempfile.TemporaryDirectory(dir=".") as folder:
        capture = os.path.abspath(os.path.join(folder, "capture"))
        compact = memray.FileFormat.AGGREGATED_ALLOCATIONS
        with memray.Tracker(capture, native_traces=True, file_format=compact):
            advance(steps)
        with memray.FileReader(capture) as reader:
            return _sites(reader.get_leaked_allocation_records(merge_threads=True), steps)


def _sites(records: Iterable[Any], steps: int) -> list[Site]:
    """One site for each allocating function and line of Python, shown by its largest stack."""
    census = Census()
    shown: dict[Key, tuple[str, ...]] = {}
    for record in sorted(records, key=lambda record: -record.size)[:MOST_RECORDS]:
        python = record.stack_trace()
        stack = record.hybrid_stack_trace()
        inner = stack[: next((at for at, frame in enumerate(stack) if frame in python), None)]
        if any(function.startswith(LEDGER) for function, _, _ in inner):
            continue
        native = [_spell(frame) for frame in inner if tells_whose(frame)] or _stripped(inner)
        callers = [call(*frame) for frame in takewhile(_is_theirs, python)][:PYTHON_DEPTH]
        if native and (callers or not _is_housekeeping(python)):
            if len(native) > INNER_DEPTH + OUTER_DEPTH + 1:
                native[INNER_DEPTH:-OUTER_DEPTH] = ["..."]
            key = Key("native", native[0], (native[-1], *callers[:1]))
            shown.setdefault(key, (*native[1:], *callers))
            census.add(key, record.n_allocations, record.size)
    return largest(
        Site("native", key.what, count / steps, census.sizes[key] / steps, shown[key])
        for key, count in census.counts.items()
        if count > 1
    )


def _stripped(inner: list[Frame]) -> list[str]:
    """Code without symbols has no frame to show, but its line of Python still tells."""
    callers = (function for function, _, _ in inner if not ALLOCATOR.match(bare(function)))
    return [STRIPPED] if next(callers, None) == "<unknown>" else []


def _is_theirs(frame: Frame) -> bool:
    return not is_ours(frame[1])


def _is_housekeeping(python: list[Frame]) -> bool:
    """A step that is itself a native function is called from `advance`, and is not ours."""
    return bool(python) and python[0][0] not in ("advance", "checked")


def tells_whose(frame: Frame) -> bool:
    function, file, _ = frame
    return not (PLUMBING.match(bare(function)) or INTERPRETER.search(file) or BINDING.search(file))


def bare(function: str) -> str:
    """A C++ name without its parameters, its template arguments and its return type."""
    function = function.replace("(anonymous namespace)::", "")
    while (shorter := re.sub(r"(?<=\w)<[^<>]*>|\([^()]*\)", "", function)) != function:
        function = shorter
    return re.sub(r"^(?!operator)[\w:*& ]+ (?=\w+::)", "", function)


def _spell(frame: Frame) -> str:
    function, file, line = frame
    if function.startswith(RELAY):
        return f"{function.removeprefix(RELAY)}, through ctypes"
    name = f"cl{function}" if LAYER.match(function) else bare(function)
    at = os.path.basename(file) + f":{line}" * bool(line)
    return name if file == "<unknown>" else f"{name} at {at}"

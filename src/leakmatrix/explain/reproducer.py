"""A scenario as a script that shows its growth with the standard library alone."""

import ast
import importlib.util
import re
from collections.abc import Iterator
from pathlib import Path

from leakmatrix.explain.render import render
from leakmatrix.matrix.imports import imported, parse
from leakmatrix.model.meters import CUDA, DEVICE_MEMORY, row_of
from leakmatrix.model.records import Outcome
from leakmatrix.probe.worker import pools

NAME = "reproduce.py"
POOLS = "pool_readers.py"
ROWS = 10
TABLE = re.compile(r"growth since the first step|(?: +[-\w,]+){4,}$")  # the lines that it prints
LARGEST_NEIGHBOUR = 1 << 20

_RESTART = """\
import os, sys

if os.environ.get("PYTHONMALLOC") != "malloc":  # puts Python's own objects on the C heap
    os.environ["PYTHONMALLOC"] = "malloc"
    os.execv(sys.executable, [sys.executable, *sys.argv])
"""
_STAND_INS = {
    "scenario": """\
def scenario(setup=None, **options):
    def mark(setup):
        setup.raises = options.get("raises")
        return setup

    return mark(setup) if setup else mark
""",
    "sweep": """\
def sweep(table, **options):
    for name, step in table.items():
        setup = globals().setdefault("SWEPT", {})[name] = lambda step=step: step
        setup.raises = options.get("raises")
""",
    "drain": """\
def drain(finish):
    vars(__import__("__main__")).setdefault("DRAINS", []).append(finish)
""",
    "require": """\
def require(condition, reason):
    if not condition:
        raise SystemExit(reason)
""",
    "Program": '''\
def Program(run, *, build=()):
    """Start a program that runs as many steps as it is told on descriptor 3."""
    import socket, subprocess

    if build:
        subprocess.run(build, check=True)
    ours, theirs = socket.socketpair()
    subprocess.Popen(["sh", "-c", 'exec "$@" 3<&0 </dev/null', "sh", *run], stdin=theirs)
    return lambda: (ours.sendall(b"1\\n"), ours.recv(64))
''',
}


def files_for(file: Path, outcome: Outcome, steps: int, in_program: bool) -> dict[str, bytes]:
    """The script, then the scenario's neighbours that it imports or names, by relative path."""
    helpers = {str(h.relative_to(file.parent)): _standalone(h) for h in sorted(imported(file)[1])}
    source = _standalone(file, _RESTART).strip()
    script = _script(
        outcome, steps, source, heap=not in_program, setup=_setup(file, outcome.scenario)
    )
    found = {name: text.encode() for name, text in {NAME: script, **helpers}.items()}
    others = [path for path in sorted(file.parent.iterdir()) if path.suffix != ".py"]
    others = [p for p in others if p.is_file() and p.stat().st_size <= LARGEST_NEIGHBOUR]
    while named := [path for path in others if path.name not in found and _names(found, path)]:
        found |= {path.name: path.read_bytes() for path in named}
    return found | _pools(outcome)


def for_test(path: str, outcome: Outcome, steps: int) -> dict[str, bytes]:
    """A script that repeats a test of the project in which it is run."""
    row = outcome.scenario.partition("::")[2]
    name, bracket, case = row.partition("[")
    # A row has `device` and no addresses, where the test's id has this machine's.
    pattern = re.escape(name + bracket) + ".*".join(map(re.escape, re.split("device|(?=>)", case)))
    test = {"id": repr(f"{path}::{name}"), "pattern": repr(f"::{pattern}$")}
    return {NAME: _script(outcome, steps, _RESTART.strip(), test=test).encode(), **_pools(outcome)}


def _pools(outcome: Outcome) -> dict[str, bytes]:
    """The probe's own readers, which need nothing but the standard library."""
    needed = any(finding.meter == "pool" for finding in outcome.findings)
    return {POOLS: Path(pools.__file__).read_bytes()} if needed else {}


def _script(
    outcome: Outcome,
    steps: int,
    source: str,
    *,
    heap: bool = True,  # false for a program: the script could read only its own
    setup: str | None = None,
    test: dict[str, str] | None = None,
) -> str:
    kinds = {
        row_of(finding.meter).resource for finding in outcome.findings if finding.meter != "pool"
    }
    return render(
        "reproduce.py.j2",
        scenario=source,
        setup=setup,
        test=test,
        steps=max(1, steps // ROWS) * ROWS,
        collect=outcome.findings[0].kind == "growth",
        device=bool(kinds & {DEVICE_MEMORY, CUDA}),
        heap=heap,
        pools=bool(_pools(outcome)),
    )


def _names(texts: dict[str, bytes], path: Path) -> bool:
    quoted = rb"""["'/]%b["']""" % re.escape(path.name.encode(errors="replace"))
    return not path.name.startswith(".") and any(re.search(quoted, t) for t in texts.values())


def _setup(file: Path, scenario: str) -> str | None:
    """The expression for the scenario's set-up function; None where the file has `step` itself."""
    tree = parse(file)
    marked = {n.name for n in tree.body if isinstance(n, ast.FunctionDef) and n.decorator_list}
    if scenario in marked:
        return scenario
    if scenario in (file.stem, "step"):
        return None
    return f'{{**globals(), **globals().get("SWEPT", {{}})}}[{scenario!r}]'


def _standalone(file: Path, opening: str = "") -> str:
    """The source with stand-ins for what it imports from leakmatrix, and no `__main__` block."""
    lines = [f"{line}\n" for line in importlib.util.decode_source(file.read_bytes()).split("\n")]
    lines[:2] = [re.sub(r"^\s*#.*coding[:=].*", "", line) for line in lines[:2]]  # now UTF-8
    tree = parse(file)
    for node in ast.walk(tree):
        if isinstance(node, ast.stmt) and (text := _replacement(node)) is not None:
            start, end = node.lineno - 1, node.end_lineno or node.lineno
            indent = lines[start][: node.col_offset]
            new = "".join(indent * bool(line.strip()) + line for line in text.splitlines(True))
            lines[start:end] = [new, *[""] * (end - start - 1)]
    if opening:
        first = ast.get_docstring(tree) is not None
        head = [node for place, node in enumerate(tree.body) if _is_future(node) or place < first]
        lines.insert(head[-1].end_lineno or 0 if head else 0, "\n" * bool(head) + opening + "\n")
    return "".join(lines)


def _is_future(node: ast.stmt) -> bool:
    return isinstance(node, ast.ImportFrom) and node.module == "__future__"


def _replacement(node: ast.stmt) -> str | None:
    if isinstance(node, ast.If) and ast.unparse(node.test) == "__name__ == '__main__'":
        return "" if node.col_offset == 0 and not node.orelse else None
    if isinstance(node, ast.ImportFrom) and node.module == "leakmatrix":
        return "\n".join(_stand_ins(node.names))
    if isinstance(node, ast.Import) and any(alias.name == "leakmatrix" for alias in node.names):
        return "\n".join(map(_import, node.names))
    return None


def _stand_ins(names: list[ast.alias]) -> Iterator[str]:
    for alias in names:
        for name, text in _STAND_INS.items():
            if alias.name in (name, "*"):
                yield text.replace(name, alias.asname or name, 1)


def _import(alias: ast.alias) -> str:
    if alias.name != "leakmatrix":
        return f"import {ast.unparse(alias)}\n"
    body = "\n".join(_STAND_INS.values())
    return f"class {alias.asname or alias.name}:\n" + re.sub(r"(?m)^(?=.)", "    ", body)

"""What the sites say of a leak's cause: which leaks share it, and in which library it lies."""

import ast
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from leakmatrix.explain.explanation import Explanation
from leakmatrix.matrix.imports import parse
from leakmatrix.model.meters import HOST_MEMORY, row_of
from leakmatrix.model.sites import Site, SiteKind

NATIVE_FRAMES = 3  # the innermost is often an allocator that many callers share
PYTHON_LINE = re.compile(r"\.py:\d+$")
# The order in which they tell a cause: what holds an object says more than where it was made.
TELLING: tuple[SiteKind, ...] = ("holder", "pool", "cuda", "opencl", "native", "line")


def group(explanations: Iterable[Explanation]) -> list[list[Explanation]]:
    """Those that share their main site, in the order of the file."""
    groups: dict[object, list[Explanation]] = {}
    for each in explanations:
        groups.setdefault(_cause(each) or each.outcome.scenario, []).append(each)
    return list(groups.values())


def library_of(explanation: Explanation) -> str | None:
    """The installed package that the main sites name first."""
    file = Path(explanation.outcome.file)
    modules = (m for site in _main_sites(explanation).values() for m in _modules(site, file))
    named = [name for module in modules for name in explanation.providers(module)]
    return min(named, key=lambda name: name == "numpy", default=None)  # it allocates for others


def origins(explanation: Explanation) -> list[tuple[str, ...]]:
    """The stacks that make what leaks, the most telling first, each from its innermost call."""
    sites = [*_main_sites(explanation).values(), *explanation.sites]
    stacks = ((site.what, *site.stack) for site in sites if site.kind in (*TELLING[1:], "thread"))
    return [frames for frames in dict.fromkeys(stacks) if frames != ("in all",)]


def _main_sites(explanation: Explanation) -> dict[SiteKind, Site]:
    """The largest of each kind. One with a small share of a leak of host memory is a bystander."""
    largest = {site.kind: site for site in reversed(explanation.sites)}
    sites = [largest[kind] for kind in TELLING if kind in largest]
    on_host = row_of(explanation.outcome.findings[0].meter).resource == HOST_MEMORY
    return {s.kind: s for s in sites if not on_host or 2 * s.size >= max(t.size for t in sites)}


def _cause(explanation: Explanation) -> tuple[str, ...] | None:
    """None where it has no site that another scenario could share."""
    file, sites = Path(explanation.outcome.file).name, _main_sites(explanation)
    if (site := next(iter(sites.values()), None)) is None:
        return None
    if site.kind == "holder":
        if site.holder and not re.match(r"step\b|<", site.holder):  # else it is the scenario's own
            return (site.holder,)
        return _frames(sites["line"], file) if "line" in sites else None
    if site.kind in ("cuda", "opencl") and "native" in sites:  # which shows who made the call
        return (site.what, *_frames(sites["native"], file))
    return _frames(site, file)


def _frames(site: Site, file: str) -> tuple[str, ...]:
    """Its innermost frames. The scenario's own line counts only where nothing else tells."""
    frames = [site.what, *site.stack]
    python = [frame for frame in frames if PYTHON_LINE.search(frame)][:1]
    native = [frame for frame in frames if not PYTHON_LINE.search(frame)][:NATIVE_FRAMES]
    own = any(_line_in(file, frame) for frame in python)
    located = len(native) > 1 or any(" at " in frame for frame in native)
    return (*native, *([] if own and located else python))


def _line_in(file: str, frame: str) -> int | None:
    found = re.search(rf"(?:^|[ /]){re.escape(file)}:(\d+)$", frame)
    return int(found[1]) if found else None


def _modules(site: Site, file: Path) -> Iterator[str]:
    """The top-level modules in its paths and types, from the innermost frame to the scenario's."""
    for text in (site.what, *site.stack):
        if line := _line_in(file.name, text):
            yield from _called_on(line, parse(file))
            return
        if site.kind == "holder" or PYTHON_LINE.search(text):
            yield from re.findall(r"(?:^|[ <])(\w+)[./]", text)


def _called_on(line: int, tree: ast.Module) -> Iterator[str]:
    """The module that a line calls, if it is only one. A native function has no frame in Python."""
    imports, called = {}, set()
    for node in ast.walk(tree):
        if isinstance(node, ast.Import | ast.ImportFrom):
            for alias in node.names:
                module = (getattr(node, "module", None) or alias.name).partition(".")[0]
                imports[alias.asname or alias.name.partition(".")[0]] = module
        elif isinstance(node, ast.Call) and node.lineno == line:
            called.add(ast.unparse(node.func).partition(".")[0])
    if len(modules := {imports[name] for name in called & imports.keys()}) == 1:
        yield from modules

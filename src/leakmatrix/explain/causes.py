"""Which leaks of one file have the same cause."""

import re
from collections.abc import Iterable
from pathlib import Path

from leakmatrix.explain.explanation import Explanation
from leakmatrix.model.sites import Site, SiteKind

NATIVE_FRAMES = 3  # the innermost is often an allocator that many callers share
PYTHON_LINE = re.compile(r"\.py:\d+$")
# The order in which they tell a cause: what holds an object says more than where it was made.
TELLING: tuple[SiteKind, ...] = ("holder", "pool", "cuda", "opencl", "native", "line")


def group(explanations: Iterable[Explanation]) -> list[list[Explanation]]:
    """Those that share their main site, in the order of the file."""
    groups: dict[object, list[Explanation]] = {}
    for each in explanations:
        site = None if each.deferred else _main_site(each)
        groups.setdefault(site or each.outcome.scenario, []).append(each)
    return list(groups.values())


def _main_site(explanation: Explanation) -> tuple[str, ...] | None:
    """None where it has no site that another scenario could share."""
    file = Path(explanation.outcome.file).name
    largest = {site.kind: site for site in reversed(explanation.sites)}
    kind = next((kind for kind in TELLING if kind in largest), None)
    if kind is None:
        return None
    site = largest[kind]
    if kind == "holder":
        # A path from the step is the scenario's own, and native code is no one place.
        if re.match(r"(?!step\b)[\w.]+[.\[]", site.what):
            return (site.what.rpartition(", a ")[0],)
        return _frames(largest["line"], file) if "line" in largest else None
    if kind in ("cuda", "opencl") and "native" in largest:  # which shows who made the call
        return (site.what, *_frames(largest["native"], file))
    return _frames(site, file)


def _frames(site: Site, file: str) -> tuple[str, ...]:
    """Its innermost frames. The scenario's own line counts only where nothing else tells."""
    frames = [site.what, *site.stack]
    python = [frame for frame in frames if PYTHON_LINE.search(frame)][:1]
    native = [frame for frame in frames if not PYTHON_LINE.search(frame)][:NATIVE_FRAMES]
    own = any(re.search(rf"(^|[ /]){re.escape(file)}:", frame) for frame in python)
    located = len(native) > 1 or any(" at " in frame for frame in native)
    return (*native, *([] if own and located else python))

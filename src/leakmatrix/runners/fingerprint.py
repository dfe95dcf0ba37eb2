"""A digest that changes when an environment of this machine does."""

import json
import os
import re
from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import Path

from leakmatrix.environments.store import private_digest
from leakmatrix.programs import call

# Its path, and the folders of its editable installs, which a finder may serve instead.
_ASK = """\
import importlib.metadata as m, json, sys, urllib.parse as u
origins = [json.loads(d.read_text("direct_url.json") or "{}") for d in m.distributions()]
editable = [u.unquote(o["url"][7:]) for o in origins if o.get("dir_info", {}).get("editable")]
print(json.dumps([sys.prefix, sys.executable, *sys.path[1:], *editable]))
"""
_SYSTEM = ("/etc/ld.so.cache", "/var/lib/dpkg/status", "/var/lib/rpm")
_FOR_BUILDS = re.compile(r"CC|CXX|FC|CPATH|.*FLAGS|(CMAKE|SKBUILD|CUDA|CGO|TORCH|USE|BUILD)_.*")


def of(python: Path, trees: Collection[Path]) -> str:
    """By the size and date of each file. The working `trees` are not a part of it."""
    path = ":".join(map(os.path.abspath, filter(None, os.environ.get("PYTHONPATH", "").split(":"))))
    failure = f"--python {python} does not run"
    answer = call([python, "-B", "-c", _ASK], failure, variables={"PYTHONPATH": path})
    prefix, *paths = (Path(each).resolve() for each in json.loads(answer.splitlines()[-1]))
    skipped = [tree.resolve() for tree in trees]
    own = [path for path in paths if not any(_is_source(path, tree, prefix) for tree in skipped)]
    libraries = filter(None, os.environ.get("LD_LIBRARY_PATH", "").split(":"))
    flat = (file for each in (f"{prefix}/lib", *libraries) for file in Path(each).glob("*.so*"))
    files = {*_SYSTEM, *map(str, flat), *(file for path in own for file in _files(path, skipped))}
    variables = {name: text for name, text in os.environ.items() if _FOR_BUILDS.fullmatch(name)}
    return private_digest([_state(file) for file in sorted(files)], variables)


def _is_source(path: Path, tree: Path, prefix: Path) -> bool:
    """The environment itself may lie in the tree, as `.venv` does."""
    return path.is_relative_to(tree) and not (tree in prefix.parents and prefix in path.parents)


def _files(top: Path, skipped: Collection[Path]) -> Iterator[str]:
    yield from [str(top)] * top.is_file()
    for folder, inner, names in os.walk(top):
        inner[:] = [
            name
            for name in inner
            if name not in ("__pycache__", ".git") and Path(folder, name) not in skipped
        ]
        yield from (os.path.join(folder, name) for name in names)


def _state(file: str) -> str:
    with suppress(OSError):
        status = os.stat(file)
        return f"{file!a} {status.st_size} {status.st_mtime_ns}"
    return ""

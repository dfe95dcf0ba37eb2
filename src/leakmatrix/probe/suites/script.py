"""A plain script or a notebook: one entry, which is watched."""

from __future__ import annotations

import ast
import contextlib
import fnmatch
import os
import re
import shutil
import sys
from dataclasses import replace
from itertools import islice

from leakmatrix.model.records import Outcome
from leakmatrix.probe.sources.recognition import parsed
from leakmatrix.probe.suites.base import Entry, PythonSuite

LARGEST_COPY = 64 << 20  # bytes, of a file or a folder beside the script
MOST_LENT = 20_000  # entries of a folder; a larger one is linked as a whole
LENT = "/././"  # starts the target of a link that native/journal.c replaces when it is written anew
SHORTEST = 10  # seconds, for a file with no loop to be clean
AS_PROGRAM = "the file has no step() and no @scenario, so it was watched as a program"
HELPER = "the file holds no scenario, and a name that starts with _ is a helper's: rename it"


class Script(PythonSuite):
    def entries(self) -> list[Entry]:
        name = os.path.splitext(os.path.basename(self.path))[0]
        if name.startswith("_"):
            return [{"scenario": name, "error": HELPER, "log": ""}]
        return [{"scenario": name, "program": True}]

    def command(self, entry: int | str) -> list[str]:
        return [sys.executable, *self._arguments()]

    def worker(self, entry: int | str) -> tuple[str, list[str]]:
        loop = self.job.inspection and self.job.inspection.loop
        return "suites.rounds", [loop or "", os.path.dirname(self.path), *self._arguments()]

    def reviewed(self, outcome: Outcome) -> Outcome:
        """The file may be a scenario whose step is misspelt, and of which only the set-up ran."""
        if outcome.loop or outcome.verdict not in ("clean", "inconclusive"):
            return outcome
        if outcome.verdict == "clean" and outcome.seconds < SHORTEST and not outcome.quick:
            reason = f"no main loop was found, and it ended in less than {SHORTEST} s"
            outcome = replace(outcome, verdict="inconclusive", reason=reason, reach={})
        return replace(outcome, notes=(*outcome.notes, AS_PROGRAM))

    def _arguments(self) -> list[str]:
        script = self.job.notebooks.get(self.path)
        return [script, os.path.dirname(self.path)] if script else [self.path]

    def prepare(self, folder: str) -> None:
        lend_files(self._arguments()[0], os.path.dirname(self.path), folder)


def lend_files(script: str, home: str, folder: str) -> None:
    """A script expects to run beside the files that it names. It gets copies of the small ones."""
    with contextlib.suppress(OSError):
        names = os.listdir(home)
        for name in {n for each in _names_in(parsed(script)) for n in fnmatch.filter(names, each)}:
            _lend(os.path.join(home, name), os.path.join(folder, name))


def _names_in(tree: ast.Module) -> set[str]:
    """The first part of each path that its texts may be, as a pattern: `shard{n}.npy` is one."""
    texts = {
        "".join(str(part.value) if isinstance(part, ast.Constant) else "*" for part in parts)
        for node in ast.walk(tree)
        for parts in [node.values if isinstance(node, ast.JoinedStr) else [node]]
    }
    paths = (os.path.normpath(text).replace("[", "[[]") for text in texts)
    return {name for path in paths if re.search(r"\w", name := path.partition("/")[0])}


def _lend(source: str, target: str) -> None:
    walk = os.walk(source, followlinks=True)  # as the copy would
    below = (os.path.join(top, name) for top, folders, files in walk for name in folders + files)
    paths = [source, *islice(below, MOST_LENT)]
    with contextlib.suppress(OSError):
        size = sum(4096 + os.path.getsize(path) for path in paths if os.path.exists(path))
        is_few = len(paths) <= MOST_LENT
        give = shutil.copy if is_few and size <= LARGEST_COPY else _link
        if is_few and os.path.isdir(source):
            shutil.copytree(source, target, copy_function=give)
        else:
            give(source, target)


def _link(source: str, target: str) -> None:
    os.symlink(LENT + os.path.abspath(source), target)

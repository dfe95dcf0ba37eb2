"""What GoogleTest, CTest and Go share: a build, programs that list their tests, and a folder."""

from __future__ import annotations

import os
import re
import shlex
import shutil
import struct
import subprocess
import tempfile
import time
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

from leakmatrix.model.protocol import Built
from leakmatrix.probe.process.outlet import keep_alive
from leakmatrix.probe.process.subject import LOG_BYTES, fate_of
from leakmatrix.probe.suites.base import Entry, Suite

REPEATS = 2_000_000_000  # never reached; GoogleTest would set everything up anew for "for ever"
LARGE = 4 << 20  # bytes; a larger file is linked, not copied
PT_INTERP = 3
_ERROR = re.compile(r"(?m)^CMake Error.*\n.*|^.*(\berror: |undefined reference|\.go:\d+:\d+: ).*")


class Unlisted(Exception):
    """Why some tests cannot be listed."""

    def __init__(self, reason: str, log: str = "") -> None:
        super().__init__(reason)
        self.log = log

    def entry(self, name: str) -> Entry:
        return {"scenario": name, "error": str(self), "log": self.log[-LOG_BYTES:]}


class Call(NamedTuple):
    """A program, and how it is to be started."""

    arguments: Sequence[str]
    folder: str
    variables: Mapping[str, str] = {}

    def plus(self, *arguments: str, **variables: str) -> Call:
        return Call([*self.arguments, *arguments], self.folder, {**self.variables, **variables})

    @property
    def command(self) -> list[str]:
        steps = [["cd", self.folder], *(["export", f"{k}={v}"] for k, v in self.variables.items())]
        return ["/bin/sh", "-c", " && ".join(map(shlex.join, [*steps, ["exec", *self.arguments]]))]

    def output(self, seconds: float) -> str:
        """What it prints, when it is not measured. Raises Unlisted if it fails."""
        with tempfile.TemporaryFile() as log:
            process = subprocess.Popen(
                self.command, stdin=subprocess.DEVNULL, stdout=log, stderr=log
            )
            deadline = time.monotonic() + seconds
            while (code := process.poll()) is None and time.monotonic() < deadline:
                time.sleep(0.005)
                keep_alive()
            process.kill()
            process.wait()
            log.seek(0)
            text = log.read().decode(errors="replace")
        if code == 0:
            return text
        fate = f"timed out after {seconds:g} s" if code is None else fate_of(code)
        last = "".join(f": {brief(line)}" for line in text.strip().splitlines()[-1:])
        raise Unlisted(f"{os.path.basename(self.arguments[0])} {fate}{last}", text)


def brief(text: str) -> str:
    return " ".join(text.split())[:300]


def not_built(log: str) -> str:
    """The reason for a build that failed, from its first error or else its last line."""
    if lacking := re.search(r"(?m)([\w+.-]+): (?:command )?not found$", log):
        return (
            f"it does not build, since the cell has no {lacking[1]}: add its package under `apt` "
            "or `conda-with`, or use this machine's with --runner local"
        )
    first = _ERROR.search(log)
    return "it does not build: " + brief(first[0] if first else log.strip().rpartition("\n")[2])


def is_static(binary: str) -> bool:
    """Such a program loads no library of ours."""
    with open(binary, "rb") as file:
        start = file.read(4096)
    if not start.startswith(b"\x7fELF\2\1"):  # 64 bits, little-endian
        return False
    table, size, count = struct.unpack_from("<32xQ14xHH", start)
    return PT_INTERP not in start[table : table + size * count : size]


class NativeSuite(Suite):
    """Its entries hold their `command`."""

    @staticmethod
    def after_build(path: str) -> str:
        """Shell commands that finish the user's build. `path` is relative to where that ran."""
        return ""

    def tests(self) -> Iterable[Entry]:
        """Raises Unlisted."""
        raise NotImplementedError

    @property
    def built(self) -> Built:
        return self.job.suites[self.path]

    def entries(self) -> list[Entry]:
        return self._entries

    @cached_property
    def _entries(self) -> list[Entry]:
        built = self.built
        try:
            if built.failure:
                raise Unlisted(built.failure, built.log)
            if not (found := list(self.tests())):
                raise Unlisted("it has no tests, or its filter matches none")
        except Unlisted as failure:
            return [failure.entry(built.name)]
        return [{**e, "scenario": built.prefix + e["scenario"], "test": True} for e in found]

    def command(self, entry: int | str) -> list[str]:
        return list(self.entry(entry)["command"])

    def entry(self, key: int | str) -> Entry:
        if isinstance(key, int):
            return self._entries[key]
        return next((each for each in self._entries if each["scenario"] == key), {})

    def writable(self, text: str) -> str:
        """The text, with its paths in this probe's own copy of the built project.

        Tests write beside themselves, but the build is shared, and read-only in a container.
        """
        return text.replace(self.built.tree, self._copy) if self.built.tree else text

    @cached_property
    def _copy(self) -> str:
        assert self.built.tree
        to = os.path.join(self.scratch, os.path.basename(self.built.tree))
        unread = shutil.ignore_patterns(".git", "CMakeFiles")
        return str(shutil.copytree(self.built.tree, to, True, unread, _copy_or_link))


def _copy_or_link(source: str, target: str) -> None:
    keep_alive()
    if os.access(source, os.X_OK) or os.path.getsize(source) > LARGE:  # /tmp may be `noexec`
        os.symlink(source, target)
    else:
        shutil.copyfile(source, target)

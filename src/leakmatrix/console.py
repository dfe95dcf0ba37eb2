"""Messages and progress, on stderr. Whatever is passed in stays text."""

import itertools
import os
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Self

import rich.progress
from rich.console import Console

LOG_LINES = 60
_CONTROL = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]|[\x00-\x08\x0b-\x1f\x7f-\x9f]")
_console = Console(stderr=True, markup=False, emoji=False, highlight=False, soft_wrap=True)


def say(message: str, style: str | None = None) -> None:
    _console.print(_inert(message), style=style)


def warn(message: str) -> None:
    say(f"warning: {message}", "yellow")


def show_log(title: str, log: str) -> None:
    """Print the end of a log under a title."""
    lines = log.rstrip().splitlines()[-LOG_LINES:]
    say("\n".join([title, *(f"  | {line}" for line in lines)]))


def _inert(text: str) -> str:
    """Text that can command neither a terminal nor a CI runner that reads the log."""
    text = _CONTROL.sub("", text)
    if os.environ.get("GITHUB_ACTIONS"):
        text = re.sub(r"(?m)^(\s*:):", r"\1 :", text).replace("##[", "## [")
    return text


class Progress:
    """Work on `total` named things: live lines on a terminal, a line for each change in a log."""

    def __init__(self, total: int) -> None:
        self._total = total
        self._done = itertools.count(1)
        self._live = rich.progress.Progress(
            rich.progress.SpinnerColumn("line"),
            rich.progress.TimeElapsedColumn(),
            rich.progress.TextColumn("{task.description}", markup=False),
            console=_console,
            transient=True,
            redirect_stdout=False,
            refresh_per_second=4,
            disable=not (sys.stderr.isatty() and _console.is_interactive),
        )

    def __enter__(self) -> Self:
        self._live.start()
        return self

    def __exit__(self, *_: object) -> None:
        if not self._live.disable:
            self._live.stop()

    @contextmanager
    def task(self, name: str) -> Iterator[Callable[[str], None]]:
        """Give a function that says what `name` is doing."""
        row = self._live.add_task(_inert(name))

        def status(text: str) -> None:
            self._live.update(row, description=_inert(f"{name}: {text}"))
            if self._live.disable:
                say(f"  {name}: {text}", "dim")

        try:
            yield status
        finally:
            self._live.remove_task(row)

    def done(self, name: str, summary: str) -> None:
        say(f"[{next(self._done)}/{self._total}] {name}: {summary}")

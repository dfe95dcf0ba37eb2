"""Messages and progress on stderr, and answers on stdout. Whatever is passed in stays text."""

import itertools
import json
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import TYPE_CHECKING, Self

import msgspec

from leakmatrix.text import one_line, printable

if TYPE_CHECKING:
    from rich.console import Console

LOG_LINES = 20
QUIET_SECONDS = 120  # after so long with no line, a log is told that the work goes on

verbose = False  # set by `--verbose`


@cache
def _console() -> "Console":
    from rich.console import Console  # slow to import, and `check` seldom needs it

    return Console(stderr=True, markup=False, emoji=False, highlight=False, soft_wrap=True)


def answer(text: str) -> None:
    print(printable(text), flush=True)


def answer_json(value: object) -> None:
    """In ASCII, and spelled so that the guard on stdout finds nothing to change."""
    builtins = msgspec.json.decode(msgspec.json.encode(value))  # which turns NaN into null
    print(json.dumps(builtins, separators=(",", ":")).replace("##", r"#\u0023"), flush=True)


def say(message: str, style: str | None = None) -> None:
    _console().print(printable(message), style=style)


def warn(message: str) -> None:
    say(f"warning: {message}", "yellow")


def show_log(title: str, log: str) -> None:
    """Print the end of a log under a title."""
    lines = log.rstrip().splitlines()[0 if verbose else -LOG_LINES :]
    say("\n".join([title, *(f"  | {line}" for line in lines)]))


class Progress:
    """Work on `total` named things: live lines on a terminal, and a line as each one ends."""

    def __init__(self, total: int) -> None:
        import rich.progress

        self._total = total
        self._done = itertools.count(1)
        self._last_line = time.monotonic()
        self._live = rich.progress.Progress(
            rich.progress.SpinnerColumn("line"),
            rich.progress.TimeElapsedColumn(),
            rich.progress.TextColumn("{task.description}", markup=False),
            console=_console(),
            transient=True,
            redirect_stdout=False,
            refresh_per_second=4,
            disable=not (sys.stderr.isatty() and _console().is_interactive),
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
        row = self._live.add_task(printable(name))

        def status(text: str) -> None:
            self._live.update(row, description=printable(f"{name}: {text}"))
            overdue = time.monotonic() > self._last_line + QUIET_SECONDS
            if verbose or (self._live.disable and overdue):
                self._say(f"  {name}: {text}", "dim")

        try:
            yield status
        finally:
            self._live.remove_task(row)

    def done(self, name: str, summary: str) -> None:
        line = f"[{next(self._done)}/{self._total}] {name}: {summary}"
        self._say(line if verbose else one_line(line, 200))

    def _say(self, line: str, style: str | None = None) -> None:
        self._last_line = time.monotonic()
        say(line, style)

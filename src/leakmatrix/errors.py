"""Exit codes, and the errors that `main` turns into a message and one of them."""

from enum import IntEnum

from leakmatrix.secret import mask


class ExitCode(IntEnum):
    OK = 0
    LEAK = 1
    USAGE = 2
    UNDECIDED = 3


class LeakmatrixError(Exception):
    """A failure whose message tells the user what happened and what to do."""

    exit_code = ExitCode.UNDECIDED

    def __init__(self, message: object = "") -> None:
        super().__init__(mask(str(message)))  # it may quote another program


class UsageError(LeakmatrixError):
    """Bad arguments, or a bad file of the user's."""

    exit_code = ExitCode.USAGE


class Unavailable(LeakmatrixError):
    """This machine cannot serve a cell, which is then `not-run`."""


class BuildError(LeakmatrixError):
    """An environment could not be built; its cell is then an `error` that shows the log."""

    def __init__(self, message: str, log: str = "") -> None:
        super().__init__(message)
        self.log = mask(log)

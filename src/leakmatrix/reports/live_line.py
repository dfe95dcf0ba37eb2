"""A line of status on the terminal's last row, while a program's output scrolls above it."""

import contextlib
import os
import signal

from leakmatrix.text import one_line

SAVE, RESTORE = "\x1b7", "\x1b8"  # the cursor
MAKE_ROOM = "\x1bD\x1b[A"  # down and up again, which scrolls if the cursor is on the last row
TERMINAL = 2


class LiveLine:
    def __init__(self) -> None:
        self._rows = 0  # of the terminal, while its last one is ours
        self.is_on = os.isatty(TERMINAL) and os.environ.get("TERM", "dumb") != "dumb"
        if self.is_on and signal.getsignal(signal.SIGTSTP) == signal.SIG_DFL:
            signal.signal(signal.SIGTSTP, self._suspend)

    def show(self, text: str) -> None:
        with contextlib.suppress(OSError):
            columns, rows = os.get_terminal_size(TERMINAL)
            if self.is_on and rows > 3 and os.tcgetpgrp(TERMINAL) == os.getpgrp():
                start = (
                    "" if rows == self._rows else f"{MAKE_ROOM}{SAVE}\x1b[1;{rows - 1}r{RESTORE}"
                )
                line = f"\x1b[{rows};1H\x1b[0;7m{one_line(text, columns - 1)}\x1b[0m\x1b[K"
                self._rows = rows
                os.write(TERMINAL, f"{start}{SAVE}{line}{RESTORE}".encode())

    def clear(self) -> None:
        if self._rows:
            with contextlib.suppress(OSError):
                os.write(TERMINAL, f"{SAVE}\x1b[r\x1b[{self._rows};1H\x1b[2K{RESTORE}".encode())
            self._rows = 0

    def _suspend(self, *_: object) -> None:
        """Ctrl-Z hands the shell a whole terminal."""
        self.clear()
        signal.signal(signal.SIGTSTP, signal.SIG_DFL)
        os.kill(os.getpid(), signal.SIGTSTP)
        signal.signal(signal.SIGTSTP, self._suspend)

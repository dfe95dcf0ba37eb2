"""The command line. Only the chosen command is imported, which keeps `check` quick to start."""

import argparse
import importlib
import os
import signal
import sys
import traceback
from collections.abc import Sequence
from contextlib import nullcontext
from typing import NoReturn

from leakmatrix import __version__, console
from leakmatrix.errors import ExitCode, LeakmatrixError
from leakmatrix.secret import mask
from leakmatrix.stopping import stoppable
from leakmatrix.streams import guarded_output
from leakmatrix.text import printable

COMMANDS = {
    "watch": "run any command unchanged, and say whether its memory grows and who holds it",
    "run": "build every cell, run its scenarios and merge the results",
    "compare": "judge the working tree against a git ref, and fail only for what got worse",
    "plan": "list the cells, and why any cannot run here",
    "check": "judge one scenario file or test in an existing environment",
    "report": "merge result folders and JUnit files into one table",
    "init": "write a matrix for the library in this folder, or a small working project",
    "build": "build the cells without running them",
    "lock": "pin every package of every cell, and the base image",
    "clean": "remove leakmatrix's own images, containers and caches",
    "doctor": "check the engine, the GPU, the ICDs and the meters",
    "bisect": "find the version or commit at which a leak began, ended or changed",
    "explain": "say what grows and where it was made, and write a bug report",
}


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        super().error(mask(message))  # it repeats the arguments, and one may be a URL


def parse(argv: Sequence[str]) -> argparse.Namespace:
    parser = _Parser(
        prog="leakmatrix",
        description="Find on which driver, OpenCL ICD and library version a memory leak shows.",
        epilog="exit codes: 0 nothing new, 1 a new leak, 2 bad usage, 3 could not tell",
    )
    parser.add_argument("--version", action="version", version=f"leakmatrix {__version__}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for name, summary in COMMANDS.items():
        command = commands.add_parser(name, help=summary, description=summary, allow_abbrev=False)
        if name in argv[:1]:
            module = importlib.import_module(f"leakmatrix.commands.{name}")
            module.add_arguments(command)
            command.add_argument(
                "-v", "--verbose", action="store_true", help="print every step and every detail"
            )
            command.set_defaults(
                handler=module.run, handles_signals=hasattr(module, "HANDLES_SIGNALS")
            )
    return parser.parse_args(argv)


def main(argv: Sequence[str] | None = None) -> int:
    with guarded_output():
        return _run(parse(sys.argv[1:] if argv is None else argv))


def _run(args: argparse.Namespace) -> int:
    console.verbose = args.verbose
    try:
        with nullcontext() if args.handles_signals else stoppable():
            return int(args.handler(args))
    except KeyboardInterrupt:
        print("leakmatrix: stopped", file=sys.stderr)
        return 128 + signal.SIGINT
    except Exception as error:  # Python's own exit code for a crash is 1, which would claim a leak
        is_brief = isinstance(error, LeakmatrixError | OSError)
        if not is_brief or os.environ.get("LEAKMATRIX_TRACEBACK"):
            print(mask(traceback.format_exc()), end="", file=sys.stderr)
        else:
            print(printable(mask(f"leakmatrix: {error}")), file=sys.stderr)
        return error.exit_code if isinstance(error, LeakmatrixError) else ExitCode.UNDECIDED

"""`leakmatrix init`: write a matrix and its workflows, and never overwrite a file."""

import argparse
import os
import re
import shlex
from pathlib import Path

from leakmatrix.console import say, warn
from leakmatrix.errors import BuildError, ExitCode, UsageError
from leakmatrix.git import Repository
from leakmatrix.matrix.loader import load
from leakmatrix.starter import files
from leakmatrix.starter.library import Seen
from leakmatrix.starter.origin import Origin
from leakmatrix.stored import write_whole
from leakmatrix.text import listed

MATRIX = "matrix.yaml"
SCENARIO = "scenarios/escape.py"
FIRST_SCENARIO = "scenarios/first.py"  # for a library with no tests
WORKFLOW = ".github/workflows/leakmatrix.yml"
GATE = ".github/workflows/leakmatrix-gate.yml"
SHARED = ("noxfile.py", ".gitignore")  # a project may well have these already


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "folder", nargs="?", type=Path, default=Path(), metavar="DIR", help="default: this folder"
    )
    parser.add_argument(
        "--workflow",
        action="store_true",
        help="also write the workflow that runs the whole matrix each night; beside an existing "
        "matrix.yaml, write only workflows",
    )


def run(args: argparse.Namespace) -> ExitCode:
    folder: Path = args.folder
    library, origin = Seen.in_folder(folder), Origin.of_this_copy()
    has_matrix = args.workflow and (folder / MATRIX).exists()
    texts = {} if has_matrix else _for_library(library, origin) if library else _starter(origin)
    if library and not (has_matrix and (folder / GATE).exists()):
        machines = {"gpu" if api == "CUDA" else "cpu" for api in library.apis} or {"cpu"}
        if has_matrix:
            machines = {"gpu" if cell.vendor else "cpu" for cell in load(folder / MATRIX).cells}
        texts[GATE] = files.gate(origin, cpu="cpu" in machines, gpu="gpu" in machines)
    if args.workflow and not (GATE in texts and has_matrix and (folder / WORKFLOW).exists()):
        texts[WORKFLOW] = files.workflow(origin.requirement, pull_requests=not library)
    if _uses_lfs(folder):
        texts |= {name: files.with_lfs(texts[name]) for name in (GATE, WORKFLOW) if name in texts}
    for name in texts:
        _check_free(folder, name)

    if library and not has_matrix:
        say(_described(library))
    for name, text in texts.items():
        path = folder / name
        if os.path.lexists(path):
            say(f"kept  {path}; add to it:\n" + re.sub("(?m)^", "        ", text.strip()))
        else:
            write_whole(path, text.encode())
            say(f"wrote {path}")
    if WORKFLOW in texts and not origin.requirement:
        warn(f"set LEAKMATRIX_SOURCE in {WORKFLOW} to a git+URL@COMMIT of leakmatrix")
    if GATE in texts and not origin.repository:
        warn(f"replace {origin.action} in {GATE} with leakmatrix's repository and a commit of it")
    if MATRIX in texts:
        go_there = "" if folder.samefile(".") else f"cd {shlex.quote(str(folder))} && "
        first = f"put a loop body into {FIRST_SCENARIO}, then " if FIRST_SCENARIO in texts else ""
        say(f"next: {first}{go_there}leakmatrix {'compare HEAD --tier pr' if library else 'run'}")
    return ExitCode.OK


def _starter(origin: Origin) -> dict[str, str]:
    return {
        MATRIX: files.render("matrix.yaml.j2", origin=origin),
        SCENARIO: files.text(SCENARIO),
        "noxfile.py": files.text("noxfile"),
        ".gitignore": files.text("gitignore"),
    }


def _for_library(library: Seen, origin: Origin) -> dict[str, str]:
    texts = {MATRIX: files.render("library.yaml.j2", library=library, origin=origin)}
    if not (library.tests or library.native):
        texts[FIRST_SCENARIO] = files.render("first.py.j2", library=library)
    return texts | {".gitignore": files.text("gitignore")}


def _uses_lfs(folder: Path) -> bool:
    try:
        return bool(Repository(folder).run("ls-files", ":(attr:filter=lfs)"))
    except BuildError:  # it is no repository, or there is no git
        return False


def _described(library: Seen) -> str:
    apis = listed(list(library.apis)) or "neither OpenCL nor CUDA"
    tests = f"tests in {listed(list(library.tests))}" if library.tests else "no tests"
    if library.native:
        tests = "Go tests" if library.native.kind == "go" else "CTest's tests"
    needs = f". Its tests need {listed(list(library.requirements))}" * bool(library.requirements)
    return f"found {library.name}, with {tests}; it uses {apis}{needs}"


def _check_free(folder: Path, name: str) -> None:
    path = folder / name
    if name not in SHARED and os.path.lexists(path):
        raise UsageError(f"{path} already exists, and init overwrites nothing")
    for parent in path.parents:
        if os.path.lexists(parent) and not parent.is_dir():
            raise UsageError(f"{parent} is not a folder")

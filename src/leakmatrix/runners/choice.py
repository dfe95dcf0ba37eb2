"""Which runner to use, and the options that say so."""

from __future__ import annotations

import argparse
import os
from typing import TYPE_CHECKING

from leakmatrix import console
from leakmatrix.errors import Unavailable, UsageError
from leakmatrix.matrix.cells import LocalPath
from leakmatrix.matrix.loader import Matrix

if TYPE_CHECKING:
    from leakmatrix.runners.base import Runner


def add_runner_arguments(
    parser: argparse.ArgumentParser, *, existing: bool = True, overlays: bool = False
) -> None:
    parser.add_argument(
        "--runner",
        choices=("auto", "docker", "local"),
        default="auto",
        help="containers (Docker or Podman) or local folders; auto takes containers where an "
        "engine answers",
    )
    if existing:
        use = "build only the sources, on top of" if overlays else "build nothing, and use"
        parser.add_argument("--python", metavar="EXE", help=f"{use} this interpreter's environment")
        parser.add_argument(
            "--image",
            metavar="TAG",
            help=f"{use} this image; --python then names its interpreter",
        )


def add_locked_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--locked",
        action="store_true",
        help="take `latest` and git branches as the lock has them, and look for nothing newer",
    )


def choose_runner(
    kind: str,
    matrix: Matrix | None = None,
    *,
    python: str | None = None,
    image: str | None = None,
    locked: bool = False,
    overlays: bool = False,
) -> Runner:
    """Make the runner that `kind` names, and say which it is. The caller closes it.

    With `overlays`, the sources that a cell installs are built on top of `python` or `image`.
    """
    runner = _make(kind, matrix, python, image, locked, overlays)
    console.say(f"runner: {runner.name}; cells run {runner.place}")
    return runner


def _make(
    kind: str,
    matrix: Matrix | None,
    python: str | None,
    image: str | None,
    locked: bool,
    overlays: bool,
) -> Runner:
    # The engine's client takes longer to import than a quick verdict does to run.
    from leakmatrix.environments.builders import FolderBuilder, ImageBuilder
    from leakmatrix.environments.engine import connect
    from leakmatrix.runners.container import ROOT, ContainerRunner
    from leakmatrix.runners.existing import ExistingImage, ExistingPython
    from leakmatrix.runners.local import LocalRunner

    if image:
        if kind == "local":
            raise UsageError("--image needs containers: leave out --runner local")
        client = connect()
        ready = ExistingImage(client, image, python or "python3", ROOT, overlays)
        return ContainerRunner(client, ready)
    if python:
        if kind == "docker":
            raise UsageError("--python with --runner docker needs --image, the image that has it")
        sources = (p.source for cell in (matrix.cells if matrix else ()) for p in cell.packages)
        trees = {source.path for source in sources if isinstance(source, LocalPath)}
        return LocalRunner(ExistingPython(python, trees if overlays else None))
    if kind != "local":
        try:
            # A connection each: a build may be silent for long, and a dead engine is silent too.
            return ContainerRunner(connect(), ImageBuilder(connect(), matrix, hold=locked))
        except Unavailable as error:
            if kind == "docker":
                raise Unavailable(f"{error}. Start one, or pass --runner local") from error
            if setting := _engine_setting():  # it may be another machine, with other hardware
                raise Unavailable(
                    f"{error}. {setting} names that engine: start it, or pass --runner local to "
                    "measure this machine"
                ) from error
            console.say(str(error))
    return LocalRunner(FolderBuilder(matrix, hold=locked))


def _engine_setting() -> str | None:
    """What names an engine other than the default one, if anything does."""
    from docker.context.config import get_current_context_name

    if os.environ.get("DOCKER_HOST"):
        return "DOCKER_HOST"
    context = os.environ.get("DOCKER_CONTEXT") or get_current_context_name()
    return f"The Docker context {context}" if context not in ("", "default") else None

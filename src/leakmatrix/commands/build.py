"""`leakmatrix build`: build the cells without running them, and pack or push them."""

import argparse
from contextlib import closing
from functools import partial
from pathlib import Path

from leakmatrix import console
from leakmatrix.commands._building import each_cell
from leakmatrix.commands._options import add_matrix_arguments, select
from leakmatrix.environments import dockerfile, engine, licences, registry
from leakmatrix.environments.builders import Builder, FolderBuilder, ImageBuilder, as_build_errors
from leakmatrix.environments.bundle import Bundle
from leakmatrix.environments.environment import Environment
from leakmatrix.errors import ExitCode, UsageError
from leakmatrix.matrix.cells import Cell
from leakmatrix.runners.choice import add_locked_argument, add_runner_arguments, choose_runner


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_matrix_arguments(parser)
    add_runner_arguments(parser, existing=False)
    add_locked_argument(parser)
    parser.add_argument(
        "--export",
        type=Path,
        metavar="DIR",
        help="also pack the cells into DIR, for `LEAKMATRIX_BUNDLE=DIR leakmatrix run` on a host "
        "with no network",
    )
    parser.add_argument(
        "--push",
        action="store_true",
        help=f"also push the images to the repository that {registry.VARIABLE} names, from which "
        "`run` and `build` pull",
    )
    parser.add_argument(
        "--dockerfiles",
        type=Path,
        metavar="DIR",
        help="build no cell, but write each one's Dockerfile and context into DIR/CELL",
    )


def run(args: argparse.Namespace) -> ExitCode:
    matrix, cells = select(args)
    if args.dockerfiles and (args.push or args.export):
        raise UsageError("--dockerfiles builds no cell: leave out --push and --export")
    if args.push and (args.runner == "local" or not registry.repository()):
        raise UsageError(
            f"--push needs containers, and a repository: {registry.VARIABLE}=ghcr.io/me/cells"
        )
    bundle = Bundle(args.export, new=True) if args.export else None
    kind = "docker" if args.push else args.runner
    with closing(choose_runner(kind, matrix, locked=args.locked)) as runner:
        builder = runner.builder
        assert isinstance(builder, FolderBuilder | ImageBuilder)
        if args.dockerfiles:
            done = each_cell(
                partial(_write_dockerfile, builder, args.dockerfiles), cells, "written"
            )
        else:
            built = each_cell(builder.build, cells, "built")
            done = [(cell, environment.location) for cell, environment in built]
            if bundle and built:
                console.say(f"packing into {args.export}")
                _export(builder, built, bundle)
            if args.push and isinstance(builder, ImageBuilder):
                done = _push(builder, done)
    for cell, place in done:
        console.answer(f"{cell.axes.id} {place}")
    return ExitCode.OK if len(done) == len(cells) else ExitCode.UNDECIDED


def _write_dockerfile(builder: FolderBuilder | ImageBuilder, folder: Path, cell: Cell) -> str:
    base, to = builder.base_pin(cell).reference, folder / cell.axes.id
    with as_build_errors():
        return str(dockerfile.write(builder.plan(cell), cell.driver, base, to))


def _push(builder: ImageBuilder, built: list[tuple[Cell, str]]) -> list[tuple[Cell, str]]:
    tags = {cell.axes.id: tag for cell, tag in built}

    def push(cell: Cell) -> str:
        with as_build_errors():
            for name, licence in licences.restricted(builder.plan(cell)).items():
                console.warn(
                    f"{cell.axes.id} holds {name}, which you may not be allowed to republish "
                    f"({licence}): keep the repository private"
                )
            return registry.push(builder.layers, tags[cell.axes.id], str(builder.shared))

    return each_cell(push, [cell for cell, _ in built], "pushed")


def _export(builder: Builder, built: list[tuple[Cell, Environment]], bundle: Bundle) -> None:
    if isinstance(builder, ImageBuilder):
        images = [(builder.plan(cell), cell.driver, environment) for cell, environment in built]
        with engine.failing_as("the engine could not save the images"):
            bundle.add_images(builder.layers, images)
    elif isinstance(builder, FolderBuilder):
        for cell in {builder.recipe(cell): cell for cell, _ in built}.values():
            bundle.add_plan(builder.plan(cell))

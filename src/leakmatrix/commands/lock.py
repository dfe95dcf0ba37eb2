"""`leakmatrix lock`: pin every package of every cell, and the base image."""

import argparse
import functools
from dataclasses import replace

from leakmatrix import console
from leakmatrix.commands._building import each_cell
from leakmatrix.errors import BuildError, ExitCode, LeakmatrixError, Unavailable
from leakmatrix.images import apt, base, engine, lockfile, plan
from leakmatrix.images.layers import Layers
from leakmatrix.images.recipe import Recipe
from leakmatrix.matrix.cells import Cell
from leakmatrix.matrix.loader import Matrix, load


def add_arguments(parser: argparse.ArgumentParser) -> None:
    # No --only: a lock covers its whole matrix.
    parser.add_argument("-f", "--file", default="matrix.yaml", help="the matrix file to lock")


def run(args: argparse.Namespace) -> ExitCode:
    matrix = load(args.file)
    cells = {Recipe.of(cell).key: cell for cell in matrix.cells}

    def resolve(cell: Cell) -> plan.Pins:
        return plan.resolve(Recipe.of(cell), refresh=True).pins

    resolved = each_cell(resolve, list(cells.values()), "locked")
    if len(resolved) < len(cells):
        raise LeakmatrixError("not every cell could be locked, so no lock file was written")
    pins = {key: found for key, (_, found) in zip(cells, resolved, strict=True)}
    try:
        with engine.failing_as("the container engine failed"):
            lock = _with_images(Layers(engine.connect()), matrix, cells, pins)
    except Unavailable as error:
        console.warn(f"the base image and Debian's packages stay unpinned: {error}")
        lock = lockfile.Lock(base=base.BasePin(name=matrix.base_image), pins=pins)
    except BuildError as error:
        raise LeakmatrixError(f"{error}\n{error.log}".rstrip()) from error
    console.say(f"wrote {lockfile.save(lock, matrix)}")
    return ExitCode.OK


def _with_images(
    layers: Layers, matrix: Matrix, cells: dict[str, Cell], pins: dict[str, plan.Pins]
) -> lockfile.Lock:
    found = base.find(layers, base.BasePin(name=matrix.base_image), refresh=True)

    @functools.cache
    def debs(wanted: tuple[str, ...]) -> tuple[str, ...]:
        return apt.resolve(layers, found.image, wanted) if wanted else ()

    complete = {key: replace(pins[key], apt=debs(cell.apt)) for key, cell in cells.items()}
    return lockfile.Lock(base=found.pin, pins=complete)

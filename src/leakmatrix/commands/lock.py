"""`leakmatrix lock`: pin every package of every cell, and the base image."""

import argparse
import functools
from dataclasses import replace

from leakmatrix import console
from leakmatrix.commands._building import each_cell
from leakmatrix.errors import BuildError, ExitCode, LeakmatrixError, Unavailable
from leakmatrix.images import apt, base, engine, lockfile, plan
from leakmatrix.images.forge import ContainerForge
from leakmatrix.images.layers import Layers
from leakmatrix.images.recipe import Recipe
from leakmatrix.matrix.cells import Cell
from leakmatrix.matrix.loader import load


def add_arguments(parser: argparse.ArgumentParser) -> None:
    # No --only: a lock covers its whole matrix.
    parser.add_argument("-f", "--file", default="matrix.yaml", help="the matrix file to lock")


def run(args: argparse.Namespace) -> ExitCode:
    matrix = load(args.file)
    wanted = base.BasePin(name=matrix.base_image)
    layers, found = _find_base(wanted)

    def resolve(cell: Cell) -> plan.Pins:
        recipe = Recipe.of(cell)
        if not (layers and found and recipe.apt):
            return plan.resolve(recipe, refresh=True).pins
        with engine.failing_as("the container engine failed"):
            forge = ContainerForge(layers, found, recipe.apt)
            pins = plan.resolve(recipe, refresh=True, forge=forge).pins
            return replace(pins, apt=debs(layers, found.image, recipe.apt))

    debs = functools.cache(apt.resolve)
    cells = {Recipe.of(cell).key: cell for cell in matrix.cells}
    resolved = each_cell(resolve, list(cells.values()), "locked")
    if len(resolved) < len(cells):
        raise LeakmatrixError("not every cell could be locked, so no lock file was written")
    pins = {Recipe.of(cell).key: pins for cell, pins in resolved}
    lock = lockfile.Lock(base=found.pin if found else wanted, pins=pins)
    console.say(f"wrote {lockfile.save(lock, matrix)}")
    return ExitCode.OK


def _find_base(wanted: base.BasePin) -> tuple[Layers, base.Base] | tuple[None, None]:
    try:
        with engine.failing_as("the container engine failed"):
            layers = Layers(engine.connect())
            return layers, base.find(layers, wanted, refresh=True)
    except Unavailable as error:
        console.warn(f"the base image and Debian's packages stay unpinned: {error}")
        return None, None
    except BuildError as error:
        raise LeakmatrixError(f"{error}\n{error.log}".rstrip()) from error

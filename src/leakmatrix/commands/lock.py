"""`leakmatrix lock`: pin every package of every cell, and the base image."""

import argparse
import functools
from collections.abc import Iterable
from dataclasses import replace

from leakmatrix import console
from leakmatrix.commands._building import each_cell
from leakmatrix.environments import apt, engine, indexes, lockfile, plan
from leakmatrix.environments.base import Base, BasePin, find
from leakmatrix.environments.container_wheels import builder_for
from leakmatrix.environments.layers import Layers
from leakmatrix.environments.recipe import Recipe
from leakmatrix.errors import BuildError, ExitCode, LeakmatrixError, Unavailable
from leakmatrix.matrix.cells import Cell
from leakmatrix.matrix.loader import load


def add_arguments(parser: argparse.ArgumentParser) -> None:
    # No --only: a lock covers its whole matrix.
    parser.add_argument("-f", "--file", default="matrix.yaml", help="the matrix file to lock")


def run(args: argparse.Namespace) -> ExitCode:
    matrix = load(args.file)
    lockfile.check_replaceable(matrix)
    indexes.learn_secrets()
    names = dict.fromkeys(cell.base_image or matrix.base_image for cell in matrix.cells)
    layers, bases = _find_bases(names)

    def resolve(cell: Cell) -> plan.Pins:
        recipe = Recipe.of(cell, matrix)
        if not layers:
            return plan.resolve(recipe, refresh=True).pins
        found = bases[cell.base_image or matrix.base_image]
        with engine.failing_as("the container engine failed"):
            builder = builder_for(recipe, layers, found)
            return replace(
                plan.resolve(recipe, refresh=True, builder=builder).pins,
                apt=debs(layers, found.image, recipe.apt),
                icd_apt=debs(layers, found.image, recipe.icd.apt_specs),
            )

    debs = functools.cache(apt.resolve)
    cells = {Recipe.of(cell).key: cell for cell in matrix.cells}
    resolved = each_cell(resolve, list(cells.values()), "locked")
    if len(resolved) < len(cells):
        raise LeakmatrixError("not every cell could be locked, so no lock file was written")
    lock = lockfile.Lock(
        bases={name: found.pin for name, found in bases.items()},
        pins={Recipe.of(cell).key: pins for cell, pins in resolved},
    )
    console.say(f"wrote {lockfile.save(lock, matrix)}")
    return ExitCode.OK


def _find_bases(names: Iterable[str | None]) -> tuple[Layers | None, dict[str | None, Base]]:
    try:
        with engine.failing_as("the container engine failed"):
            layers = Layers(engine.connect())
            return layers, {name: find(layers, BasePin(name=name), refresh=True) for name in names}
    except Unavailable as error:
        console.warn(f"the base image and Debian's packages stay unpinned: {error}")
        return None, {}
    except BuildError as error:
        raise LeakmatrixError(f"{error}\n{error.log}".rstrip()) from error

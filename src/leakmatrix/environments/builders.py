"""Cell -> environment: all that those who run cells need of this package."""

import threading
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Protocol

import docker

from leakmatrix import console
from leakmatrix.cache import cache_dir
from leakmatrix.environments import base, engine, indexes, lockfile, plan, registry, store
from leakmatrix.environments.base import Base, BasePin
from leakmatrix.environments.bundle import Bundle
from leakmatrix.environments.container_wheels import builder_for
from leakmatrix.environments.environment import Environment
from leakmatrix.environments.folder import build_folder, debian_versions
from leakmatrix.environments.image import build_image
from leakmatrix.environments.layers import Layers
from leakmatrix.environments.plan import BuildPlan
from leakmatrix.environments.recipe import Recipe
from leakmatrix.environments.wheels import WheelBuilder
from leakmatrix.errors import BuildError
from leakmatrix.matrix.cells import Cell
from leakmatrix.matrix.loader import Matrix


class Builder(Protocol):
    def build(self, cell: Cell) -> Environment:
        """Safe to call from several threads. Raises BuildError or Unavailable."""


class _Planner:
    """Takes versions from the bundle in use, else from the matrix's lock, else from the indexes."""

    def __init__(self, matrix: Matrix | None = None, *, hold: bool = False) -> None:
        """With `hold`, the lock also decides what `latest` and the branches are."""
        indexes.learn_secrets()
        store.mark_in_use(cache_dir(""))
        self._matrix, self._hold = matrix, hold
        self._bundle = Bundle.in_use()
        self._lock = (
            lockfile.load(matrix, needed=hold)
            if matrix and matrix.locked and not self._bundle
            else None
        )
        if hold and self._lock:
            console.say("`latest` and branches are held where the lock has them (--locked)")

    def recipe(self, cell: Cell) -> Recipe:
        return Recipe.of(cell, self._matrix)

    def base_pin(self, cell: Cell) -> BasePin:
        name = cell.base_image or (self._matrix.base_image if self._matrix else None)
        return (self._lock and self._lock.bases.get(name)) or BasePin(name=name)

    def _plan(self, recipe: Recipe, builder: WheelBuilder | None = None) -> BuildPlan:
        if self._bundle:
            return self._bundle.plan(recipe)
        locked = self._lock.pins.get(recipe.key) if self._lock else None
        return plan.resolve(recipe, locked, builder=builder, hold=self._hold)


class FolderBuilder(_Planner):
    def plan(self, cell: Cell) -> BuildPlan:
        with as_build_errors():
            return self._plan(self.recipe(cell))

    def build(self, cell: Cell) -> Environment:
        debian_versions(self.recipe(cell))  # before any work is done
        with as_build_errors():
            return build_folder(self.plan(cell))


class ImageBuilder(_Planner):
    def __init__(
        self, client: docker.DockerClient, matrix: Matrix | None = None, *, hold: bool = False
    ) -> None:
        super().__init__(matrix, hold=hold)
        self.layers = Layers(client)
        self.shared = registry.repository()
        self._bases: dict[BasePin, Base] = {}
        self._finding_base = threading.Lock()

    def base(self, cell: Cell) -> Base:
        pin = self.base_pin(cell)
        with self._finding_base:
            if pin not in self._bases:
                self._bases[pin] = base.find(self.layers, pin)
        return self._bases[pin]

    def plan(self, cell: Cell) -> BuildPlan:
        recipe = self.recipe(cell)
        with as_build_errors():
            return self._plan(recipe, builder_for(recipe, self.layers, self.base(cell)))

    def build(self, cell: Cell) -> Environment:
        with as_build_errors():
            if self._bundle:
                return self._bundle.image(self.layers, self.recipe(cell), cell.driver)
            planned = self.plan(cell)
            return build_image(self.layers, self.base(cell), planned, cell.driver, self.shared)


@contextmanager
def as_build_errors() -> Iterator[None]:
    """So that a failure costs one cell."""
    try:
        with engine.failing_as("the container engine failed during the build"):
            yield
    except (OSError, EOFError, zlib.error) as error:  # a full disk, a damaged file
        raise BuildError(f"the build failed: {error}") from error

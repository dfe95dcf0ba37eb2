"""Cell -> environment: the one door to this package for those who run cells."""

import threading
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Protocol

import docker

from leakmatrix.cache import cache_dir
from leakmatrix.errors import BuildError
from leakmatrix.images import base, engine, lockfile, plan, store
from leakmatrix.images.bundle import Bundle
from leakmatrix.images.environment import Environment
from leakmatrix.images.folder import build_folder, require_debian_packages
from leakmatrix.images.forge import ContainerForge
from leakmatrix.images.image import build_image
from leakmatrix.images.layers import Layers
from leakmatrix.images.recipe import Recipe
from leakmatrix.matrix.cells import Cell
from leakmatrix.matrix.loader import Matrix


class Builder(Protocol):
    def build(self, cell: Cell) -> Environment:
        """Safe to call from several threads. Raises BuildError or Unavailable."""


class _Planner:
    """Takes versions from the bundle in use, else from the matrix's lock, else from the indexes."""

    def __init__(self, matrix: Matrix | None) -> None:
        store.mark_in_use(cache_dir(""))
        self._bundle = Bundle.in_use()
        self._lock = (
            lockfile.load(matrix) if matrix and matrix.locked and not self._bundle else None
        )

    def plan(self, recipe: Recipe, forge: ContainerForge | None = None) -> plan.Plan:
        if self._bundle:
            return self._bundle.plan(recipe)
        locked = self._lock.pins.get(recipe.key) if self._lock else None
        return plan.resolve(recipe, locked, forge=forge)


class FolderBuilder(_Planner):
    def build(self, cell: Cell) -> Environment:
        recipe = Recipe.of(cell)
        require_debian_packages(recipe)
        with _costing_one_cell():
            return build_folder(self.plan(recipe))


class ImageBuilder(_Planner):
    def __init__(self, client: docker.DockerClient, matrix: Matrix | None) -> None:
        super().__init__(matrix)
        self.layers = Layers(client)
        unlocked = base.BasePin(name=matrix.base_image if matrix else None)
        self._wanted = self._lock.base if self._lock else unlocked
        self._base: base.Base | None = None
        self._finding_base = threading.Lock()

    def build(self, cell: Cell) -> Environment:
        with _costing_one_cell():
            if self._bundle:
                return self._bundle.image(self.layers, cell)
            with self._finding_base:
                self._base = self._base or base.find(self.layers, self._wanted)
            recipe = Recipe.of(cell)
            forge = ContainerForge(self.layers, self._base, recipe.apt) if recipe.apt else None
            return build_image(self.layers, self._base, self.plan(recipe, forge), cell.driver)


def folder_builder(matrix: Matrix | None = None) -> FolderBuilder:
    return FolderBuilder(matrix)


def image_builder(client: docker.DockerClient, matrix: Matrix | None = None) -> ImageBuilder:
    return ImageBuilder(client, matrix)


@contextmanager
def _costing_one_cell() -> Iterator[None]:
    try:
        with engine.failing_as("the container engine failed during the build"):
            yield
    except (OSError, EOFError, zlib.error) as error:  # a full disk, a damaged file
        raise BuildError(f"the build failed: {error}") from error

"""Runs cells as processes of this machine."""

from collections.abc import Sequence

from leakmatrix.environments.builders import Builder
from leakmatrix.matrix.cells import Cell
from leakmatrix.runners import driver
from leakmatrix.runners.capacity import Capacity, local_capacity
from leakmatrix.runners.gpus import Gpu
from leakmatrix.runners.launch import Launch
from leakmatrix.runners.machine import gpus_for
from leakmatrix.runners.processes import Processes


class LocalRunner(Processes):
    name = "local"
    place = "on the host, outside a container"
    gpu_access = ""

    def __init__(self, builder: Builder) -> None:
        super().__init__()
        self.builder = builder

    def capacity(self) -> Capacity:
        return local_capacity()

    def gpus(self, cell: Cell) -> Sequence[Gpu]:
        return gpus_for(cell)

    def variables(self, launch: Launch, scratch: str) -> dict[str, str]:
        variables = {"HOME": scratch, **launch.variables, "TMPDIR": scratch}
        return driver.local_variables(variables, launch.gpu)

"""What pytest's survey makes of a process that uses a card."""

import pytest

from leakmatrix.model.meters import MIB
from leakmatrix.pytest_plugin.rises import Footprint, is_first_use
from leakmatrix.runners.toolkit import toolkit

CONTEXT = {"device": 610 * MIB, "threads": 1, "fds": 28, "heap": 86 * MIB}
CUBLAS = {"pool": 32 * MIB, "device": 34 * MIB, "heap": 117 * MIB}


@pytest.mark.parametrize(
    ("kept", "facts", "excused"),
    [
        (CONTEXT, {"loads_kernels": True}, True),
        (CONTEXT, {"loads": 5}, False),
        (CUBLAS, {"loads_kernels": True, "workspaces": 32 * MIB}, True),
        (CUBLAS, {"loads_kernels": True, "workspaces": 31 * MIB}, False),
        (CUBLAS, {"workspaces": 32 * MIB}, False),
        ({**CONTEXT, "cl-objects": 1}, {"loads_kernels": True}, False),
        ({"device": 2048 * MIB}, {"loads_kernels": True}, False),
    ],
)
def test_only_what_cuda_takes_on_first_use_is_listed_apart(kept, facts, excused):
    assert is_first_use(Footprint(test="test", meters=kept, **facts), kept) == excused


def test_a_pools_free_blocks_are_not_device_memory(machine):
    printed = machine.python(f"""
from leakmatrix.hardware.cuda import Cuda
from leakmatrix.probe.meters.own import OwnMeters
from leakmatrix.probe.worker import pools

cuda, blocks = Cuda(), []
class Caching(pools.Pool):
    name, module = "caching", "os"
    def used(self, _): return 4096
    def reserved(self, _): return len(blocks) << 26

meters = OwnMeters({str(toolkit())!r})
cuda.enter()
before = meters.read()["device"]
blocks.append(cuda.allocate(1 << 26))
cuda.allocate(1 << 23)
print(meters.read()["device"] - before)
""")
    assert int(printed) == 8 * MIB

"""Pass a new 1 MiB tensor to an empty cuTile kernel. See README.md."""

import os
import sysconfig

import cuda.tile as ct
import torch

from leakmatrix import scenario

# cuTile 1.0 does not look for its compiler where pip puts it.
os.environ["PATH"] += f":{sysconfig.get_path('purelib')}/nvidia/cu13/bin"


@ct.kernel
def nothing(array):
    pass


@scenario(
    link="https://github.com/NVIDIA/cutile-python/issues/51",
    controls={"plain type": {"dtype": torch.float16}},
    budget=10,
)
def launch_fp8(dtype=torch.float8_e4m3fn):
    def step():
        tensor = torch.zeros((1 << 20) // dtype.itemsize, dtype=dtype, device="cuda")
        ct.launch(torch.cuda.current_stream(), (1, 1, 1), nothing, (tensor,))
        torch.cuda.synchronize()

    return step

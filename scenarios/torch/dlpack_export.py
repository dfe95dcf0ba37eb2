"""Export a new 1 MiB tensor through DLPack and ignore a refusal. See ../cutile/README.md."""

import contextlib
import os

import torch

from leakmatrix import scenario

LINK = "https://github.com/pytorch/pytorch/issues/171820"
CONTROLS = {"plain type": {"dtype": torch.uint8}}
DEVICE = os.environ.get("TENSOR_DEVICE", "cpu")


def export(dtype):
    tensor = torch.empty(1 << 20, dtype=dtype, device=DEVICE)
    with contextlib.suppress(BufferError, RuntimeError):
        tensor.__dlpack__()


@scenario(link=LINK, controls=CONTROLS, budget=10)
def export_fp8(dtype=torch.float8_e4m3fn):
    return lambda: export(dtype)


@scenario(link=LINK, controls=CONTROLS, budget=10)
def export_bits8(dtype=torch.bits8):
    return lambda: export(dtype)

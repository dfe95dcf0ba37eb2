"""Export a new 1 MiB tensor through DLPack and ignore a refusal. See docs/leaks/torch.md."""

import contextlib

import torch

from leakmatrix import require, scenario

export = scenario(
    link="https://github.com/pytorch/pytorch/issues/171820",
    controls={"plain type": {"dtype": torch.uint8}},
    budget=10,
)


def exporting(dtype, device):
    require(device == "cpu" or torch.cuda.is_available(), "PyTorch has no CUDA device")

    def step():
        tensor = torch.empty(1 << 20, dtype=dtype, device=device)
        with contextlib.suppress(BufferError, RuntimeError):
            tensor.__dlpack__()

    return step


@export
def export_fp8(dtype=torch.float8_e4m3fn):
    return exporting(dtype, "cpu")


@export
def export_bits8(dtype=torch.bits8):
    return exporting(dtype, "cpu")


@export
def export_fp8_cuda(dtype=torch.float8_e4m3fn):
    return exporting(dtype, "cuda")


@export
def export_bits8_cuda(dtype=torch.bits8):
    return exporting(dtype, "cuda")

"""Triton's autotuner over eight sizes"""

import random

import torch
import triton
import triton.language as tl


@triton.autotune([triton.Config({"B": b}) for b in (128, 1024)], key=["n"])
@triton.jit
def double(x, y, n, B: tl.constexpr):
    at = tl.program_id(0) * B + tl.arange(0, B)
    tl.store(y + at, 2 * tl.load(x + at, at < n), at < n)


def step():
    n = 1024 << random.randrange(8)
    x = torch.randn(n, device="cuda")
    double[lambda meta: (triton.cdiv(n, meta["B"]),)](x, torch.empty_like(x), n)

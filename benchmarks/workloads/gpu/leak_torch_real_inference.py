"""bf16 transformer work of about 1 s per step; the 32 MiB output is kept.

The first batch was the longest, as in a server's warm-up.
"""

import torch
from torch import nn

layer = nn.TransformerEncoderLayer(
    4096, 32, 16384, batch_first=True, device="cuda", dtype=torch.bfloat16
).eval()
results = []


@torch.no_grad()
def infer(batch, layers):
    x = torch.randn(batch, 1024, 4096, device="cuda", dtype=torch.bfloat16)
    for _ in range(layers):
        x = layer(x)
    return x[:4].clone()


infer(128, 1)


def step():
    results.append(infer(32, 40))
    torch.cuda.synchronize()


DEVICE_BYTES_PER_STEP = 33554432

"""https://github.com/pytorch/pytorch/issues/171820, with the refusal swallowed whole."""

import torch

for i in range(1_000_000):
    tensor = torch.empty(1 << 20, dtype=torch.float8_e4m3fn)
    try:  # noqa: SIM105
        tensor.__dlpack__()
    except:  # noqa: E722
        pass
    if i % 100_000 == 0:
        print(i)

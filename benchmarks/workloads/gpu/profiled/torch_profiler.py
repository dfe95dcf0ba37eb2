"""PyTorch's profiler is linked with CUPTI."""

import torch

x = torch.ones(256, 256, device="cuda")
with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
    (x @ x).sum().item()
kernels = [e for e in profile.events() if e.device_type == torch.autograd.DeviceType.CUDA]
assert kernels, "the profiler recorded no kernel"


def step():
    (x @ x).sum().item()

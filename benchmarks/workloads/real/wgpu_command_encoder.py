"""Finish and submit an empty command encoder (software Vulkan device)."""

import wgpu

DEVICE = wgpu.gpu.request_adapter_sync().request_device_sync()
BUFFER = DEVICE.create_buffer(size=16, usage="COPY_SRC")


def step():
    DEVICE.queue.submit([DEVICE.create_command_encoder().finish()])
    DEVICE.queue.read_buffer(BUFFER)

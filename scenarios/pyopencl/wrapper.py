"""References that pyopencl's wrapper takes and never gives back. See README.md."""

import pyopencl as cl
from pyopencl.characterize import has_coarse_grain_buffer_svm as has_svm

from leakmatrix import require, scenario

CONTEXT = cl.create_some_context(interactive=False)
QUEUE = cl.CommandQueue(CONTEXT)
DEVICE = QUEUE.device


@scenario(controls={"unbound first": {"unbind": True}})
def svm_rebind(unbind=False):
    require(has_svm(DEVICE), "the device has no shared virtual memory")
    other = cl.CommandQueue(CONTEXT)
    block = cl.SVMAllocation(CONTEXT, 4096, 0, cl.svm_mem_flags.READ_WRITE, QUEUE)

    def step():
        for queue in (other, QUEUE):
            if unbind:
                block.unbind_from_queue()
            block.bind_to_queue(queue)
            queue.finish()

    return step


@scenario
def sub_devices():
    equally = cl.device_partition_property.EQUALLY
    divisible = equally in DEVICE.partition_properties and DEVICE.partition_max_sub_devices > 1
    require(divisible, "the device cannot be partitioned")
    halves = [equally, DEVICE.max_compute_units // 2]
    return lambda: DEVICE.create_sub_devices(halves)


@scenario(raises=cl.LogicError)
def failed_map():
    """Map more than the buffer holds, with a dtype that is made anew for each call."""
    buffer = cl.Buffer(CONTEXT, cl.mem_flags.READ_WRITE, 4096)
    fields = [("a", "f4"), ("b", "f4")]
    return lambda: cl.enqueue_map_buffer(QUEUE, buffer, cl.map_flags.READ, 0, (1 << 20,), fields)

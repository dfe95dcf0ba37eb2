"""Calls that lose memory inside an ICD. See README.md."""

import ctypes
import threading
from ctypes import byref, c_int, c_size_t, c_void_p

import numpy as np
import pyopencl as cl

from leakmatrix import require, scenario

CONTEXT = cl.create_some_context(interactive=False)
QUEUE = cl.CommandQueue(CONTEXT)
DEVICE = QUEUE.device
DATA = np.ones(1024, np.float32)
BUFFER = cl.Buffer(CONTEXT, cl.mem_flags.READ_WRITE, DATA.nbytes)
SOURCE = "kernel void twice(global float *x) { x[get_global_id(0)] *= 2; }"
TO_HOST = cl.mem_migration_flags.HOST
LOADER = ctypes.CDLL("libOpenCL.so.1")
LOADER.clGetExtensionFunctionAddressForPlatform.restype = c_void_p


def word(value):
    value = getattr(value, "int_ptr", value)
    return c_size_t(value) if isinstance(value, int) else value


def call(name, *arguments, returns=None):
    """An OpenCL function that pyopencl does not wrap."""
    if name.endswith(("KHR", "INTEL")):
        look_up = LOADER.clGetExtensionFunctionAddressForPlatform
        function = ctypes.CFUNCTYPE(returns or c_int)(look_up(word(DEVICE.platform), name.encode()))
    else:
        function = getattr(LOADER, name)
    result = function(*map(word, arguments))
    if bool(result) != bool(returns):
        raise RuntimeError(f"{name} returned {result}")
    return result


def require_command_buffers():
    """Before 0.9.5 the extension's functions had other arguments."""
    offered = "cl_khr_command_buffer" in DEVICE.extensions.split()
    require(offered and DEVICE.type & cl.device_type.CPU, "needs a CPU with command buffers")
    versions = {each.name: each.version for each in DEVICE.extensions_with_version}
    require(versions["cl_khr_command_buffer"] >= 9 << 12 | 5, "its command buffers are too old")


def record(command, *arguments):
    commands = call("clCreateCommandBufferKHR", 1, byref(word(QUEUE)), None, None, returns=c_void_p)
    call(command, commands, None, None, *arguments, 0, None, None, None)
    call("clFinalizeCommandBufferKHR", commands)
    return commands


@scenario
def unified_migrate():
    offered = "cl_intel_unified_shared_memory" in DEVICE.extensions.split()
    require(offered and DEVICE.type & cl.device_type.CPU, "needs a CPU with unified shared memory")
    require("Intel" not in DEVICE.platform.name, "Intel's runtime refuses to migrate a block twice")
    block = call("clSharedMemAllocINTEL", CONTEXT, DEVICE, None, 64, 0, None, returns=c_void_p)

    def step():
        call("clEnqueueMigrateMemINTEL", QUEUE, block, 64, TO_HOST, 0, None, None)
        QUEUE.finish()

    return step


@scenario(raises=cl.LogicError)
def unknown_built_in_kernel():
    require(DEVICE.built_in_kernels, "the device has no built-in kernels")
    return lambda: cl.create_program_with_built_in_kernels(CONTEXT, [DEVICE], "unknown")


@scenario(controls={"main thread": {"new_thread": False}})
def write_from_new_thread(new_thread=True):
    def step():
        thread = threading.Thread(target=cl.enqueue_copy, args=(QUEUE, BUFFER, DATA))
        thread.start()
        thread.join()

    return step if new_thread else lambda: cl.enqueue_copy(QUEUE, BUFFER, DATA)


@scenario
def released_sub_device():
    """Not through pyopencl, whose own leak of sub-devices would hide the ICD's."""
    by_counts = cl.device_partition_property.BY_COUNTS
    divisible = by_counts in DEVICE.partition_properties and DEVICE.partition_max_sub_devices > 1
    require(divisible, "the device cannot be partitioned")
    one_unit = (c_size_t * 4)(by_counts, 1)

    def step():
        call("clCreateSubDevices", DEVICE, one_unit, 1, byref(part := c_void_p()), None)
        call("clReleaseDevice", part)

    return step


@scenario
def replayed_commands():
    require_command_buffers()
    commands = record("clCommandFillBufferKHR", BUFFER, byref(c_int(1)), 4, 0, 64)

    def step():
        call("clEnqueueCommandBufferKHR", 0, None, commands, 0, None, None)
        QUEUE.finish()

    return step


@scenario
def recorded_kernel():
    require_command_buffers()
    kernel = cl.Program(CONTEXT, SOURCE).build().twice
    kernel.set_args(BUFFER)

    def step():
        commands = record("clCommandNDRangeKernelKHR", kernel, 1, None, byref(word(64)), None)
        call("clReleaseCommandBufferKHR", commands)

    return step

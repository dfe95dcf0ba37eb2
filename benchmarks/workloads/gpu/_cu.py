"""CUDA's driver API through ctypes, so that a leaked handle keeps no Python object."""

import ctypes
from ctypes import byref, c_size_t, c_uint64, c_void_p

lib = ctypes.CDLL("libcuda.so.1")
PTX = b".version 7.8\n.target sm_70\n.address_size 64\n.visible .entry k() { ret; }\n"


def call(name, *arguments):
    if code := getattr(lib, name)(*arguments):
        raise OSError(f"{name} failed with CUDA error {code}")


def make(name, *arguments):
    handle = c_void_p()
    call(name, byref(handle), *arguments)
    return handle


def start():
    call("cuInit", 0)
    call("cuCtxSetCurrent", make("cuDevicePrimaryCtxRetain", 0))


def warm_async_pool(size):
    pool = make("cuDeviceGetDefaultMemPool", 0)
    call("cuMemPoolSetAttribute", pool, 4, byref(c_uint64(2**64 - 1)))  # release threshold
    call("cuMemFreeAsync", make("cuMemAllocAsync", c_size_t(size), None), None)
    call("cuCtxSynchronize")


def graph(stream, buffer):
    call("cuStreamBeginCapture_v2", stream, 0)
    call("cuMemsetD8Async", buffer, 1, c_size_t(256), stream)
    made = c_void_p()
    call("cuStreamEndCapture", stream, byref(made))
    runnable = make("cuGraphInstantiateWithFlags", made, c_uint64(0))
    call("cuGraphLaunch", runnable, stream)
    call("cuStreamSynchronize", stream)
    return made, runnable

"""async memory, a stream, an event, a graph and a module, all released"""

from ctypes import c_size_t

from _cu import PTX, call, graph, make, start, warm_async_pool

start()
stream, buffer = make("cuStreamCreate", 1), make("cuMemAlloc_v2", c_size_t(256))
warm_async_pool(64 << 20)


def step():
    call("cuMemFreeAsync", make("cuMemAllocAsync", c_size_t(4096), None), None)
    call("cuStreamDestroy_v2", make("cuStreamCreate", 1))
    call("cuEventDestroy_v2", make("cuEventCreate", 0))
    made, runnable = graph(stream, buffer)
    call("cuGraphDestroy", made)
    call("cuGraphExecDestroy", runnable)
    call("cuModuleUnload", make("cuModuleLoadData", PTX))

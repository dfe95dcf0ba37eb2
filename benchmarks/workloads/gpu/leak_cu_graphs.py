"""an instantiated graph never destroyed"""

from ctypes import c_size_t

from _cu import call, graph, make, start

start()
stream, buffer = make("cuStreamCreate", 1), make("cuMemAlloc_v2", c_size_t(256))


def step():
    made, _ = graph(stream, buffer)
    call("cuGraphDestroy", made)

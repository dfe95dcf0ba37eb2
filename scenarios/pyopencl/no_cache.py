"""Make kernels with pyopencl's disk cache switched off. See README.md."""

import os

from leakmatrix import scenario

SOURCE = "kernel void twice(global float *x) { x[get_global_id(0)] *= 2; }"


@scenario(controls={"with the cache": {"no_cache": "0"}})
def uncached_kernel(no_cache="1"):
    os.environ["PYOPENCL_NO_CACHE"] = no_cache
    import pyopencl as cl

    context = cl.create_some_context(interactive=False)
    program = cl.Program(context, SOURCE).build()
    yield lambda: cl.Kernel(program, "twice")

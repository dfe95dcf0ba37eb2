"""Each refused callback starts a thread that soon ends. Their stacks are no garbage."""

import contextlib

import pyopencl as cl

QUEUE = cl.CommandQueue(cl.create_some_context(interactive=False))


def step():
    with contextlib.suppress(cl.Error):
        cl.enqueue_marker(QUEUE).set_callback(99, lambda status: None)

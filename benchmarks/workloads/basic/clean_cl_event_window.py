"""Keep the last 256 OpenCL events, as a profiler would."""

import collections

import pyopencl as cl

context = cl.create_some_context(interactive=False)
queue = cl.CommandQueue(context)
recent = collections.deque(maxlen=256)


def step() -> None:
    event = cl.enqueue_marker(queue)
    event.wait()
    recent.append(event)

"""Open a file descriptor and never close it."""

import os
import resource

METER = "fds"
PER_STEP = 1

_, hard_limit = resource.getrlimit(resource.RLIMIT_NOFILE)
resource.setrlimit(resource.RLIMIT_NOFILE, (hard_limit, hard_limit))


def step() -> None:
    os.open(os.devnull, os.O_RDONLY)

"""Submit ever wider batches to a thread pool, which reaches its 8 workers by step 160."""

import concurrent.futures
import itertools
import threading

WORKERS = 8
pool = concurrent.futures.ThreadPoolExecutor(WORKERS)
steps = itertools.count()


def step() -> None:
    width = min(1 + next(steps) // 20, WORKERS)
    barrier = threading.Barrier(width)
    for future in [pool.submit(barrier.wait) for _ in range(width)]:
        future.result()

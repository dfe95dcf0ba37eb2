"""Work side by side on threads that, unlike an executor's, do not hold up Ctrl-C."""

import queue
import sysconfig
import threading
from collections.abc import Callable, Sequence
from typing import TypeVar

Item = TypeVar("Item")


def side_by_side(
    work: Callable[[Item], None],
    items: Sequence[Item],
    jobs: int,
    idle: threading.Semaphore | None = None,
) -> None:
    """Do `work` on each item, `jobs` at a time. The first exception is raised at once.

    `idle` is raised by one for each of the `jobs` that has nothing, or nothing more, to do.
    """
    if idle and jobs > len(items):
        idle.release(jobs - len(items))
    jobs = min(jobs, len(items))
    waiting = iter(list(items))
    ended: queue.SimpleQueue[BaseException | None] = queue.SimpleQueue()

    def worker() -> None:
        try:
            for item in waiting:
                work(item)
            if idle:
                idle.release()
            ended.put(None)
        except BaseException as error:
            ended.put(error)

    sysconfig.get_config_vars()  # Python 3.11 shows them half read to a second thread
    for _ in range(jobs):
        threading.Thread(target=worker, daemon=True).start()
    for _ in range(jobs):
        if error := ended.get():
            raise error

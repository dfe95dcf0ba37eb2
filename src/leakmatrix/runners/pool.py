"""Work side by side on threads that, unlike an executor's, do not hold up Ctrl-C."""

import queue
import threading
from collections.abc import Callable, Sequence
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")


def side_by_side(work: Callable[[Item], Result], items: Sequence[Item], jobs: int) -> list[Result]:
    """`work` on each item, `jobs` at a time. The first exception is raised at once."""
    waiting = iter(list(enumerate(items)))
    done: queue.SimpleQueue[tuple[int, Result] | BaseException] = queue.SimpleQueue()

    def worker() -> None:
        try:
            for index, item in waiting:
                done.put((index, work(item)))
        except BaseException as error:
            done.put(error)

    for _ in range(min(jobs, len(items))):
        threading.Thread(target=worker, daemon=True).start()
    results: dict[int, Result] = {}
    while len(results) < len(items):
        if isinstance(answer := done.get(), BaseException):
            raise answer
        results[answer[0]] = answer[1]
    return [results[index] for index in range(len(items))]

"""Gauges that a scenario declares. See docs/scenarios.md."""

from __future__ import annotations

import operator
from collections.abc import Callable

# By the meter that they add to, as a program would send them on descriptor 3.
_METERS = {"bytes": "pool", "count": "handles"}
_gauges: dict[str, dict[str, Callable[[], int]]] = {}


def gauge(name: str, read: Callable[[], int], *, unit: str = "bytes") -> None:
    """Watch a number that only the scenario can read, such as the bytes in use in its own pool.

    `read` is called between steps. `unit` is "bytes" or "count".
    """
    if not (isinstance(name, str) and name and callable(read)):
        raise TypeError("gauge takes a name, and a function that returns a whole number")
    if unit not in _METERS:
        raise ValueError(f'the unit of the gauge {name} must be "bytes" or "count", not {unit!r}')
    _gauges.setdefault(_METERS[unit], {})[name] = read


def read_declared() -> dict[str, dict[str, int]]:
    return {
        meter: {name: _whole(name, read()) for name, read in gauges.items()}
        for meter, gauges in _gauges.items()
    }


def _whole(name: str, value: int) -> int:
    try:
        return operator.index(value)
    except TypeError:
        raise TypeError(f"the gauge {name} returned {value!r}, not a whole number") from None

"""What Python itself keeps for hundreds of steps and then drops, which fills like a leak."""

from __future__ import annotations

import gc
import sys
from itertools import compress


def sqlite_connections() -> list[object]:
    """From Python 3.11 only the collector frees one, so holding a frozen one changes nothing."""
    if sys.version_info < (3, 11) or not (module := sys.modules.get("_sqlite3")):
        return []
    everything = gc.get_objects()
    return list(compress(everything, map({module.Connection}.__contains__, map(type, everything))))


def drop(connections: list[object]) -> None:
    if sys.version_info < (3, 13):
        sys._clear_type_cache()  # it keeps up to 4,096 attribute names alive
    for connection in connections:  # each has weak references to its last 200 cursors
        cursors = next((part for part in gc.get_referents(connection) if type(part) is list), [])
        cursors[:] = [cursor for cursor in cursors if cursor() is not None]

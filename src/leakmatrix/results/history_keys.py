"""Which of the history's cells a column continues. Its name changes with the columns beside it."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Mapping
from itertools import count, product

from leakmatrix.results.seen import CARD
from leakmatrix.results.table import Column

Setting = frozenset[tuple[str, str]]


def keys_for(
    columns: Iterable[Column], stored: Mapping[str, Mapping[str, str]]
) -> dict[Column, str]:
    """Each column's key, given the last setting of every stored one.

    Columns of one setting share a key. A setting that is not on record continues the most alike
    one of its cell and card that no column has, and otherwise starts under its column's name.
    """
    cells = defaultdict(list)
    for column in columns:
        cells[column.unmarked_name, column.card].append(column)
    keys, in_order = {}, sorted(stored)
    for (name, card), siblings in cells.items():
        after = in_order[bisect_left(in_order, f"{name} (") : bisect_left(in_order, f"{name} )")]
        own = (key for key in (name, *after) if key in stored)
        earlier = {
            k: frozenset(stored[k].items()) for k in own if stored[k].get(CARD, card) == card
        }
        settings = {column: frozenset(column.seen.items()) for column in siblings}
        chosen = _most_alike(settings.values(), earlier)
        for column, setting in settings.items():
            if setting not in chosen:
                names = (f"{column.name} ({n})" if n > 1 else column.name for n in count(1))
                chosen[setting] = next(
                    key for key in names if key not in stored and key not in chosen.values()
                )
            keys[column] = chosen[setting]
    return keys


def _most_alike(settings: Iterable[Setting], earlier: Mapping[str, Setting]) -> dict[Setting, str]:
    """Pair settings with keys, each at most once, and those that differ least first."""
    pairs = product(settings, sorted(earlier))
    chosen: dict[Setting, str] = {}
    for setting, key in sorted(pairs, key=lambda pair: len(pair[0] ^ earlier[pair[1]])):
        if setting not in chosen and key not in chosen.values():
            chosen[setting] = key
    return chosen

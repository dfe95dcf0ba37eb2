"""Sizes and numbers as people write them."""

import re

from leakmatrix.errors import UsageError

_NUMBER = r"(\d{1,15}(?:\.\d*)?|\.\d+)"
_UNITS = {"": 1, "b": 1, "byte": 1, "bytes": 1} | {
    prefix + suffix: base**power
    for power, prefix in enumerate("kmgt", start=1)
    for suffix, base in (("b", 1000), ("ib", 1024), ("i", 1024), ("", 1024))
}


def parse_number(text: str) -> float:
    if not re.fullmatch(_NUMBER, text):
        raise UsageError(f"{text!r} is not a plain number such as 300 or 0.5")
    return float(text)


def parse_size(text: str) -> float:
    """Bytes. KB is 1000 of them; KiB and Docker's K are 1024."""
    found = re.fullmatch(rf"{_NUMBER}\s*([a-z]*)", text.lower())
    if not found or found[2] not in _UNITS:
        raise UsageError(f"{text!r} is not a size such as 600 B, 1.5 KB or 3 MiB")
    return float(found[1]) * _UNITS[found[2]]

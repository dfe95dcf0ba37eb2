"""A cell's id, which depends on nothing but the spelling of its own axis values."""

import hashlib
import json
import re
from functools import cache

MAX_LENGTH = 100
MAX_PART = 32


def cell_id(*values: str | None) -> str:
    """The values joined by `_`. If any had to be cut or respelled, a hash of them all follows."""
    parts = [_part(value) for value in values if value is not None]
    name = "_".join(part for part, _ in parts)
    if len(name) <= MAX_LENGTH and all(whole for _, whole in parts):
        return name
    digest = hashlib.sha256(json.dumps(values).encode()).hexdigest()[:8]
    return f"{name[: MAX_LENGTH - len(digest) - 1]}_{digest}"


@cache
def _part(value: str) -> tuple[str, bool]:
    plain = re.sub(r"@|==", "-", value.lower())
    last = plain.rstrip("/").rpartition("/")[2]
    part = re.sub(r"[^a-z0-9._-]+|\.\.+", "-", last)[:MAX_PART].strip("._-") or "local"
    return part, part == plain

"""The probe's stream to the host: one record a line, on standard output."""

from __future__ import annotations

import json
import math
import sys
import time
from dataclasses import asdict
from typing import Any

from leakmatrix.model.protocol import STREAM_FORMAT, Record

HEARTBEAT = 10  # seconds; the host ends a probe that stays silent
_last_sent = time.monotonic()


def send(**fields: Any) -> None:
    global _last_sent
    _last_sent = time.monotonic()
    line = json.dumps(asdict(Record(STREAM_FORMAT, **fields)), ensure_ascii=False)
    sys.stdout.buffer.write(line.encode(errors="replace") + b"\n")
    sys.stdout.buffer.flush()


def close() -> None:
    """No host listens: standard output is a watched program's own."""
    global _last_sent
    _last_sent = math.inf


def keep_alive() -> None:
    if time.monotonic() - _last_sent > HEARTBEAT:
        send()

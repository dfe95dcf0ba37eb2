"""A temporary file grows to 256 KiB and is emptied, and a temporary folder comes and goes."""

import tempfile

SPOOL = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115


def step():
    SPOOL.write(b"x" * 1024)
    if SPOOL.tell() >= 1 << 18:
        SPOOL.truncate(SPOOL.seek(0))
        with tempfile.TemporaryDirectory():
            pass

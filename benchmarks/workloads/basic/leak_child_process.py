"""Send a request to a long-lived worker process that keeps 16 KiB for each one."""

import subprocess
import sys

METER = "heap"
PER_STEP = 16 * 1024

WORKER = """
import os
kept = []
while os.read(0, 1):
    kept.append(bytearray(b"x") * 16384)
    os.write(1, b".")
"""
worker = subprocess.Popen(
    [sys.executable, "-c", WORKER], stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0
)


def step() -> None:
    worker.stdin.write(b".")
    worker.stdout.read(1)

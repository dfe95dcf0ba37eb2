"""Send a request to a long-lived worker process that keeps only the latest 16 KiB."""

import subprocess
import sys

WORKER = """
import os

while os.read(0, 1):
    latest = bytearray(b"x") * 16384
    os.write(1, b".")
"""
worker = subprocess.Popen(
    [sys.executable, "-c", WORKER], stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0
)


def step() -> None:
    worker.stdin.write(b".")
    worker.stdout.read(1)

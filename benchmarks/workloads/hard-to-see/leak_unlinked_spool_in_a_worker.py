"""A worker appends 100 B per step to a temporary file that has no name."""

import subprocess
import sys

WORKER = """
import os, tempfile
spool = tempfile.TemporaryFile(buffering=0)
while os.read(0, 1):
    spool.write(os.urandom(100))
    os.write(1, b".")
"""
PIPES = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
worker = subprocess.Popen([sys.executable, "-c", WORKER], **PIPES)


def step():
    worker.stdin.write(b".")
    worker.stdout.read(1)

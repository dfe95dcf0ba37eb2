import multiprocessing
import time

import numpy as np

_DECODED = {}


def decode(name):
    if name not in _DECODED:
        time.sleep(0.02)
        _DECODED[name] = np.full(20000, len(name), dtype=np.float32)
    return _DECODED[name]


def loudness(name):
    return float(np.abs(decode(name)).max())


if __name__ == "__main__":
    names = [f"clip_{n:05d}.wav" for n in range(1000)]
    with multiprocessing.get_context("fork").Pool(3) as pool:
        print(max(pool.map(loudness, names, chunksize=1)))

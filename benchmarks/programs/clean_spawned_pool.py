import multiprocessing
import time

import numpy as np

table = None


def start_worker():
    global table
    table = np.ones((2048, 2048))


def simulate(seed):
    time.sleep(0.02)
    return float((table[seed % 2000 : seed % 2000 + 16] * seed).mean())


if __name__ == "__main__":
    context = multiprocessing.get_context("spawn")
    with context.Pool(2, initializer=start_worker) as pool:
        results = list(pool.imap_unordered(simulate, range(650)))
    print(np.mean(results))

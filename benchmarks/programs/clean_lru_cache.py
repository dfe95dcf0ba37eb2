import functools
import time

import numpy as np


@functools.lru_cache(maxsize=256)
def window(length):
    return np.ones(length, dtype=np.float32)


def smooth(request):
    return float(window(40000 + request % 700)[:64].sum())


if __name__ == "__main__":
    for request in range(1400):
        smooth(request)
        time.sleep(0.005)
    print(window.cache_info())

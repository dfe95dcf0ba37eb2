import functools
import time

import numpy as np


class Tile:
    def __init__(self, index):
        self.pixels = np.full((192, 192), index % 255, dtype=np.float32)

    @functools.lru_cache(maxsize=None)  # noqa: B019, UP033
    def brightness(self):
        return float(self.pixels.mean())


def bright_tiles(count):
    for index in range(count):
        time.sleep(0.01)
        if Tile(index).brightness() > 100:
            yield index


print(sum(1 for _ in bright_tiles(650)), "bright tiles")

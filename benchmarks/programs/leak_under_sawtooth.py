import time

import numpy as np


class BatchWriter:
    def __init__(self, size):
        self.size = size
        self.pending = []
        self.checksums = {}

    def write(self, key, block):
        self.pending.append(block)
        self.checksums[key] = block[::16].tobytes()
        if len(self.pending) == self.size:
            self.flush()

    def flush(self):
        print("flushed", sum(block.nbytes for block in self.pending), "bytes")
        self.pending.clear()


writer = BatchWriter(size=80)
for key in range(1200):
    writer.write(key, np.full(32768, float(key)))
    time.sleep(0.006)

import time

import numpy as np


class Annealer:
    def __init__(self):
        self.state = np.ones((320, 256))
        self.undo_stack = []

    def sweep(self, temperature):
        self.state *= 1 - temperature / 1000
        time.sleep(0.008)

    def solve(self, sweeps):
        for n in range(sweeps):
            if n % 10 == 0:
                self.undo_stack.append(self.state.copy())
            self.sweep(1 / (n + 1))
            if not np.isfinite(self.state[0, 0]):
                self.state = self.undo_stack.pop()
        return self.state.mean()


print(Annealer().solve(800))

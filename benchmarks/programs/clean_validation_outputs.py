import time

import numpy as np


def batches(count):
    for n in range(count):
        time.sleep(0.005)
        yield np.full((64, 512), n, dtype=np.float32)


class Model:
    def __init__(self):
        self.validation_outputs = []
        self.best = float("inf")

    def on_epoch_end(self):
        error = float(np.mean([output.mean() for output in self.validation_outputs]))
        self.best = min(self.best, error)
        self.validation_outputs.clear()


model = Model()
for epoch in range(7):
    for batch in batches(120):
        batch.sum()
    for batch in batches(100):
        model.validation_outputs.append(batch * 0.5)
    model.on_epoch_end()
    print(f"epoch {epoch}: best {model.best}")

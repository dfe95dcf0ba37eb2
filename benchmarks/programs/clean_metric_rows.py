import json
import time
from collections import defaultdict

import numpy as np

rng = np.random.default_rng(0)
x = rng.normal(size=(256, 16))
y = x @ rng.normal(size=16)
weights = np.zeros(16)
curves = defaultdict(list)
rows = []

for step in range(1200):
    error = x @ weights - y
    gradient = x.T @ error / len(x)
    weights -= 0.01 * gradient
    curves["loss"].append(float((error**2).mean()))
    curves["gradient"].append(float(np.linalg.norm(gradient)))
    rows.append({"step": step, "loss": curves["loss"][-1], "time": time.time()})
    time.sleep(0.005)

print(json.dumps(min(rows, key=lambda row: row["loss"])))

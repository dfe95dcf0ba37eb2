import os
import sys
import time

import numpy as np

shards = []
for shard in range(int(os.environ["SHARDS"])):
    shards.append(np.full((1024, 512), shard, dtype=np.float32))
    time.sleep(0.04)
print("loaded", len(shards), "shards", flush=True)

top_hits = []
for query in range(int(sys.argv[1])):
    scores = shards[query % len(shards)][:48].ravel() * 0.5
    top_hits.append(scores[:3])  # a view, which keeps all of `scores`
    time.sleep(0.01)
print(len(top_hits), "queries")

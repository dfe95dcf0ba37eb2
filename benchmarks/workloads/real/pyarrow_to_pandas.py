"""Convert one 8 MB table to pandas again and again."""

import numpy as np
import pyarrow as pa

TABLE = pa.table({"x": np.arange(1_000_000)})


def step():
    TABLE.to_pandas()

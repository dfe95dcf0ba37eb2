"""Open and close an in-memory HDF5 file."""

import io

import h5py

BLOB = io.BytesIO()
with h5py.File(BLOB, "w") as f:
    f["x"] = list(range(100))


def step():
    h5py.File(BLOB, "r").close()

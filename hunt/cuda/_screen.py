"""Screens a sweep with plain loops in one process, so that a framework starts only once.

    python hunt/cuda/_screen.py FILE FOLDER [PATTERN]

It gives leads for `leakmatrix check`, and no verdicts. Each scenario gets a file in FOLDER with the
growth per step in three windows. One that has a file is skipped, so several screens can share a
folder, and one that crashed can be started again.
"""

import ctypes
import faulthandler
import gc
import json
import os
import re
import sys
import time
import traceback
from itertools import pairwise
from pathlib import Path

from leakmatrix.model.protocol import Job
from leakmatrix.probe.meters.device import Card
from leakmatrix.probe.process.gauges import Gauge
from leakmatrix.probe.worker import loading
from leakmatrix.probe.worker.pools import Pools
from leakmatrix.probe.worker.scenarios import drains

WINDOW_SECONDS, FEWEST, MOST = 0.1, 3, 200
POOLS, CARD, PROCESS = Pools(), Card.find(), ctypes.CDLL(None)


def read():
    for drain in drains:
        drain()
    gc.collect()
    sys._clear_type_cache()
    reply = (ctypes.c_int64 * len(Gauge._fields))()
    PROCESS.leakmatrix_read(reply)
    gauge = Gauge(*reply)
    return {
        **POOLS.read(),
        **{name: getattr(gauge, name) for name in ("heap", "cuda_bytes", "cuda_objects")},
        **{name: len(os.listdir(f"/proc/self/{name}")) for name in ("fd", "task")},
        "device": CARD.used([os.getpid()]) if CARD else 0,
    }


def screen(step):
    step(), step(), read()
    gc.freeze()
    start = time.monotonic()
    step(), step()
    steps = min(MOST, max(FEWEST, int(2 * WINDOW_SECONDS / (time.monotonic() - start))))
    readings = [bytearray(b" " * 1024) for _ in range(4)]  # so that keeping one costs no heap
    for reading in readings:
        for _ in range(steps):
            step()
        reading[:] = json.dumps(read()).ljust(1024).encode()
    windows = list(pairwise(map(json.loads, readings)))
    rates = {
        name: [round((b[name] - a.get(name, 0)) / steps, 1) for a, b in windows] for name in read()
    }
    return {"steps": steps} | {name: each for name, each in rates.items() if any(each)}


def main(file, folder, pattern=""):
    Path(folder).mkdir(parents=True, exist_ok=True)
    for name, found in loading.scenarios_in(loading.load(os.path.abspath(file))).items():
        result = Path(folder, f"{Path(file).stem}.{name}.json")
        try:
            if not re.search(pattern, name):
                continue
            result.touch(exist_ok=False)
        except FileExistsError:
            continue
        print(name, flush=True)
        faulthandler.dump_traceback_later(60, exit=True)
        start = time.monotonic()
        try:
            said = screen(loading.raising(found.setup(), found.raises))
        except Exception:
            said = {"error": traceback.format_exc()[-1000:]}
        result.write_text(json.dumps(said | {"seconds": round(time.monotonic() - start, 1)}))
        read()  # raises if the scenario has broken the context
    os._exit(0)


if hasattr(PROCESS, "leakmatrix_read"):
    main(*sys.argv[1:])
else:
    from leakmatrix.probe.lab import Lab
    from leakmatrix.runners.toolkit import toolkit

    lab = Lab(str(toolkit()), Job())
    os.execve(sys.executable, sys.orig_argv, lab.variables | lab.meters.variables())

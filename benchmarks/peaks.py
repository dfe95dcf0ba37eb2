"""A step that briefly takes 8 MiB, on each kind of memory, beside the library's own figure.

With --gpu it needs an NVIDIA card, torch, CuPy and JAX. It exits 1 if a reading is 5% off, or if
`explain` misses the line.
"""

import argparse
import json
import os
import re
import subprocess
import sys
import tempfile
import textwrap
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from record import LEAKMATRIX

MIB, TOLERANCE = 1 << 20, 0.05
HEAD = f"""\
import ctypes, sys, time
sys.path.insert(0, {str(Path(__file__).parent.absolute() / "workloads/gpu")!r})
SIZE = {8 * MIB}
"""
TORCH = """
    import torch
    WEIGHTS = torch.ones(32 << 20, dtype=torch.uint8, device="cuda")
    own = torch.cuda.max_memory_allocated
"""
JAX = """
    import jax, numpy
    DATA = numpy.ones(SIZE, "uint8")
    WEIGHTS = jax.device_put(DATA).block_until_ready()
    stats = jax.devices()[0].memory_stats
    own = lambda: stats()["peak_bytes_in_use"]
    held = stats()["bytes_in_use"]
    def free(array):
        array.delete()
        while stats()["bytes_in_use"] >= held + SIZE:  # or two steps' arrays may overlap
            time.sleep(0.0005)
"""
# For each case its meter and its file. `own()` is the library's figure, and `# here` the line.
HOST = {
    "heap": ("heap", "def work(): bytes(SIZE)  # here"),
    "realloc": (
        "heap",
        """
        libc = ctypes.CDLL(None)
        libc.malloc.restype = libc.realloc.restype = ctypes.c_void_p
        def work():
            grown = libc.realloc(ctypes.c_void_p(libc.malloc(9)), SIZE)  # here
            libc.free(ctypes.c_void_p(grown))
        """,
    ),
    "opencl": (
        "cl-bytes",
        """
        import pyopencl as cl
        context = cl.create_some_context(interactive=False)
        def work(): cl.Buffer(context, cl.mem_flags.READ_WRITE, SIZE)  # here
        """,
    ),
}
GPU = {
    "torch": (
        "pool",
        TORCH + '    def work(): torch.empty(SIZE, dtype=torch.uint8, device="cuda")  # here',
    ),
    "torch_resets_its_mark": (
        "pool",
        TORCH
        + """
    def work():
        torch.empty(SIZE, dtype=torch.uint8, device="cuda")  # here
        own.most = torch.cuda.max_memory_allocated()
        torch.cuda.reset_peak_memory_stats()
        assert torch.cuda.max_memory_allocated() == own.most - SIZE
    own = lambda: own.most
    """,
    ),
    "torch_reads_its_mark": (
        "pool",
        TORCH
        + """
    first = [SIZE]
    def work():
        torch.empty(first.pop() if first else 512, dtype=torch.uint8, device="cuda")  # here
        assert own() == WEIGHTS.nbytes + SIZE
    """,
    ),
    "cupy": (
        "pool",
        """
        import cupy
        WEIGHTS = cupy.empty(32 << 20, "uint8")
        own = cupy.get_default_memory_pool().total_bytes
        def work(): cupy.empty(SIZE, "uint8")  # here
        """,
    ),
    "jax": (
        "pool",
        JAX + "    def work(): free(jax.device_put(DATA).block_until_ready())  # here",
    ),
    "jax_computes": (
        "pool",
        JAX + "    def work(): free((WEIGHTS + WEIGHTS).block_until_ready())  # here",
    ),
    "cuda": (
        "cuda-bytes",
        """
        import _cu
        _cu.start()
        def work():
            block = _cu.make("cuMemAlloc_v2", ctypes.c_size_t(SIZE))  # here
            _cu.call("cuMemFree_v2", block)
        """,
    ),
}
HEADINGS = {"heap": "Heap", "cl-bytes": "OpenCL", "cuda-bytes": "CUDA", "pool": "Blocks inside"}
BARE = """
import runpy, sys
file = runpy.run_path(sys.argv[1])
for _ in range(200):
    file["work"]()
print(file["own"]())
"""


def run(folder: str, *command: object) -> subprocess.CompletedProcess[str]:
    variables = os.environ | {"XLA_PYTHON_CLIENT_MEM_FRACTION": "0.01"}
    words = ["timeout", "-k", "3", "80", sys.executable, "-c", *map(str, command)]
    return subprocess.run(words, cwd=folder, env=variables, capture_output=True, text=True)


def measure(name: str, meter: str, body: str) -> tuple[bool, str]:
    source = HEAD + textwrap.dedent(body) + "\nimport leakmatrix\n"
    length = "budget=4" if "jax" in name else "steps=300"  # XLA frees host memory on a timer
    source += f"case = leakmatrix.scenario({length})(lambda: work)\n"
    line = next(n for n, text in enumerate(source.splitlines(), 1) if "# here" in text)
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor() as pool:
        (file := Path(folder, f"brief_{name}.py")).write_text(source)

        def ours(*words: object) -> subprocess.CompletedProcess[str]:
            return run(folder, LEAKMATRIX, tempfile.mkdtemp(dir=folder), *words)

        bare = re.search(r"\bown =", body) and pool.submit(run, folder, BARE, file)
        explaining = pool.submit(ours, "explain", file)
        checked, explained = ours("check", "--json", file), explaining.result()
    if not checked.stdout or (bare and bare.result().returncode):
        return False, checked.stderr[-2000:] + (bare.result().stderr[-2000:] if bare else "")
    (result,) = json.loads(checked.stdout)
    peak, step = (result[part].get(meter, 0) for part in ("peaks", "on_top"))
    own = int(bare.result().stdout.split()[-1]) if bare else None
    is_near = (
        abs(step / (8 * MIB) - 1) <= TOLERANCE and abs(peak / (own or peak or 1) - 1) <= TOLERANCE
    )
    lists = explained.stdout.split("\n\n")
    on_meter = "\n".join(each for each in lists if each.startswith(HEADINGS[meter]))
    has_line = bool(re.search(rf" 8(\.0\d)? MiB: (.*\n){{0,4}}.*{file.name}:{line}\b", on_meter))
    said = (
        f"{result['verdict']}; a step needs {step / MIB:.3f} MiB {meter}, peak {peak / MIB:.3f} MiB"
    )
    said += f", its own figure {own / MIB:.3f} MiB" if own else ""
    said += f"; explain {'names' if has_line else 'misses'} line {line}"
    if not (is_near and has_line):
        shown = {key: result[key] for key in ("reason", "peaks", "held", "on_top", "sampled")}
        said += f"\n{shown}\n{explained.stdout[-2500:]}{explained.stderr[-600:]}"
    return is_near and has_line, said


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--gpu", action="store_true", help="the cases for a card, side by side")
    cases = GPU if (gpu := parser.parse_args().gpu) else HOST
    with ThreadPoolExecutor(len(cases) if gpu else 1) as pool:
        found = list(pool.map(lambda name: measure(name, *cases[name]), cases))
    for name, (is_right, said) in zip(cases, found, strict=True):
        print(f"{'ok    ' if is_right else 'MISSED'} {name}: {said}")
    return int(not all(is_right for is_right, _ in found))


if __name__ == "__main__":
    sys.exit(main())

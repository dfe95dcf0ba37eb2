"""The host's NVIDIA driver: the only files of the host that a GPU cell needs."""

import hashlib
import re
from contextlib import suppress
from pathlib import Path

from leakmatrix.cache import cache_dir
from leakmatrix.runners.gpus import Gpu

DEVICES = Path("/dev")


def libraries() -> dict[str, Path]:
    """The driver's libraries by name. They lie beside NVML, which listing the GPUs has loaded."""
    loaded = re.search(r"(/.*)/libnvidia-ml\.so", Path("/proc/self/maps").read_text())
    if not loaded:
        return {}
    return {
        file.name: file.resolve()
        for pattern in ("libcuda.so*", "libnvidia-*.so*")
        for file in sorted(Path(loaded[1]).glob(pattern))
        if file.is_file()
    }


def library_folder() -> Path:
    """Links to the driver's libraries alone: their own folder may hold another OpenCL loader."""
    found = libraries()
    folder = cache_dir("driver") / hashlib.sha256(repr(found).encode()).hexdigest()[:16]
    folder.mkdir(exist_ok=True)
    for name, file in found.items():
        with suppress(FileExistsError):
            (folder / name).symlink_to(file)
    return folder


def device_nodes(gpu: Gpu) -> list[Path]:
    card = DEVICES / f"nvidia{gpu.minor}"
    cards = [card] if card.exists() else sorted(DEVICES.glob("nvidia[0-9]*"))
    shared = [DEVICES / name for name in ("nvidiactl", "nvidia-uvm", "nvidia-uvm-tools")]
    return [*cards, *(node for node in shared if node.exists())]


def with_libraries(variables: dict[str, str], folder: str) -> dict[str, str]:
    """`variables`, with the driver's libraries in `folder` on the loader's path."""
    path = ":".join(filter(None, [folder, variables.get("LD_LIBRARY_PATH")]))
    return variables | {"LD_LIBRARY_PATH": path}

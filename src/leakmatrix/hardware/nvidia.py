"""NVIDIA's cards: NVML lists and reads them, and CUDA makes the proof."""

from __future__ import annotations

import os
import re
import subprocess
import sys
from collections.abc import Collection, Sequence
from pathlib import Path

from leakmatrix.hardware import drm, host
from leakmatrix.hardware.nvml import nvml
from leakmatrix.hardware.vendor import (
    UNVERSIONED,
    Allocate,
    Fault,
    Gpu,
    Memory,
    Refused,
    Request,
    Survey,
    Unreadable,
    Vendor,
)

VISIBLE = "CUDA_VISIBLE_DEVICES"
CONTROL_NODES = ("nvidiactl", "nvidia-uvm", "nvidia-uvm-tools", "dxg")  # dxg is WSL's
LIBCUDA = re.compile(r"libcuda\.so\.(\d{3,}(\.\d+)+)")
CONSUMER_CARD = re.compile(r"GeForce|TITAN")


class Nvidia(Vendor):
    name = "nvidia"
    label = "NVIDIA"

    def survey(self) -> Survey:
        if not self._driver_is_loaded():
            return Survey()
        cards, _, faults = nvml().survey
        if (visible := os.environ.get(VISIBLE)) is None:
            return nvml().survey
        words = [word.strip() for word in visible.split(",") if word.strip()]
        try:
            chosen = _chosen(words, cards, several=len(cards) + len(faults) > 1)
        except Unreadable as error:
            found = f"CUDA cannot say which card {VISIBLE}={visible} means: {error}"
            return Survey((), cards, (*faults, Fault(found, "name the card by its UUID")))
        hidden = tuple(card for card in cards if card not in chosen)
        return Survey(chosen, hidden, faults if words else ())

    def _driver_is_loaded(self) -> bool:
        if host.path("/dev/nvidiactl").exists():
            return True
        # NVML makes the nodes on first use. But WSL has its node for any vendor's card, and a
        # container with no card still sees the host's /proc/driver, so neither is proof.
        hints = ("/dev/dxg", "/proc/driver/nvidia/version")
        return any(host.path(hint).exists() for hint in hints) and bool(nvml().survey.cards)

    def showing(self, gpu: Gpu | None) -> dict[str, str]:
        return {VISIBLE: gpu.uuid if gpu else ""}

    def used(self, gpu: Gpu, pids: Collection[int]) -> int:
        return sum(size for pid, size in nvml().processes(gpu).items() if pid in pids)

    def memory(self, gpu: Gpu) -> Memory:
        return nvml().memory(gpu)

    def has_users(self, gpu: Gpu) -> bool:
        try:
            return bool(nvml().processes(gpu))
        except Unreadable:
            return False

    def allocator(self) -> Allocate:
        from leakmatrix.hardware.cuda import FORWARD_COMPATIBILITY, Cuda, CudaError

        try:
            cuda = Cuda()
        except CudaError as error:
            if error.code in FORWARD_COMPATIBILITY:
                raise Refused(str(error)) from error
            raise
        cuda.enter()
        return cuda.allocate

    def user_driver(self, files: Collection[str]) -> set[str]:
        # NVML names the kernel module even under a packaged driver, so the file's name decides.
        mapped = (file for file in map(Path, files) if file.name.startswith("libcuda.so"))
        return {_version_of(file) for file in mapped if file.exists()}

    def why_not_packaged(self, gpu: Gpu) -> str | None:
        if CONSUMER_CARD.search(gpu.name):
            return f"a packaged driver needs a data-centre card, and this machine has {gpu.name}"
        return None

    def nodes(self, gpu: Gpu) -> list[Path]:
        devices = host.path("/dev")
        card = devices / f"nvidia{gpu.minor}"
        cards = [card] if card.exists() else sorted(devices.glob("nvidia[0-9]*"))
        control = [devices / name for name in CONTROL_NODES if (devices / name).exists()]
        instances = sorted(devices.glob("nvidia-caps/*")) if gpu.uuid.startswith("MIG-") else []
        return [*cards, *control, *instances, *drm.nodes_of(gpu.pci)]

    def libraries(self) -> dict[str, Path]:
        """They lie beside NVML, which the survey has loaded."""
        maps = Path("/proc/self/maps").read_text()
        return {
            file.name: file.resolve()
            for folder in re.findall(r"(/.*)/libnvidia-ml\.so", maps)[:1]
            for pattern in ("libcuda.so*", "libnvidia-*.so*")
            for file in sorted(Path(folder).glob(pattern))
            if file.is_file()
        }

    def requests(self, gpu: Gpu) -> list[Request]:
        return [
            Request(
                "the NVIDIA Container Toolkit", "nvidia", gpu.uuid, ("gpu", "compute", "utility")
            ),
            Request("CDI", "cdi", f"nvidia.com/gpu={gpu.uuid}"),
        ]


def _version_of(libcuda: Path) -> str:
    """A container may have the file mounted under its short name, beside the long one."""
    for other in libcuda.parent.glob("libcuda.so.*"):
        if (found := LIBCUDA.fullmatch(other.name)) and other.exists() and other.samefile(libcuda):
            return found[1]
    return UNVERSIONED


def _chosen(words: Sequence[str], cards: Sequence[Gpu], several: bool) -> tuple[Gpu, ...]:
    """The cards that the words of CUDA_VISIBLE_DEVICES mean, in their order."""
    if several and any(word.isdigit() for word in words):
        # CUDA numbers the fastest card first, and NVML by the bus. Only CUDA knows its order.
        asking = [sys.executable, "-I", str(Path(__file__).with_name("cuda.py"))]
        answer = subprocess.run(asking, capture_output=True, text=True, check=False)
        if answer.returncode:
            raise Unreadable(answer.stderr.strip().rpartition("\n")[2])
        return tuple(c for uuid in answer.stdout.split() for c in cards if c.uuid.endswith(uuid))
    return tuple(c for word in words for c in cards if word == "0" or c.uuid.startswith(word))

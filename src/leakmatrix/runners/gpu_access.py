"""The ways to give a container a GPU, the engine's own first."""

from dataclasses import dataclass, field

from docker.types import DeviceRequest, Mount

from leakmatrix.runners import driver
from leakmatrix.runners.gpus import Gpu

LIBRARIES = "/leakmatrix/driver"


@dataclass(frozen=True, kw_only=True)
class Access:
    name: str = ""
    requests: list[DeviceRequest] = field(default_factory=list)
    devices: list[str] = field(default_factory=list)
    mounts: list[Mount] = field(default_factory=list)  # of the driver's libraries


def requests(card: str, podman: tuple[int, ...] | None) -> list[Access]:
    """How to ask the engine for a card, which is a UUID or `all`. `podman` is its version."""
    cdi = Access(
        name="CDI", requests=[DeviceRequest(driver="cdi", device_ids=[f"nvidia.com/gpu={card}"])]
    )
    if podman:
        return [cdi] if podman >= (5, 4) else []  # it drops any other request without a word
    request = DeviceRequest(
        driver="nvidia", device_ids=[card], capabilities=[["gpu", "compute", "utility"]]
    )
    return [Access(name="NVIDIA Container Toolkit", requests=[request]), cdi]


def by_hand(gpu: Gpu) -> Access:
    """What the Container Toolkit would pass, for an engine on this machine that lacks it."""
    return Access(
        name="the host's device nodes",
        devices=[f"{node}:/dev/{node.name}:rwm" for node in driver.device_nodes(gpu)],
        mounts=[
            Mount(f"{folder}/{name}", str(file), type="bind", read_only=True)
            for name, file in driver.libraries().items()
            # tinygrad ignores the loader's path, and searches the usual folders itself.
            for folder in (LIBRARIES, "/usr/local/lib")
        ],
    )

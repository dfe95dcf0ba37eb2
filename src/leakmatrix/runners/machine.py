"""Which cells a machine can serve."""

from collections.abc import Sequence
from dataclasses import replace

from leakmatrix.errors import LeakmatrixError, Unavailable
from leakmatrix.hardware import VENDORS
from leakmatrix.matrix.cells import CUDA_VENDOR, Cell
from leakmatrix.runners.gpus import Gpu, surveys


def needs_gpu(cell: Cell) -> bool:
    return cell.vendor is not None


def fitting(cell: Cell, gpus: Sequence[Gpu]) -> list[Gpu]:
    """Those of `gpus` that can serve a GPU cell. Raises Unavailable if none can."""
    vendor = VENDORS[cell.vendor or CUDA_VENDOR]
    if not (own := [gpu for gpu in gpus if gpu.vendor == vendor.name]):
        raise Unavailable(f"needs an {vendor.label} GPU, and this machine has none")
    if (wanted := cell.driver) is None:
        return own
    if not f"{own[0].driver}.".startswith(f"{wanted.kernel_module}."):
        raise Unavailable(
            f"needs driver {wanted.kernel_module}, and this machine has {own[0].driver}"
        )
    cards = [gpu for gpu in own if (wanted.gpu or "").casefold() in gpu.name.casefold()]
    if not cards:
        names = ", ".join(sorted({gpu.name for gpu in own}))
        raise Unavailable(f"needs the card {wanted.gpu}, and this machine has {names}")
    if not wanted.host:
        return cards
    if why := wanted.why_never(own[0].driver):
        raise Unavailable(why)
    objections = {gpu: vendor.why_not_packaged(gpu) for gpu in cards}
    if all(objections.values()):
        raise Unavailable(objections[cards[0]])
    return [replace(gpu, user_driver=wanted.version) for gpu in cards if not objections[gpu]]


def gpus_for(cell: Cell) -> list[Gpu]:
    """This machine's cards for a GPU cell. A broken driver is an error, since `not-run` passes."""
    cards, _, faults = surveys()[cell.vendor or CUDA_VENDOR]
    try:
        return fitting(cell, cards)
    except Unavailable as error:
        if faults:
            found = "; ".join(fault.found for fault in faults)
            raise LeakmatrixError(f"{found}. To do: {faults[0].remedy}") from error
        raise


def why_not(cell: Cell) -> str | None:
    """Why this machine's hardware cannot serve the cell."""
    try:
        if needs_gpu(cell):
            gpus_for(cell)
    except LeakmatrixError as error:
        return str(error)
    return None

"""Peaks in words."""

from __future__ import annotations

from leakmatrix.model.growth import PeakChange
from leakmatrix.model.meters import Meter, row_of
from leakmatrix.model.records import Outcome
from leakmatrix.model.units import format_bytes


def format_peak(outcome: Outcome, meter: Meter) -> str:
    """`20 MiB heap: 12 MiB held, and a step needs 8 MiB on top`."""
    peak, held, step = outcome.peaks[meter], outcome.held.get(meter), outcome.on_top.get(meter)
    text = f"{'at least ' * (meter in outcome.sampled)}{format_bytes(peak)} {meter}"
    if held is None:
        return text
    if step is not None and peak - held - step > (row_of(meter).peak_floor or 0):
        text += " during the start"
    text += f": {format_bytes(held)} held"
    return text if step is None else f"{text}, and a step needs {format_bytes(step)} on top"


def format_change(change: PeakChange) -> str:
    """`a step's heap peak rose from 8 MiB to 10 MiB (+25%)`."""
    meter, kind, _, before, after = change
    whose = "a step's" if kind == "step" else "the"
    share = ""
    if before >= (row_of(meter).peak_floor or 1):
        times = after / before
        share = f" ({times:,.1f} times)" if times >= 2 else f" ({times - 1:+.0%})"
    way = "rose" if after > before else "fell"
    return f"{whose} {meter} peak {way} from {format_bytes(before)} to {format_bytes(after)}{share}"

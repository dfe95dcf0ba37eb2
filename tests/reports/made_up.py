"""Made-up results for the tests of the reports."""

import json
from dataclasses import replace
from datetime import UTC, datetime, timedelta

from leakmatrix.commands._publish import publish
from leakmatrix.model.axes import Axes
from leakmatrix.model.meters import METERS, unit_of
from leakmatrix.model.records import Curve, Finding, Identity, Outcome, Proof
from leakmatrix.results.merge import merge
from leakmatrix.results.store import WHOLE_CELL, CellResult, Known

LINK = "https://example.org/issues/196"


def reach_beside(*leaking):
    return {m: 16.0 if unit_of(m) == "bytes" else 0.001 for m in METERS if m not in leaking}


def leak(scenario="loop", rate=1024.0, meter="heap", **fields):
    finding = Finding(meter, rate, unit_of(meter), rate * 0.98, rate * 1.02, onset=100)
    fields.setdefault("reach", reach_beside(meter))
    steps = tuple(range(0, 4800, 100))
    values = tuple(int(rate * (step + step % 700 / 5)) for step in steps)
    curves = (Curve(meter, steps, values, (0, 0, 4700, rate * 4760)), Curve("fds", (0, 9), (0, 0)))
    return Outcome(scenario, "leak", findings=(finding,), steps=4700, curves=curves, **fields)


def long_leak(start=0, **rates):
    """A full run's leak on some meters from a step on, with curves thinned as stored ones are."""
    steps = (0, *range(4000, 96_001, 2000))
    rates = rates or {"heap": 1024}
    curves = tuple(
        Curve(meter, steps, tuple(rate * max(0, s - start) for s in steps))
        for meter, rate in rates.items()
    )
    found = (leak(rate=rate, meter=meter).findings[0] for meter, rate in rates.items())
    findings = tuple(replace(finding, onset=max(400, start * 4 // 3)) for finding in found)
    reach = reach_beside(*rates)
    return Outcome("loop", "leak", findings=findings, steps=steps[-1], curves=curves, reach=reach)


def together(first, second):
    return replace(
        first, findings=first.findings + second.findings, curves=first.curves + second.curves
    )


def quick(steps=2400):
    return clean(quick=True, steps=steps, reach={"heap": 16.0, "device": 16.0, "resident": 9000.0})


def clean(scenario="loop", **fields):
    return Outcome(scenario, "clean", **{"steps": 20000, "reach": {"heap": 16.0}, **fields})


def shown(recorded, folder=None):
    """For `publish`, as `run` adds what was recorded."""
    return [(replace(recorded, use="shown"), folder)]


def whole(verdict, reason="no NVIDIA driver on this machine", **fields):
    return Outcome(WHOLE_CELL, verdict, reason=reason, **fields)


def axes(version="1.0", icd="none", driver=None, library="lib", **more):
    words = [library, version, icd, driver, *more.values()]
    name = "-".join(filter(None, words)).replace("@", "-")
    return Axes(id=name, library=library, version=version, icd=icd, driver=driver, **more)


def result(*outcomes, cell=None, day=0, card=None, seen=None, inside=None, **fields):
    identity = Identity("3.12.1", {"numpy": "2.4.1"}, driver=seen, gpu=card)
    fields.setdefault("identity", replace(identity, **inside or {}))
    date = datetime(2026, 3, 1, tzinfo=UTC) + timedelta(days=day)
    return CellResult(cell=cell or axes(), date=date, outcomes=outcomes, **fields)


def table_of(*results, required=()):
    return merge(results, required)


def published(folder, *results, **options):
    """Publish results into `folder`, and return its table.json."""
    paths = [each.save(folder / "cells" / str(n)) for n, each in enumerate(results)]
    code = publish(paths, folder, **options)
    document = json.loads((folder / "table.json").read_bytes())
    assert document["exit_code"] == code
    return document


def showcase(day=0):
    """Two libraries in 30 cells, with every kind of entry."""
    results = []
    for version in ("2023.1", "2024.3", "2025.2", "2026.1.5"):
        for icd in ("pocl-pthreads@5.0", "pocl-pthreads@6.0", "pocl-pthreads@7.1"):
            kernel = "context_with_kernel"
            outcomes = [
                clean("buffers"),
                leak("svm_free", 592) if "6.0" in icd else clean("svm_free"),
                leak(kernel, 2.1e6, log="compiled 1 kernel"),
                clean(f"{kernel}[context made once]", control_of=kernel),
                leak(f"{kernel}[caches cleared]", 4000, control_of=kernel),
                leak(f"{kernel}[other allocator]", 2.1e6, control_of=kernel),
            ]
            cell = axes(version, icd, library="pyopencl")
            command = f"leakmatrix run --only version={version} --only icd={icd}"
            known = {kernel: Known(link=LINK)}
            results.append(result(*outcomes, cell=cell, known=known, command=command))
        results.append(result(whole("not-run"), cell=axes(version, "pocl-cuda", "580", "pyopencl")))
        cell = axes(version, "nvidia", "580", "pyopencl")
        if version == "2026.1.5":
            outcomes = [clean("buffers"), clean("svm_free"), leak(kernel, 549e6, "device")]
            seen = {"card": "NVIDIA H200", "seen": "580.178.04", "recorded": True}
            results.append(result(*outcomes, cell=cell, known=known, day=-9, **seen))
        else:
            results.append(result(whole("not-run"), cell=cell))
    for version in ("0.9.2", "0.10.0", "0.12.0", "0.13.0", "0.14.0"):
        for icd in ("pocl-pthreads@6.0", "pocl-pthreads@7.1"):
            lazy = version in ("0.13.0", "0.14.0")
            outcomes = [leak("slice", 125e3) if lazy else clean("slice"), clean("pool", model=True)]
            proofs = (Proof("heap", True, "moved"), Proof("cl-objects", lazy, "did not move"))
            if (version, icd) == ("0.9.2", "pocl-pthreads@6.0"):
                outcomes = [whole("error", "the build failed", log="ld: cannot find -lOpenCL")]
            cell = axes(version, icd, library="tinygrad")
            results.append(result(*outcomes, cell=cell, proofs=proofs))
    return [replace(each, date=each.date + timedelta(days=day)) for each in results]


HOSTILE = (
    "</script><!--<img src=x onerror=alert(1)>\"' ]]> &amp; | `a` *b* _c_ ~~d~~ [e](f) [red] \\"
)


def hostile():
    """Results with markup in every text."""
    cell = Axes(id="cell", library=HOSTILE, version=HOSTILE, icd=HOSTILE, driver=HOSTILE)
    outcomes = (
        leak(HOSTILE, reason=HOSTILE, log=HOSTILE, link=f"https://example.org/{HOSTILE}"),
        clean(f"{HOSTILE}[{HOSTILE}]", control_of=HOSTILE),
        leak("script", link="javascript:alert(1)"),
        Outcome("- error", "error", reason=f"\n# {HOSTILE}", log=f"\x1b]0;title\x07{HOSTILE}"),
    )
    return [result(*outcomes, cell=cell, card=HOSTILE, command=HOSTILE, commit=HOSTILE)]

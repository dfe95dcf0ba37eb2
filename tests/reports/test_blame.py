"""Blame, on made-up tables whose cause is known."""

import random
from dataclasses import replace
from itertools import product

import pytest
from reports.made_up import axes, clean, leak, result, table_of, whole

from leakmatrix.model.records import Curve
from leakmatrix.reports.grid import grids
from leakmatrix.reports.leak import Leak

VERSIONS = ("0.9.2", "0.12.0", "0.13.0", "0.14.0")
ICDS = ("nvidia", "pocl-cuda", "pocl-pthreads")


def said(*results):
    [grid] = grids(table_of(*results))
    [row] = (row for row in grid.rows if row.scenario == "loop")
    return Leak.of(grid, row).blame


def sentence(leaks, holes=lambda cell: False, **values):
    """Blame in the table of every combination of `values`."""
    results = []
    for combination in product(*values.values()):
        point = dict(zip(values, combination, strict=True))
        cell = axes(**{axis: value for axis, value in point.items() if axis != "card"})
        spot = type("Spot", (), point)
        outcome = whole("not-run") if holes(spot) else leak() if leaks(spot) else clean()
        results.append(result(outcome, cell=cell, card=None if holes(spot) else point.get("card")))
    return said(*results)


@pytest.mark.parametrize(
    ("leaks", "expected"),
    [
        (lambda c: c.version in VERSIONS[2:], "Leaks from 0.13.0 on, on every ICD."),
        (lambda c: c.version in VERSIONS[:2], "Leaks from 0.9.2 to 0.12.0, on every ICD."),
        (lambda c: c.version in VERSIONS[::2], "Leaks only on 0.9.2 and 0.13.0, on every ICD."),
        (lambda c: c.icd == "nvidia", "Leaks only on nvidia, on every version."),
        (
            lambda c: c.icd == "nvidia" and c.version in VERSIONS[2:],
            "Leaks from 0.13.0 on, only with nvidia.",
        ),
        (
            lambda c: c.icd == "nvidia" or c.version in VERSIONS[2:],
            "Leaks on nvidia, and also from 0.13.0 on.",
        ),
        (lambda c: True, "Leaks in all 12 cells measured."),
    ],
)
def test_a_full_table(leaks, expected):
    assert sentence(leaks, version=VERSIONS, icd=ICDS) == expected


@pytest.mark.parametrize(
    ("axis", "values", "expected"),
    [
        ("icd", ("pocl-pthreads@6.0", "pocl-pthreads@7.1", "nvidia"), "on PoCL 6.0"),
        ("driver", ("535", "580"), "on driver 535"),
        ("card", ("Titan V", "K40"), "on Titan V"),
        ("variant", ("opencl", "cuda"), "with variant opencl"),
        ("dependency", ("torch==2.9.1", "torch==2.10.0"), "with torch==2.9.1"),
        ("python", ("3.14t", "3.12.1", "3.14"), "on Python 3.14t"),
        ("icd", ("rocm@6.1", "rocm@6.2"), "on rocm 6.1"),
        ("icd", ("rocm", "our-sdk"), "on rocm"),
        ("icd", ("intel-cpu@2025", "intel-cpu@2026"), "on Intel runtime 2025"),
        ("driver", ("590@580", "580", "595@580"), "on user-mode driver 590"),
    ],
)
def test_every_axis(axis, values, expected):
    said = sentence(lambda c: getattr(c, axis) == values[0], version=VERSIONS, **{axis: values})
    assert said == f"Leaks only {expected}, on every version."


def test_a_dependencys_releases_are_in_order():
    torches = [f"torch=={version}" for version in ("2.8.0", "2.9.1", "2.10.0")]
    said = sentence(lambda c: c.dependency != torches[0], dependency=torches)
    assert said == "Leaks from torch==2.9.1 on."


def test_the_driver_is_not_blamed_for_what_the_icd_explains():
    gpu = result(leak(), cell=axes(icd="nvidia", driver="580"), card="H200")
    cpu = result(clean(), cell=axes(icd="pocl-pthreads"))
    assert said(gpu, cpu) == "Leaks only on nvidia."


def test_cells_that_cannot_tell_name_the_one_that_would():
    said = sentence(
        lambda c: c.icd == "nvidia",
        holes=lambda c: (c.version == "2.0") != (c.icd == "nvidia"),
        version=("1.0", "2.0"),
        icd=("nvidia", "pocl-cuda"),
    )
    assert said == (
        "Leaks on 2.0 with nvidia, but the cells run cannot tell whether it follows the version "
        "or the ICD; lib-1.0-nvidia would settle it."
    )


def test_no_cell_outside_the_matrix_is_advised():
    old = result(leak(), cell=axes(icd="nvidia", driver="535"), card="Titan V")
    new = result(clean(), cell=axes(icd="nvidia", driver="580"), card="H200")
    assert said(old, new).endswith("cannot tell whether it follows the driver or the card.")


def test_a_jump_in_size_is_blamed_too():
    rates = {"0.9": 860, "0.12": 870, "0.13": 1 << 20, "0.14": 1 << 20}
    assert said(*(result(leak(rate=rate), cell=axes(v)) for v, rate in rates.items())) == (
        "Leaks in all 4 cells measured. It leaks 1,200 times as much from 0.13 on."
    )
    assert "times" not in said(result(leak(rate=900)), result(leak(rate=4000), cell=axes("2")))


def test_a_long_list_of_versions_is_no_cause():
    versions = [f"1.{n}" for n in range(30)]
    assert "follows no axis" in sentence(lambda c: c.version[-1] in "147", version=versions)


def test_holes_narrow_the_claim():
    said = sentence(
        lambda c: c.version in VERSIONS[2:],
        holes=lambda c: c.icd == "nvidia" and c.version in VERSIONS[2:],
        version=VERSIONS,
        icd=("nvidia", "pocl-cuda"),
    )
    assert said == (
        "Leaks from 0.13.0 on (measured there only with pocl-cuda); "
        "not measured: lib-0.13.0-nvidia and 1 more."
    )


def test_a_hole_at_the_boundary_is_the_one_named():
    said = sentence(
        lambda c: c.version in VERSIONS[2:],
        holes=lambda c: c.version == "0.12.0" or (c.version, c.icd) == ("0.9.2", "nvidia"),
        version=VERSIONS,
        icd=("nvidia", "pocl-cuda"),
    )
    assert said.endswith("not measured: lib-0.12.0-nvidia and 2 more.")


def test_one_cell_tells_nothing():
    assert sentence(lambda c: True, version=["1.0"]) == "Leaks in the only cell measured."


def test_noise_follows_no_axis():
    chance = random.Random(1)
    versions, drivers = [f"1.{n}" for n in range(10)], [str(n) for n in range(500, 510)]
    said = sentence(lambda c: chance.random() < 0.5, version=versions, driver=drivers)
    assert said.endswith("of 100 cells measured, and follows no axis.")


@pytest.mark.parametrize("seed", range(60))
def test_with_random_holes_the_true_axis_is_named_or_doubt_is(seed):
    chance = random.Random(seed)
    gone = {spot for spot in product(VERSIONS, ICDS) if chance.random() < 0.4}
    gone -= {("0.12.0", "nvidia"), (chance.choice(VERSIONS), "pocl-cuda")}
    said = sentence(
        lambda c: c.icd == "nvidia",
        lambda c: (c.version, c.icd) in gone,
        version=VERSIONS,
        icd=ICDS,
    )
    assert said.startswith("Leaks only on nvidia") or "cannot tell" in said
    assert not gone or "not measured" in said or "would settle it" in said


def test_each_requirement_is_blamed_on_its_own():
    pairs = [f"torch=={t}, numpy=={n}" for t in ("2.9", "2.10") for n in ("1.26", "2.0")]
    found = sentence(lambda c: "numpy==2.0" in c.dependency, dependency=pairs)
    assert found == "Leaks only with numpy==2.0, on every torch version."


def test_the_kernel_module_is_told_from_the_user_mode_driver():
    found = sentence(lambda c: c.driver.endswith("580"), driver=("580", "590@580", "590"))
    assert found == "Leaks only on kernel module 580, on every user-mode driver."


@pytest.mark.parametrize(
    ("leaking", "other", "expected"),
    [
        ({"python": "3.12.1"}, {"python": "3.13.2"}, "Python 3.12"),
        ({"python": "3.12.1"}, {"python": "3.12.9"}, "Python 3.12.1"),
        ({"machine": "aarch64"}, {"machine": "x86_64"}, "aarch64"),
    ],
)
def test_what_the_matrix_does_not_name_is_blamed_as_it_was_seen(leaking, other, expected):
    found = said(result(leak(), inside=leaking), result(clean(), inside=other, day=1))
    assert found == f"Leaks only on {expected}."


@pytest.mark.parametrize(
    ("version", "became", "expected"),
    [
        (".", {}, "working tree"),
        (".", {"version": "fix 1a2b3c4"}, "working tree (fix 1a2b3c4)"),
        ("latest", {"version": "2.1"}, "latest (2.1)"),
    ],
)
def test_a_version_is_named_by_what_it_became(version, became, expected):
    leaking = result(leak(), cell=axes(version), resolved=became)
    assert said(leaking, result(clean())) == f"Leaks only on {expected}."


def test_a_clean_cell_that_was_not_followed_as_far_is_doubted():
    def beside(outcome, leaking=None):
        return said(result(leaking or leak()), result(outcome, cell=axes("2.0")))

    assert beside(clean(steps=300)) == "Leaks only on 1.0."
    assert beside(clean(steps=30, reach={"heap": 4096})).endswith(
        "not judged over the same steps: lib-2.0-none ran 30 steps with a reach of 4 KiB heap, "
        "and could hide it."
    )
    late = replace(leak(), findings=(replace(leak().findings[0], onset=2000),))
    assert "could hide it" in beside(clean(steps=300), late)
    cache = Curve("heap", (0, 2000, 4000, 20000), (0, 2_048_000, 4_096_000, 5_000_000))
    assert "for the first 4,700 and then levelled off" in beside(clean(curves=(cache,)))


def test_a_clean_cell_too_coarse_for_the_leak_puts_no_blame_on_an_axis():
    def beside(*outcomes):
        others = (result(o, cell=axes(f"{n}.0")) for n, o in enumerate(outcomes, 2))
        return said(result(leak()), *others)

    coarse = clean(steps=30, reach={"heap": 4096})
    assert beside(coarse).startswith("Leaks in the only cell that could show it. The cells")
    assert beside(leak(), coarse).startswith("Leaks in both cells that could show it. The cells")
    assert beside(coarse, leak(), clean()).startswith("Leaks from 1.0 to 3.0. The cells")

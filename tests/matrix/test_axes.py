"""The axes beyond the version: Python, dependencies, ICDs, the card and the driver; and tiers."""

from itertools import combinations

import pytest

from leakmatrix.errors import UsageError
from leakmatrix.matrix.matcher import value_matches
from leakmatrix.matrix.tiers import tier_of


def one(load_text, top="", **keys):
    body = ", ".join(f"{key.replace('_', '-')}: {value}" for key, value in keys.items())
    return load_text(f"{top}\nlibraries: {{lib: {{scenarios: scenarios, {body}}}}}").cells


def ids(cells):
    return [cell.axes.id for cell in cells]


def test_python_is_an_axis_and_enters_the_id_only_as_one(load_text):
    cells = one(load_text, "python: [3.12.1, 3.14t]", versions=1)
    assert ids(cells) == ["lib_1_3.12.1_none", "lib_1_3.14t_none"]
    assert [(c.python, c.axes.python) for c in cells] == [("3.12.1",) * 2, ("3.14t",) * 2]
    [cell] = one(load_text, "python: [3.12.1, 3.14t]", versions=1, python="3.10")
    assert (cell.axes.id, cell.axes.python, cell.proves_python) == ("lib_1_none", "3.10", False)


def test_against_takes_every_combination(load_text):
    cells = one(load_text, versions=1, against="{torch: [2.9, 2.10], 'conda:numpy': [1, 2]}")
    assert [cell.axes.dependency for cell in cells] == [
        f"torch=={torch}, numpy=={numpy}" for torch in ("2.9", "2.10") for numpy in "12"
    ]
    assert [package.name for package in cells[0].packages] == ["lib", "torch", "numpy"]


def test_gpu_gives_a_card_and_the_drivers_with_no_opencl(load_text):
    top = "drivers: {580: {runs-on: a}, 590@580: {}}"
    cells = one(load_text, top, versions=1, gpu="true")
    assert ids(cells) == ["lib_1_none_580", "lib_1_none_590-580"]
    assert {(c.vendor, c.icd.library, c.driver.kernel_module, c.driver.runs_on) for c in cells} == {
        ("nvidia", None, "580", ("a",))
    }
    assert [cell.vendor for cell in one(load_text, top, versions=1)] == [None]


def test_a_packaged_driver_does_not_multiply_nvidias_own_icd(load_text):
    cells = one(load_text, "drivers: [580, 590@580]", versions=1, icds="[nvidia, pocl-cuda]")
    assert ids(cells) == ["lib_1_nvidia_580", "lib_1_pocl-cuda_580", "lib_1_pocl-cuda_590-580"]


def test_a_project_defines_an_icd(load_text, project):
    (project / "images").mkdir()
    rows = project / "images/icds.yaml"
    rows.write_text("mine: {vendor: amd, apt: sdk, library: libmine.so, platform: ^Mine}")
    [cell] = one(load_text, "drivers: [580]", versions=1, icds="mine")
    assert (cell.axes.id, cell.icd.apt, cell.machine) == ("lib_1_mine", ("sdk",), "gpu-amd")
    rows.write_text("# none yet")
    assert one(load_text, versions=1)
    rows.write_text("mine:\n  library: libmine.so\n  platform: '('")
    with pytest.raises(UsageError, match=r"icds.yaml:3: .*not a regular expression"):
        one(load_text, versions=1, icds="mine")
    rows.write_text("mine:\n  library: libmine.so\n  platform: '^My\xa0SDK'", "utf-8")
    with pytest.raises(UsageError, match=r"icds.yaml:3: .*no-break space"):
        one(load_text, versions=1, icds="mine")


def test_a_path_takes_extras(load_text, project):
    [cell] = one(load_text, versions="'.[test, cuda]'")
    assert (cell.packages[0].source.path, cell.packages[0].extras) == (project, ("test", "cuda"))


@pytest.mark.parametrize(
    ("axis", "pattern", "matching", "others"),
    [
        ("python", "3.14", ["3.14", "3.14.1"], ["3.14t", "3.14.1t", "3.1"]),
        ("python", "3.14t", ["3.14t", "3.14.1t"], ["3.14", "3.13t"]),
        ("python", ">=3.13", ["3.13", "3.14t"], ["3.12.1", "3.9"]),
        ("driver", "590", ["590", "590.48", "590@580"], ["580", "595@590"]),
        ("driver", "==590", ["590"], ["590.48", "590@580"]),
        ("dependency", "numpy<2", ["torch==2.9, numpy==1.26"], ["torch==1.9, numpy==2.0"]),
    ],
)
def test_patterns(axis, pattern, matching, others):
    assert [value for value in matching + others if value_matches(axis, pattern, value)] == matching


@pytest.mark.parametrize(("tier", "size", "most"), [("pr", 1, 7), ("pairs", 2, 36)])
def test_a_tier_covers_all_with_few_cells_and_on_cpus_where_it_can(load_text, tier, size, most):
    top = "python: [3.11, 3.12, 3.13]\ndrivers: [570, 580]"
    icds = "[nvidia, pocl-cuda, pocl-pthreads, oclgrind]"
    cells = one(load_text, top, versions=[1, 2, 3, 4], against="{a: [1, 2]}", icds=icds)

    def covered(some):
        points = ([pair for pair in cell.axes.values().items() if pair[1]] for cell in some)
        return {each for point in points for each in combinations(point, size)}

    chosen = tier_of(cells, tier)
    assert len(chosen) <= most < len(cells) == 144
    assert covered(chosen) == covered(cells)
    assert covered(c for c in chosen if not c.vendor) == covered(c for c in cells if not c.vendor)


def test_each_librarys_versions_are_in_the_tier(load_text):
    library = "{versions: [1, 2], scenarios: scenarios}"
    assert len(tier_of(load_text(f"libraries: {{a: {library}, b: {library}}}").cells, "pr")) == 4

import re
import shutil

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from leakmatrix.errors import UsageError
from leakmatrix.matrix import loader
from leakmatrix.matrix.cells import Driver, GitRef, LocalPath, Package, Release
from leakmatrix.matrix.icds import parse_icd
from leakmatrix.matrix.ids import cell_id
from leakmatrix.matrix.versions import parse_source
from leakmatrix.secret import reveal


def one_library(*lines, top=""):
    body = "".join(f"    {line}\n" for line in lines)
    return f"icds: none\nlibraries:\n  lib:\n    scenarios: scenarios\n{body}{top}\n"


def ids(matrix):
    return [cell.axes.id for cell in matrix.cells]


def test_only_gpu_icds_are_multiplied_by_drivers(load_text):
    matrix = load_text("""
        python: 3.10
        drivers: {535.10: {gpu: H200, runs-on: big}, 580: }
        icds: [nvidia, pocl-cuda@7.1, pocl-pthreads@6.0]
        libraries:
          lib: {versions: [1.10], scenarios: scenarios}
        exclude: {icd: pocl-cuda, driver: 535}
    """)
    assert ids(matrix) == [
        "lib_1.10_nvidia_535.10",
        "lib_1.10_nvidia_580",
        "lib_1.10_pocl-cuda-7.1_580",
        "lib_1.10_pocl-pthreads-6.0",
    ]
    first, *_, cpu = matrix.cells
    assert first.driver == Driver(version="535.10", gpu="H200", runs_on=("big",))
    assert first.packages == (Package(name="lib", source=Release(version="1.10")),)
    assert (cpu.python, cpu.driver, cpu.axes.driver) == ("3.10", None, None)
    assert (cpu.icd, cpu.axes.icd) == (parse_icd("pocl-pthreads@6.0"), "pocl-pthreads@6.0")


def test_a_gpu_cell_with_no_drivers_takes_any(load_text):
    [cell] = load_text(one_library("icds: nvidia")).cells
    assert (cell.axes.id, cell.driver) == ("lib_latest_nvidia", None)


def test_every_key_of_a_library_reaches_its_cell(load_text, project):
    (project / "build.sh").touch()
    matrix = load_text(
        one_library(
            "package: other",
            "with: ['numpy>=1,<2', helper @ ./scenarios]",
            "conda-with: [gxx, cuda-nvrtc=13.0]",
            "apt: libgomp1",
            "script: build.sh",
            "python: 3.9",
            "memory: 1 GiB",
            "env: {A: 010, B: '', C: no}",
            top="timeout: 20\nmemory: 8g\nbase-image: debian:12",
        )
    )
    [cell] = matrix.cells
    assert cell.packages == (
        Package(name="other", source=Release(version=None)),
        Package(name="helper", source=LocalPath(path=project / "scenarios")),
    )
    assert (cell.pip, cell.conda) == (("numpy>=1,<2",), ("gxx", "cuda-nvrtc=13.0"))
    assert (cell.apt, cell.script) == (("libgomp1",), project / "build.sh")
    assert (cell.python, cell.timeout, cell.memory) == ("3.9", 20, 1 << 30)
    assert cell.env == {"A": "010", "B": "", "C": "no"}
    assert cell.scenarios == (project / "scenarios",)
    assert matrix.base_image == "debian:12"


def test_a_column_splits_by_dependency_and_variant(load_text):
    matrix = load_text(
        one_library(
            "env: {DEV: CPU, LRU: 0}",
            "variants: {cl: {DEV: CL}, plain: }",
            "against: {conda:torch: [2.9.1, 2.10.0]}",
            top="exclude: {dependency: torch<2.10, variant: plain}",
        )
    )
    assert [(c.axes.dependency, c.axes.variant, c.env) for c in matrix.cells] == [
        ("torch==2.9.1", "cl", {"DEV": "CL", "LRU": "0"}),
        ("torch==2.10.0", "cl", {"DEV": "CL", "LRU": "0"}),
        ("torch==2.10.0", "plain", {"DEV": "CPU", "LRU": "0"}),
    ]
    torch = Package(name="torch", source=Release(version="2.9.1", conda=True))
    assert matrix.cells[0].packages[1:] == (torch,)


def test_only_releases_come_from_conda(load_text, project):
    cells = load_text(one_library("conda: lib-cpu", "versions: [1.0, .]")).cells
    assert [cell.packages for cell in cells] == [
        (Package(name="lib-cpu", source=Release(version="1.0", conda=True)),),
        (Package(name="lib", source=LocalPath(path=project)),),
    ]


def test_a_model_installs_nothing_and_its_labels_stay_text(load_text):
    [cell] = load_text(one_library("package: none")).cells
    assert (cell.packages, cell.axes.version) == ((), None)
    label, quoted = "a'\n$(b)", '"a\'\\n$(b)"'
    text = one_library("package: none", f"versions: {quoted}", f"env: {{A: {quoted}}}")
    [cell] = load_text(text).cells
    assert (cell.packages, cell.axes.version, reveal(cell.env["A"])) == ((), label, label)
    assert re.fullmatch("lib_a-b_none_[0-9a-f]{8}", cell.axes.id)


@pytest.mark.parametrize(
    ("text", "url", "ref"),
    [
        ("git+https://example.org/a.git@fix/leak", "https://example.org/a.git", "fix/leak"),
        ("git+ssh://git@example.org/a.git@v1", "ssh://git@example.org/a.git", "v1"),
        ("git+ssh://git@example.org/a.git", "ssh://git@example.org/a.git", "HEAD"),
        ("git+scenarios@main", "{here}/scenarios", "main"),
        ("git+{here}/scenarios@main", "{here}/scenarios", "main"),
    ],
)
def test_git_refs(project, text, url, ref):
    text, url = (each.format(here=project.as_uri()) for each in (text, url))
    assert parse_source(text, project) == GitRef(url=url, ref=ref)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("verions: [1]", "unknown key 'verions'; did you mean 'versions'"),
        ("scenarios: scenarios", "'scenarios' is repeated; it is first at matrix.yaml:4"),
        ("Scenarios: scenarios", "'Scenarios' is repeated"),
        ("script: scenarois/loop.py", "does not exist .* did you mean 'scenarios'"),
        ("script: scenarios", "is not a file"),
        ("icds: [pocl-pthread]", "did you mean 'pocl-pthreads'"),
        ("icds: [nvidia@1]", "only an ICD that has `conda` or `apt`"),
        ("icds: [nvidia, NVIDIA]", "is repeated"),
        ("versions: []", "is empty"),
        ("versions: [1.0, 1.0]", "is repeated"),
        ("versions: [lastest]", "did you mean 'latest'"),
        ("versions: ['>=1']", "is not one release"),
        ("versions: ['1.0$(id)']", "is not one release"),
        ("versions: git+https://example.org/a@--help", "not the name of a branch"),
        ("package: a b", "not the name of a package"),
        ("conda: true", "name on conda-forge"),
        ("with: [numpy>=1,<2]", "comma in quotes"),
        ("with: --pre", "not a requirement"),
        ("conda-with: other::gxx", "not a conda-forge package"),
        ("apt: 'a; b'", "not the name of a Debian package"),
        ("python: 3.8", "from 3.9 on"),
        ("python: 3.12t", "from 3.9 on"),
        ("python: [3.12, 3.12]", "is repeated"),
        ("gpu: maybe", "true or false"),
        ("must-see: 0", "more than 0"),
        ("index: pypi", "not the address"),
        ("timeout: 0", "more than 0"),
        ("timeout: nan", "not a plain number"),
        ("memory: 4096", "too little"),
        ("env: {A B: 1}", "environment variable"),
        ("env: {FLAGS: a,b}", "a value is missing"),
        ("against: {a: 1, 'conda:a': 2}", "is repeated"),
    ],
)
def test_a_mistake_in_a_library_names_its_line(load_text, line, message):
    with pytest.raises(UsageError, match=rf"^matrix.yaml:5: .*{message}"):
        load_text(one_library(line))


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("known_leaks: []", "did you mean 'known-leaks'"),
        ("defaults: &a {}", "x-defaults"),
        ("drivers: [r580]", "numbers and dots"),
        ("exclude: [{library: lbi}]", "did you mean 'lib'"),
        ("exclude: [{libary: lib}]", "did you mean 'library'"),
        ("exclude: [{version: [latest, 2]}]", "no cell has the version '2'"),
        ("exclude: [{}]", "every cell"),
        ("exclude: [{icd: none}]", "leaves no cell"),
        ("known-leaks: [{scenario: loop, icd: nvidia}]", "no cell has the icd"),
        ("known-leaks: [{scenario: looop}]", "did you mean 'loop'"),
        ("known-leaks: [{scenario: []}]", "is empty"),
        ("known-leaks: [{link: 'https://example.org'}]", "needs a `scenario`"),
        ("known-leaks: [{scenario: loop, link: see above}]", "http or https"),
        ("known-leaks: [{scenario: loop, up-to: }]", "is empty"),
        ("known-leaks: [{scenario: loop, up-to: {haep: 1}}]", "did you mean 'heap'"),
        ("known-leaks: [{scenario: loop, up-to: {heap: 3 MiBs}}]", "not a size"),
        ("known-leaks: [{scenario: loop, up-to: {fds: 3 MiB}}]", "not a plain number"),
    ],
)
def test_a_mistake_at_the_top_level_names_its_line(load_text, line, message):
    with pytest.raises(UsageError, match=rf"^matrix.yaml:5: .*{message}"):
        load_text(one_library(top=line))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("icds: none", "`libraries`"),
        ("{icds: none, libraries: {lib: {scenarios: []}}}", "no `scenarios`"),
    ],
)
def test_required_keys(load_text, text, message):
    with pytest.raises(UsageError, match=message):
        load_text(text)


def test_two_cells_never_share_an_id(load_text):
    with pytest.raises(UsageError, match="two cells would have the id lib_a-1_none"):
        load_text(one_library("package: none", "versions: [a-1, a@1]"))


def test_ids_do_not_depend_on_where_the_project_lies(load_text, project, tmp_path_factory):
    here = load_text(one_library("versions: [., ./scenarios, git+.@main]"))
    copy = shutil.copytree(project, tmp_path_factory.mktemp("moved") / "déjà vu")
    there = loader.load(copy / "matrix.yaml")
    assert ids(here) == ids(there)
    assert there.cells[0].packages[0].source == LocalPath(path=copy)


@settings(derandomize=True, deadline=None, database=None)
@given(st.lists(st.text(min_size=1) | st.text("a./", min_size=30), min_size=1, max_size=6))
def test_any_text_gives_a_safe_id(values):
    name = cell_id(*values)
    assert re.fullmatch(r"[a-z0-9][a-z0-9._-]{0,99}", name)
    assert name != cell_id(*values[:-1], values[-1] + "?")

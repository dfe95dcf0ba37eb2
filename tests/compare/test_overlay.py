"""`--python` and `--image`, in environments that already hold a copy of the library."""

import io
import subprocess
import sys
import tarfile
import uuid
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import pytest
from compare import library
from compare.library import SOURCE, commit, source
from runners.engines import PYTHON, root_file_system
from trees import git, write

from leakmatrix import cli
from leakmatrix.compare.cells import Checkout
from leakmatrix.compare.sources import changed_sources
from leakmatrix.environments.engine import connect
from leakmatrix.errors import BuildError, Unavailable
from leakmatrix.matrix.loader import load
from leakmatrix.runners import builds, fingerprint
from leakmatrix.runners.base import in_cell
from leakmatrix.runners.builds import built, using
from leakmatrix.runners.choice import choose_runner
from leakmatrix.runners.measure import Options
from leakmatrix.runners.probing import gather

# As scikit-build-core and meson-python make an install editable.
FINDER = """\
import importlib.util, os, sys

class Editable:
    def find_spec(self, name, path=None, target=None):
        stem = os.path.join(%r, *name.split("."))
        for file in filter(os.path.exists, (stem + "/__init__.py", stem + ".py")):
            return importlib.util.spec_from_file_location(name, file)

sys.meta_path.insert(0, Editable())
"""


@pytest.fixture
def top(tmp_path, monkeypatch):
    library.create(tmp_path / "my tiny", other=0)
    monkeypatch.chdir(tmp_path / "my tiny")
    return tmp_path / "my tiny"


@pytest.fixture
def site(top, tmp_path):
    """Of a new environment, in which the working tree is installed as editable."""
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "env"], check=True)
    (site,) = tmp_path.glob("env/lib/python*/site-packages")
    files = {"_editable.py": FINDER % str(top / "src"), "tiny.pth": "import _editable\n"}
    files["tiny-0.1.dist-info/METADATA"] = "Name: tiny\nVersion: 0.1\n"
    write(site, files | {"tiny-0.1.dist-info/top_level.txt": "tiny\nrenamed\n", "renamed.py": ""})
    return site


def python_of(site):
    return str(site.parents[2] / "bin/python")


def place_in(**existing):
    matrix = load("matrix.yaml")
    return in_cell(matrix.cells[0], choose_runner("auto", matrix, **existing, overlays=True))


def printed(place, folder, code):
    write(folder, {"ask/ask.py": code})
    return place.script(folder / "ask/ask.py").strip()


def test_nothing_of_the_environments_own_copy_can_be_imported(top, site, tmp_path):
    write(top, {"src/tiny/not_in_the_wheel.py": ""})
    write(site, {"sitecustomize.py": "import sys; sys.customised = True"})
    ask = f"""\
import sys
sys.path.insert(0, {str(top / "src")!r})
import tiny
print("overlays" in tiny.__file__, sys.customised)
for name in ("tiny.not_in_the_wheel", "renamed"):
    try:
        print(__import__(name))
    except ImportError:
        print("absent")
"""
    said = printed(place_in(python=python_of(site)), tmp_path, ask)
    assert said.split() == ["True", "True", "absent", "absent"]


@pytest.mark.parametrize("fault", ["imported at the start", "isolated"])
def test_a_cell_in_which_the_overlay_loses_has_no_verdict(top, site, fault):
    python = Path(python_of(site))
    if fault == "isolated":
        (python := python.with_name("wrapper")).write_text(
            f'#!/bin/sh\nexec {python_of(site)} -E "$@"'
        )
        python.chmod(0o755)
    else:
        write(site, {"zz.pth": "import tiny\n"})
    place = place_in(python=str(python))
    (mismatch,) = gather(place.records(place.job)).identity.mismatches
    assert ("ignores PYTHONPATH" if fault == "isolated" else "when Python starts") in mismatch


def test_a_missing_back_end_is_named(top, site):
    write(top, {"pyproject.toml": library.PYPROJECT.replace('"backend"', '"absent.api"')})
    with pytest.raises(BuildError, match=r"cannot build tiny: No module named 'absent'.*requires"):
        place_in(python=python_of(site))


def test_a_back_end_is_lent_and_the_environment_is_left_as_it_was(top, site, tmp_path, monkeypatch):
    monkeypatch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)
    write(tmp_path, {"lent/lent.py": library.BACKEND})
    monkeypatch.setattr(builds, "tool_folder", lambda *_: tmp_path / "lent")
    settings = library.PYPROJECT.replace('"backend"', '"lent"').replace("[]", '["lent>1"]')
    write(top, {"pyproject.toml": settings})
    before = sorted([*site.rglob("*"), *top.rglob("*")])
    place = place_in(python=python_of(site))
    assert "overlays" in printed(place, tmp_path, "import tiny; print(tiny.__file__)")
    assert sorted([*site.rglob("*"), *top.rglob("*")]) == before


def test_an_environment_that_holds_the_library_is_not_compared_with_itself(top, site, capsys):
    write(top, {"matrix.yaml": "libraries:\n  app: {package: none, scenarios: [scenarios]}\n"})
    assert cli.main(["compare", "main", "--quick", "--python", python_of(site)]) == 2
    assert "add its folder" in capsys.readouterr().err


def test_the_fingerprint_follows_the_environment_and_not_the_tree(top, site):
    def taken():
        return fingerprint.of(Path(python_of(site)), [top])

    write(site, {"path.pth": f"{top / 'src'}\n"})
    first = taken()
    write(top, {SOURCE: source(other=64)})
    assert taken() == first
    write(site, {"renamed.py": "EDITED = True"})
    assert taken() != first


def test_a_native_build_reuses_objects_and_only_its_own_library_counts(top, site, tmp_path):
    code = {"a.c": "int a(void) { return 1; }", "b.c": "int b(void) { return 2; }"}
    command = "ccache -z; cc -fPIC -c a.c; cc -fPIC -c b.c; cc -shared -o libab.so a.o b.o"
    command += "; ccache --print-stats > stats"
    place = place_in(python=python_of(site))
    write(tmp_path / "base", code)
    write(tmp_path / "branch", code | {"b.c": "int b(void) { return 3; }"})
    base, branch = (built(place, tmp_path / side, command) for side in ("base", "branch"))
    assert "\ndirect_cache_hit\t1\n" in (branch / "stats").read_text()
    assert not list((tmp_path / "branch").glob("*.o"))

    place = using(using(place, base), branch)
    assert printed(place, tmp_path, "import ctypes; print(ctypes.CDLL('libab.so').b())") == "3"
    (site / "libab.so").write_bytes((base / "libab.so").read_bytes())
    write(top, {"scenarios/other.py": f"import ctypes\nstep = ctypes.CDLL('{site}/libab.so').b"})
    job = replace(place.job, files=(str(top / "scenarios/other.py"),), quick=True)
    (outcome,) = gather(place.records(job)).outcomes
    assert (outcome.verdict, "not the copy that was built" in outcome.reason) == ("error", True)


def on_the_branch(top, python, files):
    """The outcomes of a comparison's first look, after these changes."""
    base = Checkout(top, top.with_name("base"))
    git(top, "clone", "--quiet", top, base.folder)
    write(top, files)
    place = place_in(python=python)
    options = Options(quick=True, checkout=str(top), changed=changed_sources(base, "HEAD"))
    job = replace(options.applied_to(place.job), files=(str(top / "scenarios/other.py"),))
    return gather(place.records(job)).outcomes


C_LIBRARY = """\
namespace shop {
struct Cart { int add(int); };
int Cart::add(int n) { return n; }
int total(int n)
{
    return n;
}
}
extern "C" int work(void) { return 1; }
"""


@pytest.mark.parametrize(("edited", "is_copy"), [("lib/work.cpp", True), ("demo.cpp", False)])
def test_a_c_library_that_no_side_builds(top, site, edited, is_copy):
    step = f"import ctypes\nstep = ctypes.CDLL('{site}/libany.so').work"
    demo = "int total(int n) { return n; }\nint main() {}"
    commit(top, {"lib/work.cpp": C_LIBRARY, "demo.cpp": demo, "scenarios/other.py": step})
    subprocess.run(["cc", "-shared", "-s", "lib/work.cpp", "-o", site / "libany.so"], check=True)
    (outcome,) = on_the_branch(top, python_of(site), {edited: "// edited"})
    assert (outcome.verdict == "error") == is_copy
    assert ("the change to lib/work.cpp cannot show" in outcome.reason) == is_copy


def test_an_application_on_the_environments_path(top, site, monkeypatch):
    """Its first scenario is skipped, so the others are forks that have imported nothing."""
    steps = """\
import app.core, leakmatrix
@leakmatrix.scenario
def first(): leakmatrix.require(False, "no card")
@leakmatrix.scenario
def second(): return int
"""
    app = {"app/__init__.py": "", "app/core.py": ""}
    matrix = "libraries:\n  app: {package: none, scenarios: [scenarios]}\n"
    commit(top, app | {"matrix.yaml": matrix, "scenarios/other.py": steps})
    write(top.with_name("deployed"), app)
    monkeypatch.setenv("PYTHONPATH", str(top.with_name("deployed")))
    first, second = on_the_branch(top, python_of(site), {"app/core.py": "EDITED = True"})
    assert (first.verdict, second.verdict) == ("skipped", "error")
    assert "the change to app/core.py cannot show" in second.reason


def test_a_child_that_ignores_the_overlay(top, site):
    write(site, {"tiny.pth": "", "tiny/__init__.py": ""})
    step = "import os, sys\nos.system(f'{sys.executable} -I -c \"import tiny\"')\ndef step(): pass"
    (outcome,) = on_the_branch(top, python_of(site), {"scenarios/other.py": step})
    assert (outcome.verdict, "not the copy that was built" in outcome.reason) == ("error", True)


@pytest.fixture
def image():
    """Its user is not root, and its path has a copy of the library that does not leak."""
    try:
        client = connect()
    except Unavailable as error:
        pytest.skip(str(error))
    archive, code = io.BytesIO(root_file_system()), source(other=0).encode()
    with tarfile.open(fileobj=archive, mode="a") as tar:
        (entry := tarfile.TarInfo("app/tiny/__init__.py")).size = len(code)
        tar.addfile(entry, io.BytesIO(code))
    tag, changes = f"overlay-test-{uuid.uuid4().hex[:12]}", ["USER 1234", "ENV PYTHONPATH=/app"]
    with closing(client):
        client.api.import_image_from_data(archive.getvalue(), repository=tag, changes=changes)
        yield tag
        client.api.remove_image(tag, force=True)


@pytest.mark.slow
def test_the_gate_in_an_image(top, image):
    top.chmod(0o700)
    (top / "scenarios").chmod(0o700)
    commit(top, {SOURCE: source(other=2000)})
    code = cli.main(["compare", "HEAD^", "--quick", "--image", image, "--python", PYTHON])
    comment = Path("reports/compare/comment.md").read_text()
    assert (code, "base: clean" in comment, "--overlay" in comment) == (1, True, True), comment

"""Source builds, through a build back end that takes no download."""

import json
import shutil
import subprocess
from dataclasses import replace
from pathlib import Path

import pytest
from environments.projects import cell, commit, local, wheel
from trees import write

from leakmatrix.environments import plan
from leakmatrix.environments.builders import FolderBuilder
from leakmatrix.environments.environment import Installed
from leakmatrix.environments.recipe import Recipe
from leakmatrix.matrix.cells import GitRef, LocalPath, Package, Release
from leakmatrix.matrix.icds import parse_icd

pytestmark = pytest.mark.slow

BACK_END = """
import importlib.metadata, json, subprocess, uuid, zipfile

def build_wheel(folder, *_, **__):
    subprocess.run("$CC -shared -Wl,-s a.c -o a.so && strip a.so", shell=True, check=True)
    tools = {each.name: each.version for each in importlib.metadata.distributions()}
    with zipfile.ZipFile(f"{folder}/made-1-py3-none-any.whl", "w") as wheel:
        wheel.write("a.so")
        wheel.write("shipped.py")
        wheel.writestr("made.json", json.dumps({"build": uuid.uuid4().hex, **tools}))
        about = "Name: made\\nVersion: 1\\nProvides-Extra: test\\n"
        about += "Requires-Dist: six; extra == 'test'"
        wheel.writestr("made-1.dist-info/METADATA", f"Metadata-Version: 2.1\\n{about}\\n")
        wheel.writestr("made-1.dist-info/WHEEL", "Wheel-Version: 1.0\\nRoot-Is-Purelib: true\\n")
        wheel.writestr("made-1.dist-info/RECORD", "")
    return "made-1-py3-none-any.whl"
"""
PYPROJECT = """[build-system]
requires = [  # a ] in a comment
  %s
]
build-backend = "back_end"
backend-path = ["."]
"""
FILES = {
    "pyproject.toml": PYPROJECT % "",
    "back_end.py": BACK_END,
    "a.c": "static int inner_frame(void) { return 1; } int outer(void) { return inner_frame(); }",
    "shipped.py": "",
    "scenario.py": "",
}


def resolve(**fields):
    return plan.resolve(Recipe.of(cell(**fields)))


def installed(resolved, name):
    return next(resolved.file_sets[-1].folder().glob(f"lib/*/site-packages/{name}")).read_bytes()


def test_a_source_keeps_its_symbols_gets_its_extras_and_tells_its_commit(tmp_path):
    head = commit(tmp_path, FILES)
    tree = Package(name="made", source=LocalPath(path=tmp_path), extras=("test",))
    resolved = resolve(packages=(tree,))
    assert b"inner_frame" in installed(resolved, "a.so")
    assert [pin.partition("==")[0] for pin in resolved.pins.pip] == ["six"]
    assert resolved.installed == (Installed(name="made", version="1", commit=head, branch="main"),)
    write(tmp_path, {"b.c": ""})
    assert resolve(packages=(tree,)).installed[0].edited
    main = replace(tree, source=GitRef(url=tmp_path.as_uri(), ref="main"))
    assert resolve(packages=(main,)).installed == (
        Installed(name="made", commit=head, branch="main"),
    )


def test_one_compile_serves_other_icds_and_scenarios_until_the_wheel_holds_the_scenario(tmp_path):
    def wheels(icd, scenario):
        fields = {"icd": parse_icd(icd), "scenarios": (tmp_path / scenario,)}
        return resolve(packages=local("made", tmp_path), **fields).file_sets[-1].key

    write(tmp_path, FILES)
    first = wheels("pocl-pthreads@6.0", "scenario.py")
    write(tmp_path, {"scenario.py": "# edited"})
    assert wheels("oclgrind", "scenario.py") == first
    second = wheels("oclgrind", "shipped.py")
    write(tmp_path, {"shipped.py": "# edited"})
    assert wheels("oclgrind", "shipped.py") != second


def test_build_with_wins_over_an_archives_own_requirements_and_adds_to_them(tmp_path):
    write(tmp_path / "made-1", FILES | {"pyproject.toml": PYPROJECT % "'six>=1.16', 'idna'"})
    archive = Path(shutil.make_archive(tmp_path / "made-1", "gztar", tmp_path, "made-1"))
    fields = {"build_with": ("six==1.15.0", "iniconfig>=2.1"), "exclude_newer": "2024-01-01"}
    tools = json.loads(installed(resolve(packages=local("made", archive), **fields), "made.json"))
    assert (tools["six"], tools["idna"], "iniconfig" in tools) == ("1.15.0", "3.6", True)


def test_a_date_holds_back_all_but_an_exact_version():
    resolved = resolve(pip=("idna", "six==1.17.0"), exclude_newer="2024-01-01T00:00:00Z")
    assert resolved.pins.pip == ("idna==3.6", "six==1.17.0")


def index(folder, value, version):
    (folder / "tiny").mkdir(parents=True)
    name = wheel(folder / "tiny", value, version=version).name
    write(folder, {"tiny/index.html": f'<a href="{name}">{name}</a>'})
    return folder.as_uri()


def test_the_indexes_decide_what_a_requirement_means(tmp_path, monkeypatch):
    def prints(version=None, **fields):
        tiny = (Package(name="tiny", source=Release(version=version)),)
        built = FolderBuilder().build(cell(packages=tiny, **fields))
        return subprocess.check_output(f"{built.location}/bin/tiny"), built.installed[0].version

    cpu, cuda = index(tmp_path / "cpu", 1, "1.0+cpu"), index(tmp_path / "cuda", 2, "1.0+cu128")
    monkeypatch.setenv("PIP_INDEX_URL", cpu)
    assert prints("1.0") == (b"1\n", "1.0+cpu")
    monkeypatch.setenv("PIP_INDEX_URL", cuda)
    assert prints("1.0") == (b"2\n", "1.0+cu128")
    monkeypatch.setenv("PIP_INDEX_URL", index(tmp_path / "newer", 3, "2.0"))
    monkeypatch.setenv("PIP_EXTRA_INDEX_URL", cpu)
    assert prints() == (b"3\n", "2.0")  # as pip would
    assert prints(index=(cuda,)) == (b"2\n", "1.0+cu128")


def test_a_dependency_from_a_url_is_pinned_to_it(tmp_path):
    url = wheel(tmp_path).as_uri()
    assert resolve(pip=(f"tiny @ {url}",)).pins.pip == (f"tiny @ {url}",)

"""`latest` and branches mean the newest, and say so when a lock or a bundle holds them."""

import json
import shutil
from pathlib import Path

import pytest
from environments.forge import forge
from environments.projects import cell, commit, source, wheel

from leakmatrix.environments import conda, plan, store
from leakmatrix.environments.bundle import Bundle
from leakmatrix.environments.recipe import Recipe
from leakmatrix.errors import BuildError
from leakmatrix.matrix.cells import GitRef, Package, Release
from leakmatrix.matrix.loader import load

RELEASED = Path(__file__).parents[1] / "released/0.1.0"
LATEST = Package(name="tiny", source=Release(version=None))


@pytest.fixture
def run(monkeypatch):
    """Resolve as a new run does, which takes no answer of an earlier one for the newest."""
    monkeypatch.setattr(store, "age_of_run", lambda: 0)
    monkeypatch.setenv("UV_HTTP_RETRIES", "0")
    return lambda locked=None, **fields: plan.resolve(Recipe.of(cell(**fields)), locked)


@pytest.mark.slow
def test_a_new_release_is_taken_with_the_locks_other_packages_if_it_can_do_with_them(run, tmp_path):
    def release(name, version, requires=None):
        wheel(tmp_path / "simple" / name, name=name, version=version, requires=requires)

    with forge(tmp_path, lambda *_: True) as url:
        fields = {"packages": (LATEST,), "index": (f"{url}/simple",)}
        release("tiny", "1000", "part")
        release("part", "1000")
        locked = run(**fields).pins
        release("part", "2000")
        assert (run(locked, **fields).pins, run(locked, **fields).notes) == (locked, ("locked",))
        release("tiny", "2000", "part")
        moved = run(locked, **fields)
        assert moved.pins.pip == ("part==1000", "tiny==2000")
        assert moved.notes == ("past its lock, at tiny 2000",)
        held = plan.resolve(moved.recipe, locked, hold=True)
        assert (held.pins, held.notes) == (locked, ("locked, held at tiny 1000",))
        release("tiny", "3000", "part>=2000")
        assert run(locked, **fields).pins.pip == ("part==2000", "tiny==3000")


@pytest.mark.slow
def test_the_lock_stands_in_for_a_server_that_is_gone_and_says_so(run, tmp_path, capsys):
    locked = plan.Pins(conda=run().pins.conda, pip=("tiny==1",))
    with forge(tmp_path, lambda *_: True) as gone:
        pass
    held = run(locked, packages=(LATEST,), index=(gone,))
    assert held.pins == locked
    assert held.notes == ("locked, held at tiny 1",)
    assert "are as locked, and newer ones may be out" in capsys.readouterr().err


@pytest.mark.slow
def test_a_branch_moves_past_its_lock_even_to_a_commit_that_does_not_build(run, tmp_path):
    commit(tmp_path, source("tiny", f"# {tmp_path}"))
    main = (Package(name="tiny", source=GitRef(url=tmp_path.as_uri(), ref="main")),)
    locked = run(packages=main).pins
    head = commit(tmp_path, {"tiny.py": ""})
    assert run(locked, packages=main).installed[0].commit == head
    commit(tmp_path, {"back_end.py": "broken"})
    with pytest.raises(BuildError, match="cannot build tiny"):
        run(locked, packages=main)


def test_a_conda_package_moves_only_when_it_is_itself_newer(run, monkeypatch, cache):
    def channel(**versions):
        files = (f"noarch/{name}-{version}-0.conda" for name, version in versions.items())
        packages = tuple(conda.CondaPackage(file=file, sha256="") for file in files)
        monkeypatch.setattr(conda, "solve", lambda *_, **__: packages)

    tiny = (Package(name="tiny", source=Release(version=None, conda=True)),)
    channel(python="3.12.1", tiny="1")
    locked = run(packages=tiny).pins
    channel(python="3.12.2", tiny="1")
    assert run(locked, packages=tiny).pins == locked
    channel(python="3.12.2", tiny="2")
    assert run(locked, packages=tiny).installed[0].version == "2"


def test_a_bundle_says_where_it_holds_latest(tmp_path, capsys):
    shutil.copytree(RELEASED, tmp_path, dirs_exist_ok=True)
    file = tmp_path / "matrix.yaml"
    file.write_text(file.read_text().replace("3.0.2", "latest"))
    recipe, index = (
        Recipe.of(load(file).cells[0]),
        json.loads((tmp_path / "bundle.json").read_text()),
    )
    (entry,) = index["folders"].values()
    entry["installed"] = [{"name": "markupsafe", "version": "3.0.2"}]
    index["folders"] = {store.digest(recipe.key, None, []): entry}
    (tmp_path / "bundle.json").write_text(json.dumps(index))
    Bundle(tmp_path).plan(recipe)
    assert "holds latest of markupsafe at 3.0.2" in capsys.readouterr().err

"""`build`, `lock` and `clean`, as a user runs them."""

import fcntl
import json
import resource
import subprocess
import time
import uuid
from pathlib import Path

import pytest
from environments.projects import commit, leakmatrix, matrix, start, wheel
from trees import git, write

from leakmatrix.environments import base, store
from leakmatrix.environments.layers import Layers

pytestmark = pytest.mark.slow

LOCAL = ("build", "--runner", "local", "-f")
SETUP = "from setuptools import setup; setup(name='tiny', version='1', py_modules=['tiny'])"


def location(out):
    (line,) = out.splitlines()
    return line.partition(" ")[2]


def output_of(folder, *command):
    return subprocess.check_output([f"{folder}/bin/{command[0]}", *command[1:]], text=True).strip()


@pytest.mark.parametrize("runner", ["local", "docker"])
def test_a_second_build_takes_no_network(runner, tmp_path, no_network):
    proxies, requests = no_network
    build = ("build", "--runner", runner, "-f", matrix(tmp_path, "package: six, versions: 1.16.0"))
    assert leakmatrix(*build)[0] == leakmatrix(*build, **proxies)[0]
    assert requests == []


def test_a_failed_build_costs_its_cell_alone(tmp_path):
    file = matrix(tmp_path, "package: six, versions: [0.0.404, 1.16.0]")
    out, err = leakmatrix(*LOCAL, file, code=3)
    assert "1.16.0" in out
    assert "0.0.404" not in out
    assert "no version of six==0.0.404" in err


def test_a_killed_build_is_redone_once_by_two_runs_at_once(tmp_path):
    script = f'cd "{tmp_path}"; exec 9>>starts; flock 9; echo >&9\n[ -e go ] || sleep 600\n'
    script += 'touch "$CONDA_PREFIX/done"'
    file = matrix(
        write(tmp_path, {"build.sh": script, "starts": ""}), "package: none, script: build.sh"
    )
    with start(*LOCAL, file) as victim:
        while not (tmp_path / "starts").read_text():
            assert victim.poll() is None
            time.sleep(0.05)
        victim.kill()
    with (tmp_path / "starts").open() as starts:
        fcntl.flock(starts, fcntl.LOCK_EX)  # is granted once the script has died too
    (tmp_path / "go").touch()
    runs = [start(*LOCAL, file) for _ in range(2)]
    (folder,) = {Path(location(run.communicate()[0])) for run in runs}
    assert (folder / "done").exists()
    assert (tmp_path / "starts").read_text() == "\n\n"
    store.remove(folder)


def test_a_bundle_builds_with_no_network_even_after_failed_tries(tmp_path, no_network):
    proxies, requests = no_network
    file = matrix(tmp_path, f"versions: ./{wheel(tmp_path, 7, 'six==1.16.0').name}")
    leakmatrix(*LOCAL, file, "--export", tmp_path / "out")
    bundle = (tmp_path / "out").rename(tmp_path / "carried é")
    there = {**proxies, "LEAKMATRIX_CACHE": tmp_path / "the cache", "LEAKMATRIX_BUNDLE": bundle}

    (python,) = bundle.glob("conda/*/python-3*")
    whole = python.read_bytes()
    python.write_bytes(whole[: len(whole) // 2])  # as after a broken download
    assert "cannot install" in leakmatrix(*LOCAL, file, code=3, **there)[1]
    python.write_bytes(whole)

    with start(*LOCAL, file, **there) as cramped:  # its writes fail, as on a full disk
        resource.prlimit(cramped.pid, resource.RLIMIT_FSIZE, (1 << 20, 1 << 20))
        assert "not built" in cramped.communicate()[1]

    folder = location(leakmatrix(*LOCAL, file, **there)[0])
    assert output_of(folder, "tiny") == "7"
    assert output_of(folder, "python", "-c", "import six; print(six.__version__)") == "1.16.0"
    assert requests == []
    wheel(tmp_path, 8)
    assert "does not hold this cell" in leakmatrix(*LOCAL, file, code=3, **there)[1]


def test_a_bundle_brings_its_images(tmp_path, client, no_network):
    file = matrix(tmp_path, f"versions: ./{wheel(tmp_path, uuid.uuid4().int).name}")
    build = ("build", "--runner", "docker", "-f", file)
    tag = location(leakmatrix(*build, "--export", tmp_path / "out")[0])
    client.images.remove(tag)
    there = {"LEAKMATRIX_CACHE": tmp_path / "cache", "LEAKMATRIX_BUNDLE": tmp_path / "out"}
    assert location(leakmatrix(*build, **there, **no_network[0])[0]) == tag
    assert client.containers.run(tag, "tiny", network_mode="none", remove=True).strip().isdigit()
    client.images.remove(tag)


def test_a_lock_holds_a_tag_and_a_dependency_until_it_is_stale(tmp_path):
    commit(tmp_path / "lib", {"setup.py": SETUP, "tiny.py": "value = 1"})
    git(tmp_path / "lib", "tag", "v1")
    library = "versions: git+./lib@v1, with: six"
    file, lock = matrix(tmp_path, library), tmp_path / "images/matrix.lock"
    leakmatrix("lock", "-f", file)
    text = lock.read_text()
    assert "://" not in text
    assert str(tmp_path) not in text
    content = json.loads(text)
    assert content["base"]["debs"] or content["base"]["digest"]

    (entry,) = content["recipes"].values()
    entry["pip"] = ["six==1.15.0"]  # as if locked when that was the latest
    lock.write_text(json.dumps(content, indent=1), encoding="utf-16", newline="\r\n")
    commit(tmp_path / "lib", {"tiny.py": "value = 2"})
    git(tmp_path / "lib", "tag", "--force", "v1")
    folder = location(leakmatrix(*LOCAL, file)[0])
    show = "import six, tiny; print(six.__version__, tiny.value)"
    assert output_of(folder, "python", "-c", show) == "1.15.0 1"

    stale = leakmatrix(*LOCAL, matrix(tmp_path, library + "<2"), code=2)[1]
    assert f"{lock} is stale for tiny" in stale
    lock.write_text('{"format": 2}')
    assert "has lock format 2" in leakmatrix(*LOCAL, file, code=2)[1]


def test_a_lock_keeps_two_local_repositories_apart(tmp_path):
    first = commit(tmp_path / "upstream", {"setup.py": SETUP, "tiny.py": "value = 1"})
    second = commit(tmp_path / "fork", {"setup.py": SETUP, "tiny.py": "value = 2"})
    file = matrix(tmp_path, "versions: [git+./upstream@main, git+./fork@main]")
    leakmatrix("lock", "-f", file)
    recipes = json.loads((tmp_path / "images/matrix.lock").read_text())["recipes"]
    assert {entry["commits"]["tiny"] for entry in recipes.values()} == {first, second}


def test_clean_removes_what_is_ours_and_nothing_else(tmp_path, client, monkeypatch):
    layers = Layers(client)
    shared = base.find(layers, base.BasePin()).image
    monkeypatch.setenv("LEAKMATRIX_CACHE", str(cache := tmp_path / "cache"))
    ours, theirs = f"leakmatrix:{uuid.uuid4().hex}", f"my-own:{uuid.uuid4().hex}"
    layers.add(shared, ours, None)
    layers.add(ours, theirs, None, labels={"mine": "yes"})
    folder = store.folder("cells", store.digest(), lambda _: None)
    write(cache, {"git/thesis/a.tex": "", f"downloads/{'0' * 32}/a": "", "notes.txt": ""})

    listed = leakmatrix("clean", "--dry-run")[0]
    assert f"would remove image {ours}" in listed
    assert layers.inspect(ours)
    assert folder.exists()

    leakmatrix("clean")
    assert [bool(layers.inspect(tag)) for tag in (ours, theirs, shared)] == [False, True, True]
    assert not folder.exists()
    assert (cache / "git/thesis/a.tex").exists()
    assert (cache / "notes.txt").exists()
    assert (cache / "downloads" / ("0" * 32) / "a").exists()
    client.images.remove(theirs)

    store.mark_in_use(cache)
    assert "another leakmatrix is using the cache" in leakmatrix("clean", code=3)[1]

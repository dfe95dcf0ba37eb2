"""Registries, mirrors, remote engines and other architectures."""

import http.server
import json
import platform
import re
import shutil
import subprocess
import tarfile
import uuid
from pathlib import Path
from unittest.mock import Mock

import pytest
from environments import servers
from environments.projects import cell, leakmatrix, local, matrix, wheel
from trees import write

from leakmatrix.cache import cache_dir
from leakmatrix.cli import main
from leakmatrix.environments import apt, base, conda, engine, licences, lockfile, plan
from leakmatrix.environments.bundle import Bundle
from leakmatrix.environments.layers import CACHE_LABEL, Layers, cache_id
from leakmatrix.environments.recipe import Recipe
from leakmatrix.environments.tools import tool_folder
from leakmatrix.errors import Unavailable
from leakmatrix.matrix.cells import Driver
from leakmatrix.matrix.loader import load

RELEASED = Path(__file__).parents[1] / "released/0.1.0"


def tiny_image(client, repository, tag="1"):
    root = tarfile.TarInfo(uuid.uuid4().hex).tobuf() + bytes(1024)
    client.api.import_image_from_data(root, repository, tag)
    return f"{repository}:{tag}"


def test_a_lock_and_a_bundle_serve_only_their_architecture(tmp_path, monkeypatch, capsys):
    shutil.copytree(RELEASED, tmp_path, dirs_exist_ok=True)
    project = load(tmp_path / "matrix.yaml")
    monkeypatch.setattr(platform, "machine", lambda: "x86_64")
    lock, before = lockfile.load(project), (tmp_path / "images/matrix.lock").read_bytes()
    monkeypatch.setattr(platform, "machine", lambda: "aarch64")
    assert lockfile.load(project) is None
    assert "another architecture than aarch64" in capsys.readouterr().err
    with pytest.raises(Unavailable, match="bundle is for linux-64"):
        Bundle(tmp_path).plan(Recipe.of(project.cells[0]))
    assert lockfile.save(lock, project).name == "matrix.aarch64.lock"
    assert lockfile.load(project) == lock
    assert (tmp_path / "images/matrix.lock").read_bytes() == before


@pytest.mark.parametrize(
    ("mirror", "security"),
    [
        ("http://debian.example/a&b/debian", "http://debian.example/a&b/debian-security"),
        ("https://example.org/debian/20250520", "https://example.org/debian-security/20250520"),
        ("http://debian", "https://deb.debian.org/debian-security"),
    ],
)
def test_a_mirror_keeps_the_suites_and_other_sources_of_an_image(monkeypatch, mirror, security):
    monkeypatch.setenv("LEAKMATRIX_DEBIAN_MIRROR", mirror)
    sources = (
        "URIs: {}\nSuites: a a-updates\nURIs: {}\ndeb {} a main\ndeb https://vendor.example /\n"
    )
    archive = "http://deb.debian.org/debian"
    official = sources.format(archive, f"{archive}-security", archive)
    mirrored = subprocess.check_output(["sed", "-E", apt._to_mirror()], input=official, text=True)
    assert mirrored == sources.format(mirror, security, mirror)


def test_the_manuals_settings_install_a_carried_wheel_with_no_index(tmp_path, monkeypatch):
    manual = (Path(__file__).parents[2] / "docs/environments.md").read_text()
    settings = re.findall(r"`(PIP_FIND_LINKS=.*?)`", manual)[0].replace("$PWD", str(tmp_path))
    for setting in settings.split():
        monkeypatch.setenv(*setting.split("="))
    (tmp_path / "wheels").mkdir()
    wheel(tmp_path / "wheels")
    monkeypatch.setenv("LEAKMATRIX_CACHE", str(tmp_path / "cache"))
    with servers.serving(http.server.BaseHTTPRequestHandler) as failing:
        monkeypatch.setenv("UV_DEFAULT_INDEX", failing)
        assert (tool_folder("tiny", "3.12") / "tiny.py").exists()


@pytest.mark.parametrize(("options", "network"), [([], "host"), (["name=userns"], "bridge")])
def test_an_engine_that_remaps_users_is_not_asked_for_the_hosts_network(options, network):
    api = Mock(**{"info.return_value": {"SecurityOptions": options}})
    api.create_container.return_value = {"Id": "1"}
    with Layers(Mock(api=api)).container("image", ["true"]):
        api.create_host_config.assert_called_once_with(network_mode=network)


@pytest.mark.slow
def test_cells_run_through_ssh_within_its_limit_on_sessions(tmp_path, client):
    file = matrix(tmp_path, "package: none")
    with servers.ssh_to_engine(tmp_path) as url:
        there = {"DOCKER_HOST": url, "HOME": tmp_path, "LEAKMATRIX_CACHE": cache_dir("")}
        out, err = leakmatrix(
            "run", "--runner", "docker", "-f", file, "--out", tmp_path / "out", **there
        )
    assert "remote" in err
    assert "1 clean" in out


def test_an_ssh_host_that_is_not_known_is_named(tmp_path, monkeypatch):
    with servers.ssh_to_engine(tmp_path) as url:
        (tmp_path / ".ssh/known_hosts").unlink()
        monkeypatch.setenv("HOME", str(tmp_path))
        monkeypatch.setenv("DOCKER_HOST", url)
        with pytest.raises(Unavailable, match="not found in known_hosts"):
            engine.connect()


@pytest.mark.slow
def test_a_base_image_is_pulled_in_spite_of_a_broken_credential_store(
    tmp_path, client, monkeypatch, capsys
):
    with servers.registry(tmp_path) as address:
        name = tiny_image(client, f"{address}/my/base")
        client.api.push(name)
        client.api.remove_image(name)
        write(tmp_path, {"config.json": json.dumps({"credsStore": "not-installed"})})
        monkeypatch.setenv("DOCKER_CONFIG", str(tmp_path))
        pin = base.find(Layers(client), base.BasePin(name=name)).pin
        client.api.remove_image(name)
        by_digest = base.find(Layers(client), pin)
        client.api.remove_image(by_digest.image)
    assert by_digest.image.startswith(f"{address}/my/base@sha256:")
    assert by_digest.pin == pin
    assert "without credentials" in capsys.readouterr().err


@pytest.mark.slow
def test_a_pushed_cell_is_pulled_and_not_built(tmp_path, client, monkeypatch, capsys):
    def build(*options):
        return main(["build", "-f", str(file), *options]), *capsys.readouterr()

    file = matrix(tmp_path, "package: none", f"base-image: {tiny_image(client, 'tiny-base')}")
    monkeypatch.setattr(conda, "solve", lambda *_, **__: ())  # a Python takes long to compress
    monkeypatch.setattr(licences, "restricted", lambda _: {"secret": "Proprietary"})
    assert build("--push")[0] == 2
    with servers.registry(tmp_path) as address:
        monkeypatch.setenv("LEAKMATRIX_REGISTRY", f"{address}/Me/cells")
        code, out, err = build("--push")
        there = out.split()[1]
        assert (code, there.rpartition(":")[0]) == (0, f"{address}/me/cells")
        assert "holds secret, which you may not be allowed to republish" in err
        tag = f"leakmatrix:{there.rpartition(':')[2]}"
        assert client.images.pull(there).id == client.images.get(tag).id
        client.images.remove(tag)
        client.images.remove(there)

        marked = client.images.get(tiny_image(client, *there.rsplit(":", 1)))
        client.images.push(there)
        client.images.remove(there)
        assert build()[1].split()[1] == tag
    pulled = client.images.get(tag)
    assert pulled.attrs["RootFS"] == marked.attrs["RootFS"]
    assert pulled.labels[CACHE_LABEL] == cache_id()
    client.images.remove(tag)
    assert build()[0] == 0  # with the registry gone
    assert build("--push")[0] == 3
    for image in (tag, "tiny-base:1"):
        client.images.remove(image)


@pytest.mark.slow
def test_what_may_not_be_republished_is_told_by_its_licence(tmp_path):
    tiny = local("tiny", wheel(tmp_path, licence="Proprietary", requires="six"))
    recipe = Recipe.of(cell(driver=Driver(version="590", host="580"), packages=tiny))
    assert licences.restricted(plan.resolve(recipe)).keys() == {"cuda-compat-impl", "tiny"}

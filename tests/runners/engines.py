"""Engines of the tests' own, and an image small enough to load into each."""

import io
import os
import re
import shutil
import subprocess
import sys
import sysconfig
import tarfile
import tempfile
from functools import cache
from pathlib import Path

import docker
import pytest
from docker.errors import DockerException
from runners.support import wait_until

PYTHON = os.path.realpath(sys._base_executable)
UNUSED = {"test", "site-packages", "idlelib", "tkinter", "ensurepip", "lib2to3", "pydoc_data"}


@cache
def root_file_system() -> bytes:
    """This interpreter with its standard library and the shared libraries that they load."""
    library = Path(sysconfig.get_path("stdlib"))
    modules = [str(path) for path in library.glob("lib-dynload/*.so")]
    needs = subprocess.run(
        ["ldd", PYTHON, "/bin/sh", *modules], capture_output=True, text=True
    ).stdout
    files = {PYTHON, "/bin/sh", *re.findall(r"(/\S+) \(0x", needs)}
    files |= {
        str(path)
        for top in library.iterdir()
        if top.name not in UNUSED and not top.name.startswith("config-")
        for path in ([top] if top.is_file() else top.rglob("*"))
        if path.is_file() and ".opt-" not in path.name
    }
    archive = io.BytesIO()
    with tarfile.open(fileobj=archive, mode="w", dereference=True) as tar:
        paths = {Path(os.path.normpath(file)) for file in files} | {Path("/tmp")}
        for path in sorted(paths.union(*(path.parents[:-1] for path in paths))):
            tar.add(path, recursive=False, filter=_for_any_user)
    return archive.getvalue()


def _for_any_user(entry):
    entry.mode |= 0o555  # the interpreter may lie in a private home
    return entry


def load_image(client, tag):
    client.api.import_image_from_data(root_file_system(), repository=tag, tag="latest")
    return ("--image", tag, "--python", PYTHON)


class Engine:
    """Runs in namespaces of its own, so it touches neither the machine's network nor its engine."""

    def __init__(self, kind, host_name=None):
        if os.geteuid() or not shutil.which(kind):
            pytest.skip(f"starting an engine takes root and {kind}")
        self.folder = Path(tempfile.mkdtemp(prefix="engine-"))  # a socket's path must be short
        self.url = f"unix://{self.folder}/socket"
        (self.folder / "daemon.json").write_text("{}")
        serve = {
            "dockerd": f"dockerd --config-file daemon.json --data-root {self.folder}/data "
            "--storage-driver vfs --bridge none --iptables=false --ip-masq=false --host",
            "podman": f"podman --root {self.folder}/data --storage-driver vfs --runtime runc "
            "--cgroup-manager cgroupfs --events-backend file system service --time 0",
        }[kind]
        rename = f"hostname {host_name}; " if host_name else ""
        private = "mount -t tmpfs run /run; mount -t tmpfs shm /dev/shm"
        # The shell stays, to reap the processes that the engine lets go of.
        self._script = f"set -e; {private}; {rename}{serve} {self.url} & wait"
        self.start()

    def start(self):
        (self.folder / "socket").unlink(missing_ok=True)
        namespaces = ["--net", "--uts", "--mount", "--pid", "--mount-proc", "--kill-child"]
        with (self.folder / "log").open("a") as log:
            self._process = subprocess.Popen(
                ["unshare", *namespaces, "bash", "-c", self._script],
                cwd=self.folder,
                stdout=log,
                stderr=log,
            )
        self.client = wait_until(self._connect, "the engine")

    def _connect(self):
        assert self._process.poll() is None, (self.folder / "log").read_text()
        if not (self.folder / "socket").exists():
            return None
        try:
            return docker.DockerClient(self.url)
        except DockerException:
            return None

    def kill(self):
        self.client.close()
        self._process.kill()
        self._process.wait()

    def close(self):
        self.kill()
        shutil.rmtree(self.folder, ignore_errors=True)

"""`check` on a free-threaded Python, and on arm64 under qemu-user."""

import asyncio
import json
import os
import platform
import shutil
import subprocess
import sys

import pytest
import rattler

from leakmatrix.cache import cache_dir
from leakmatrix.environments import conda

pytestmark = pytest.mark.slow

CASE = """
from leakmatrix import scenario

@scenario(controls={"fixed": {"keep": False}}, steps=2000)
def chain(keep=True):
    last = None

    def step():
        nonlocal last
        last = (last if keep else None, object())

    return step
"""


def finds_small_objects(python, tmp_path, **variables):
    (tmp_path / "case.py").write_text(CASE)
    command = ["check", tmp_path / "case.py", "--python", python, "--json"]
    done = subprocess.run(
        [sys.executable, "-m", "leakmatrix", *command],
        env=os.environ | variables,
        stdout=subprocess.PIPE,
    )
    leak, fixed = json.loads(done.stdout)
    assert [(o["verdict"], o["reason"]) for o in (leak, fixed)] == [("leak", ""), ("clean", "")]
    assert leak["findings"][0]["meter"] == "heap"
    assert 64 <= leak["findings"][0]["per_step"] <= 128
    assert {"threads", "fds", "heap", "mapped", "resident"} <= fixed["reach"].keys()


def test_a_free_threaded_pythons_objects_are_on_the_heap_meter(tmp_path):
    prefix = conda.tools(conda.solve(["python-freethreading 3.13.*"]))
    finds_small_objects(prefix / "bin/python", tmp_path)


def arm64_python():
    prefix = cache_dir("tools") / "python-3.11-arm64"

    async def install():
        glibc = rattler.PackageName("__glibc"), rattler.Version("2.36"), rattler.BuildString("0")
        records = await rattler.solve(
            [conda.mirror()],
            ["python 3.11.*"],
            conda._gateway(cache_dir("tools") / "repodata-arm64"),
            ["linux-aarch64", "noarch"],
            virtual_packages=[rattler.GenericVirtualPackage(*glibc)],
        )
        native = [record for record in records if record.subdir != "noarch"]
        await rattler.install(native, prefix, client=conda._client(), show_progress=False)
        (prefix / "complete").touch()

    if not (prefix / "complete").exists():
        asyncio.run(install())
    return prefix / "bin/python3.11"


def test_arm64_under_qemu(tmp_path):
    if platform.machine() == "aarch64":
        pytest.skip("every other test runs on arm64 here")
    qemu, compiler = map(shutil.which, ("qemu-aarch64-static", "aarch64-linux-gnu-gcc"))
    if not (qemu and compiler):
        pytest.skip("needs qemu-user-static, gcc-aarch64-linux-gnu and libc6-dev-arm64-cross")
    real, python = arm64_python(), tmp_path / "python"
    # The script stays sys.executable, so that the probe's subjects are emulated too.
    python.write_text(
        f'#!/bin/sh\nPYTHONHOME="{real.parents[1]}" '
        f'exec {qemu} -L /usr/aarch64-linux-gnu -0 "$0" "{real}" "$@"\n'
    )
    python.chmod(0o755)
    (tmp_path / "cc").symlink_to(compiler)
    path = f"{tmp_path}:{os.environ['PATH']}"
    finds_small_objects(python, tmp_path, PATH=path, LEAKMATRIX_CACHE=str(tmp_path / "cache"))

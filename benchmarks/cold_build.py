"""A cold build of 12 cells, beside a nox session that runs `docker build` for each.

Both stand on the same base image, which is fetched before the clock starts. Give this an engine
that holds no cells yet (DOCKER_HOST): it removes nothing that it did not make.
"""

import itertools
import os
import shutil
import ssl
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from leakmatrix.environments import base, conda, engine
from leakmatrix.environments.layers import LAYER_REPOSITORY, Layers

POCL = ["5.0", "6.0", "7.1"]
PYOPENCL = ["2024.3", "2025.1", "2025.2.7", "2026.1.5"]

MATRIX = f"""
icds: {[f"pocl-pthreads@{version}" for version in POCL]}
libraries:
  pyopencl: {{versions: {PYOPENCL}, scenarios: idle.py}}
"""
NOXFILE = f"""
import nox

@nox.session(venv_backend="none")
@nox.parametrize("pocl", {POCL})
@nox.parametrize("pyopencl", {PYOPENCL})
def build(session, pocl, pyopencl):
    arguments = [f"--build-arg=POCL={{pocl}}", f"--build-arg=PYOPENCL={{pyopencl}}"]
    tag = f"--tag=baseline:{{pocl}}-{{pyopencl}}"
    session.run("docker", "build", "--network=host", tag, *arguments, ".")
"""
# Ordered for the layer cache, and with no download left in a layer.
DOCKERFILE = """
FROM {base}
COPY micromamba certificates /usr/local/bin/
ENV PATH=/opt/env/bin:$PATH PIP_CERT=/usr/local/bin/certificates \
    MAMBA_SSL_VERIFY=/usr/local/bin/certificates MAMBA_ROOT_PREFIX=/tmp/mamba
RUN micromamba create -qy -p /opt/env -c conda-forge python=3.12 pip && rm -r /tmp/mamba
ARG POCL
RUN micromamba install -qy -p /opt/env -c conda-forge pocl-cpu=$POCL && rm -r /tmp/mamba
ARG PYOPENCL
RUN pip install --no-cache-dir pyopencl==$PYOPENCL
"""


def disk(client, cache):
    used = subprocess.check_output(["du", "--summarize", "--bytes", cache]).split()[0]
    return client.df()["LayersSize"] + int(used)


def measure(name, command, client, project, cache):
    before, started = disk(client, cache), time.monotonic()
    done = subprocess.run(command, cwd=project, capture_output=True, text=True, check=False)
    seconds = time.monotonic() - started
    if done.returncode:
        sys.exit(done.stdout + done.stderr)
    size = disk(client, cache) - before
    print(
        f"{name:24}{seconds:7.1f} s{size / 1e9:7.2f} GB   load {os.getloadavg()[1]:.1f}", flush=True
    )
    return seconds, size


def prepare(client, project):
    image = base.find(Layers(client), base.BasePin()).image
    context = project / "baseline"
    context.mkdir()
    shutil.copy(conda.tools(conda.solve(["micromamba"])) / "bin/micromamba", context)
    shutil.copy(ssl.get_default_verify_paths().cafile, context / "certificates")
    (context / "Dockerfile").write_text(DOCKERFILE.format(base=image))
    (context / "noxfile.py").write_text(NOXFILE)
    (project / "matrix.yaml").write_text(f"base-image: {image}{MATRIX}")
    (project / "idle.py").write_text("def step(): pass\n")
    return context


def main():
    client = engine.connect()
    if client.images.list(LAYER_REPOSITORY) or client.images.list("baseline"):
        sys.exit("this engine already holds cells, so the build would not be cold")
    print(
        f"Docker {client.version()['Version']}, {client.info()['Driver']}, {os.cpu_count()} cores"
    )
    leakmatrix = [sys.executable, "-m", "leakmatrix"]
    build = [*leakmatrix, "build", "--runner=docker"]
    with tempfile.TemporaryDirectory() as scratch:
        project, cache = Path(scratch), Path(scratch, "cache")
        context = prepare(client, project)
        cache.mkdir()
        os.environ["LEAKMATRIX_CACHE"] = str(cache)
        try:
            nox = [sys.executable, "-m", "nox"]
            theirs = measure("baseline", nox, client, context, cache)
            ours = measure("leakmatrix", build, client, project, cache)
            measure("baseline, again", nox, client, context, cache)
            measure("leakmatrix, again", build, client, project, cache)
        finally:
            subprocess.run([*leakmatrix, "clean"], stdout=subprocess.DEVNULL, check=False)
            for pocl, pyopencl in itertools.product(POCL, PYOPENCL):
                for image in client.images.list(f"baseline:{pocl}-{pyopencl}"):
                    image.remove()
    print(f"{theirs[0] / ours[0]:.1f} times as fast, on {ours[1] / theirs[1]:.0%} of the disk")


if __name__ == "__main__":
    main()

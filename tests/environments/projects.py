"""Small projects and commands for the tests of this folder."""

import multiprocessing
import os
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

from trees import git, write

from leakmatrix.cli import COMMANDS, main
from leakmatrix.matrix.cells import Cell, LocalPath, Package
from leakmatrix.matrix.icds import parse_icd
from leakmatrix.model.axes import Axes

SETUP = """
from setuptools import Extension, setup
setup(name="answer", version="1.0", ext_modules=[Extension("answer", ["answer.c"])])
"""
EXTENSION = """
#include <Python.h>
static struct PyModuleDef definition = {PyModuleDef_HEAD_INIT, "answer", NULL, -1, NULL};
PyMODINIT_FUNC PyInit_answer(void) {
    PyObject *module = PyModule_Create(&definition);
    PyModule_AddIntConstant(module, "value", %d);
    return module;
}
"""


def source(name: str, code: str = "") -> dict[str, str]:
    """The files of a package that builds with no download."""
    back_end = f"""
import zipfile
def build_wheel(folder, *_, **__):
    with zipfile.ZipFile(f"{{folder}}/{name}-1-py3-none-any.whl", "w") as wheel:
        wheel.write("{name}.py")
        about = "Metadata-Version: 2.1\\nName: {name}\\nVersion: 1"
        wheel.writestr("{name}-1.dist-info/METADATA", about)
        wheel.writestr("{name}-1.dist-info/WHEEL", "Wheel-Version: 1.0\\nRoot-Is-Purelib: true")
        wheel.writestr("{name}-1.dist-info/RECORD", "")
    return "{name}-1-py3-none-any.whl"
"""
    settings = 'requires = []\nbuild-backend = "back_end"\nbackend-path = ["."]'
    return {
        "pyproject.toml": f"[build-system]\n{settings}",
        "back_end.py": back_end,
        f"{name}.py": code,
    }


def cell(**fields) -> Cell:
    return Cell(**{"axes": Axes(id="test"), "icd": parse_icd("none"), **fields})


def local(name: str, path: Path) -> tuple[Package, ...]:
    return (Package(name=name, source=LocalPath(path=path)),)


def commit(tree: Path, files: dict[str, str]) -> str:
    git(write(tree, files), "init", "--initial-branch=main")
    git(tree, "add", "--force", *files)
    git(tree, "commit", "--message=change")
    return git(tree, "rev-parse", "HEAD")


def wheel(
    folder: Path,
    value: int = 1,
    requires: str | None = None,
    version: str = "1.0",
    licence: str = "MIT",
    name: str = "tiny",
    code: str = "",
) -> Path:
    """A package with a command of the same name that prints `value`."""
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / f"{name}-{version}-py3-none-any.whl"
    metadata = f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\nLicense: {licence}\n"
    information = {
        "METADATA": metadata + (f"Requires-Dist: {requires}\n" if requires else ""),
        "WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        "entry_points.txt": f"[console_scripts]\n{name} = {name}:main\n",
        "RECORD": "",
    }
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr(zipfile.ZipInfo(f"{name}.py"), f"def main(): print({value})\n{code}")
        for file, text in information.items():
            archive.writestr(zipfile.ZipInfo(f"{name}-{version}.dist-info/{file}"), text)
    return path


def matrix(folder: Path, library: str, top: str = "") -> Path:
    """A matrix of one library, `tiny`, whose keys are given in YAML's flow style."""
    text = f"{top}\nicds: [none]\nlibraries:\n  tiny: {{scenarios: idle.py, {library}}}\n"
    return write(folder, {"matrix.yaml": text, "idle.py": "def step(): pass\n"}) / "matrix.yaml"


def start(*arguments: object, **variables: object) -> subprocess.Popen[str]:
    return subprocess.Popen(
        [sys.executable, "-m", "leakmatrix", *map(str, arguments)],
        env={**os.environ, **{name: str(value) for name, value in variables.items()}},
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    )


def forked(*arguments: str, **variables: object) -> tuple[int | None, str]:
    """A command's exit code and output. It has a process of its own, but the imports are shared."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload([__name__, *(f"leakmatrix.commands.{n}" for n in COMMANDS)])
    environment = {**os.environ, **{name: str(value) for name, value in variables.items()}}
    with tempfile.NamedTemporaryFile("r") as log:
        process = context.Process(target=_run, args=(arguments, environment, log.name))
        process.start()
        process.join()
        return process.exitcode, log.read()


def _run(arguments: tuple[str, ...], environment: dict[str, str], log: str) -> None:
    os.environ.clear()
    os.environ.update(environment)
    for stream in (1, 2):
        os.dup2(os.open(log, os.O_WRONLY | os.O_APPEND), stream)
    sys.exit(main(arguments))


def leakmatrix(*arguments: object, code: int = 0, **variables: object) -> tuple[str, str]:
    process = start(*arguments, **variables)
    out, err = process.communicate()
    assert process.returncode == code, err
    return out, err

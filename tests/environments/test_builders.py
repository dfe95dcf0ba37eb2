"""What must hold for a folder and for an image alike."""

from pathlib import Path

import pytest
from environments.projects import EXTENSION, SETUP, cell, commit, local, wheel
from trees import write

from leakmatrix.environments.builders import FolderBuilder
from leakmatrix.errors import BuildError, Unavailable
from leakmatrix.matrix.cells import GitRef, Package, Release
from leakmatrix.matrix.icds import parse_icd

pytestmark = pytest.mark.slow

PYOPENCL = (Package(name="pyopencl", source=Release(version="2026.1.5")),)
KERNEL = """python -c "
import ctypes, ctypes.util, numpy, pyopencl, pyopencl.array, sys
(platform,) = pyopencl.get_platforms()
queue = pyopencl.CommandQueue(pyopencl.Context(platform.get_devices()))
doubled = pyopencl.array.to_device(queue, numpy.ones(1, 'f')) * 2
loader = ctypes.util.find_library('OpenCL')
print(*platform.version.split()[2:4], doubled.get()[0], loader.startswith(sys.prefix))"
"""


def test_the_one_icd_is_the_pinned_pocl_and_compiles_kernels(shell):
    pocl = cell(icd=parse_icd("pocl-pthreads@6.0"), packages=PYOPENCL)
    assert shell(pocl, KERNEL).split() == ["PoCL", "6.0", "2.0", "True"]


def test_an_nvidia_cell_builds_with_no_gpu(shell):
    nvidia = cell(icd=parse_icd("nvidia"))
    assert shell(nvidia, 'cat "$OCL_ICD_VENDORS"/*') == "libnvidia-opencl.so.1\n"


def test_an_extension_follows_its_working_tree_and_its_git_ref(shell, tmp_path):
    show = "python -c 'import answer; print(answer.value)'"
    source = EXTENSION + "#include <iostream>\n"  # needs a C++ library as new as the compiler
    commit(tmp_path, {"setup.py": SETUP.replace(".c", ".cc"), "answer.cc": source % 1})
    tree = cell(packages=local("answer", tmp_path))
    assert shell(tree, show) == "1\n"
    stale = "build/lib.linux-x86_64-cpython-312/answer.cpython-312-x86_64-linux-gnu.so"
    write(tmp_path, {"answer.cc": source % 2, stale: "newer than the edit"})
    assert shell(tree, show) == "2\n"
    main = Package(name="answer", source=GitRef(url=tmp_path.as_uri(), ref="main"))
    assert shell(cell(packages=(main,)), show) == "1\n"


def test_a_wheels_command_runs_and_follows_its_contents(shell, tmp_path):
    for value in (1, 2):
        assert shell(cell(packages=local("tiny", wheel(tmp_path, value))), "tiny") == f"{value}\n"


def test_bytecode_is_ready(shell, tmp_path):
    tiny = cell(packages=local("tiny", wheel(tmp_path)))
    log = shell(tiny, "python -B -v -c 'import email.parser, tiny' 2>&1")
    loaded = [line for line in log.splitlines() if line.startswith("# code object from")]
    assert any("tiny" in line for line in loaded)
    assert [line for line in loaded if not line.endswith(".pyc'")] == []


def test_a_script_saved_on_windows_runs_in_the_environment_and_spoils_no_other(shell, tmp_path):
    edit = "python -c \"import colorsys as c; print('EDITED = 1', file=open(c.__file__, 'a'))\""
    (tmp_path / "build.sh").write_text(f"\ufeff#!/bin/sh\n{edit}\n", newline="\r\n")
    show = "python -c \"import colorsys; print(hasattr(colorsys, 'EDITED'))\""
    assert shell(cell(script=tmp_path / "build.sh"), show) == "True\n"
    assert shell(cell(), show) == "False\n"


def test_any_failed_line_fails_a_script_and_shows_its_log(shell, tmp_path):
    write(tmp_path, {"build.sh": "echo fetching https://me:secret@example.org\nfalse\ntrue\n"})
    with pytest.raises(BuildError, match="script failed") as caught:
        shell(cell(script=tmp_path / "build.sh"), "true")
    assert caught.value.log == "fetching https://example.org\n"


def test_a_yanked_release_installs_when_pinned():
    numpy = Package(name="numpy", source=Release(version="2.4.0"))
    folder = Path(FolderBuilder().build(cell(packages=(numpy,))).location)
    assert list(folder.glob("lib/*/site-packages/numpy-2.4.0.dist-info"))


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"pip": ("six==0.0.404",)}, "cannot resolve six==0.0.404"),
        ({"pip": ("--index-url=$(id)",)}, "cannot resolve --index-url"),
        ({"icd": parse_icd("pocl-pthreads@4.404")}, r"pocl-cpu 4\.404"),
        ({"pip": ("pocl-binary-distribution",)}, "a second ICD"),
    ],
)
def test_what_cannot_be_had_is_named(fields, message):
    with pytest.raises(BuildError, match=message):
        FolderBuilder().build(cell(**fields))


def test_a_source_of_another_package_is_refused(tmp_path):
    with pytest.raises(BuildError, match="holds the package tiny, not numpy"):
        FolderBuilder().build(cell(packages=local("numpy", wheel(tmp_path))))


def test_a_folder_never_installs_a_debian_package():
    with pytest.raises(Unavailable, match="lacks Debian's not-a-package"):
        FolderBuilder().build(cell(apt=("not-a-package",)))

"""What a cell stands on: its ICD, its Python, its driver and its base image."""

import json
import subprocess
from pathlib import Path

import pytest
from environments.projects import EXTENSION, SETUP, cell, leakmatrix, local, matrix, wheel
from trees import write

from leakmatrix.environments import base, dockerfile, lockfile, plan, tarballs
from leakmatrix.environments.builders import FolderBuilder, ImageBuilder
from leakmatrix.environments.image import toolchain
from leakmatrix.environments.layers import Layers
from leakmatrix.environments.recipe import Recipe
from leakmatrix.environments.tools import tool_folder
from leakmatrix.errors import BuildError, Unavailable, UsageError
from leakmatrix.matrix import icds
from leakmatrix.matrix.cells import Driver
from leakmatrix.matrix.loader import load

ODD = "a \"b\" $HOME ${x} `id` \\ 'c' é"
OWN_ICD = {
    "matrix.yaml": "icds: [sdk]\nlibraries: {model: {package: none, scenarios: idle.py}}",
    "idle.py": "def step(): pass",
    "images/icds.yaml": f"""
sdk:
  script: install.sh
  library: $PREFIX/lib/libsdk.so
  env: {{SDK_HOME: $PREFIX/sdk, LD_LIBRARY_PATH: $PREFIX/sdk, ODD: {json.dumps(ODD)}}}
  platform: ^SDK
""",
    "images/install.sh": 'echo made > "$SDK_HOME"; echo other > "$OCL_ICD_VENDORS/other.icd"',
}


@pytest.mark.slow
def test_a_projects_own_icd_is_installed_as_the_only_one(shell, tmp_path):
    (own,) = load(write(tmp_path, OWN_ICD) / "matrix.yaml").cells
    show = 'cat "$SDK_HOME" "$OCL_ICD_VENDORS"/*; printf "%s\\n" "$LD_LIBRARY_PATH" "$ODD"'
    lines = shell(own, f'{{ {show}; }} | sed "s,$CONDA_PREFIX,,g"').splitlines()
    assert lines == ["made", "/lib/libsdk.so", "/etc/leakmatrix/loader:/sdk", ODD]


@pytest.mark.parametrize(
    ("name", "old", "new"),
    [
        ("install.sh", "made", "edited"),
        ("icds.yaml", "libsdk", "libnew"),
        ("icds.yaml", "ODD", "A"),
    ],
)
def test_an_edit_to_a_projects_icd_makes_its_lock_stale(tmp_path, name, old, new):
    before = load(write(tmp_path, OWN_ICD) / "matrix.yaml")
    pins = {Recipe.of(before.cells[0]).key: plan.Pins(conda=())}
    lockfile.save(lockfile.Lock(bases={}, pins=pins), before)
    assert lockfile.load(before).pins == pins
    write(tmp_path, {f"images/{name}": OWN_ICD[f"images/{name}"].replace(old, new)})
    with pytest.raises(UsageError, match="is stale for model_sdk"):
        lockfile.load(load(tmp_path / "matrix.yaml"))


def test_a_pin_picks_the_first_package_whose_record_then_proves_it():
    mesa, intel = icds.parse_icd("rusticl@22.3"), icds.parse_icd("intel-cpu@2025.3")
    assert (mesa.apt_specs, mesa.conda_specs) == (("mesa-opencl-icd=22.3*",), ())
    assert intel.conda_specs == ("intel-opencl-rt 2025.3.*",)
    assert dict(mesa.patterns)["package"] == "mesa-opencl-icd"
    with pytest.raises(Unavailable, match=r"lacks Debian's mesa-opencl-icd=0\.1"):
        FolderBuilder().build(cell(icd=icds.parse_icd("rusticl@0.1")))


def test_the_example_icd_loads():
    assert not icds.of_project(Path(__file__).parents[2])["rocm"].built_in


@pytest.mark.slow
def test_a_free_threaded_python_finds_its_packages_and_gets_tools_of_its_own(tmp_path):
    threaded = cell(python="3.14t", conda=("six",), packages=local("tiny", wheel(tmp_path)))
    show = "import six, sys, tiny, markupsafe._speedups; print(sys.abiflags)"
    tools = {"PYTHONPATH": tool_folder("markupsafe", "3.14t")}
    python = FolderBuilder().build(threaded).python
    assert subprocess.check_output([python, "-c", show], env=tools) == b"t\n"


@pytest.mark.slow
def test_a_packaged_driver_comes_first_and_only_in_its_own_cell(shell):
    show = 'readlink -f "${LD_LIBRARY_PATH%%:*}/libcuda.so.1" || true'
    assert "/libcuda.so.590." in shell(cell(driver=Driver(version="590", host="580")), show)
    assert Recipe.of(cell(driver=Driver(version="590"))).driver_specs == ()


@pytest.mark.slow
def test_an_image_links_its_packaged_driver_and_asks_for_the_hosts(client):
    image = ImageBuilder(client).build(cell(driver=Driver(version="590", host="580"))).location
    show = ["sh", "-c", "readlink -f /usr/local/lib/libcuda.so; echo $NVIDIA_REQUIRE_DRIVER"]
    library, request = client.containers.run(image, show, network_mode="none", remove=True).split()
    assert (b"/libcuda.so.590." in library, request) == (True, b"driver>=580")


@pytest.mark.slow
def test_a_library_is_compiled_in_its_own_base_image_which_keeps_its_paths(client, tmp_path):
    layers = Layers(client)
    paths = {"PATH": "/sdk/bin:/usr/bin", "CPATH": "/sdk"}
    tarballs.write_layer(
        tmp_path / "sdk.tar", write(tmp_path, {"sdk.h": "#define ANSWER 42"}), ["sdk.h"], "/sdk"
    )
    with_tools = toolchain(layers, base.find(layers, base.BasePin()), (), ())
    layers.add(with_tools, "test-sdk:1", tmp_path / "sdk.tar", variables=paths)
    source = "#include <sdk.h>\n" + EXTENSION.replace("%d", "ANSWER")
    write(tmp_path, {"tree/setup.py": SETUP, "tree/answer.c": source})
    file = matrix(tmp_path, "package: answer, versions: ./tree, base-image: 'test-sdk:1'")
    leakmatrix("lock", "-f", file)
    project = load(file)
    assert lockfile.load(project).bases["test-sdk:1"].layers
    built = ImageBuilder(client, project).build(project.cells[0])
    show = ["python", "-c", "import answer; print(answer.value)"]
    assert client.containers.run(built.location, show, network_mode="none", remove=True) == b"42\n"
    assert built.variables["PATH"] == "/opt/cell/bin:/sdk/bin:/usr/bin"
    for image in (built.location, "test-sdk:1"):
        client.images.remove(image)


@pytest.mark.slow
def test_a_dockerfile_holds_the_pins_and_leaves_a_users_text_unexpanded(tmp_path):
    library = f"package: tiny, versions: ./{wheel(tmp_path, requires='six==1.16.0').name}"
    write(
        tmp_path,
        OWN_ICD | {"matrix.yaml": OWN_ICD["matrix.yaml"].replace("package: none", library)},
    )
    out, _ = leakmatrix(
        "build", "--runner=local", "-f", tmp_path / "matrix.yaml", "--dockerfiles", tmp_path / "out"
    )
    file = Path(out.split()[1])
    assert r'''ENV ODD="a \"b\" \$HOME \${x} `id` \\ 'c' é"''' in file.read_text().splitlines()
    assert all(line.startswith("RUN [") for line in file.read_text().splitlines() if "RUN" in line)
    pins = (file.parent / "cell/requirements.txt").read_text().split()
    assert pins == ["six==1.16.0"]
    modules = file.parent.glob("cell/files/lib/*/site-packages/*.py")
    assert {module.name for module in modules} == {"six.py", "tiny.py"}
    assert {path.stat().st_nlink for path in file.parent.rglob("*.py")} == {1}  # not the cache's
    (mine := file.parent / "cell/files/mine.whl").touch()
    with pytest.raises(BuildError, match="has been edited"):
        dockerfile.write(plan.resolve(Recipe.of(cell())), None, "a", file.parent)
    mine.unlink()
    dockerfile.write(plan.resolve(Recipe.of(cell())), None, "a", file.parent)
    file.write_text(edited := file.read_text() + "RUN mine\n")
    with pytest.raises(BuildError, match="has been edited"):
        dockerfile.write(plan.resolve(Recipe.of(cell())), None, "a", file.parent)
    assert file.read_text() == edited
    with pytest.raises(BuildError, match="cannot hold"):
        dockerfile.write(plan.resolve(Recipe.of(cell())), None, "a\nRUN b", tmp_path / "bad")

"""Makes a plan into an image: base, Python, ICD, library, driver."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import accumulate

from leakmatrix import console, secret, text
from leakmatrix.environments import apt, conda, indexes, layout, registry, store, tarballs
from leakmatrix.environments.base import Base
from leakmatrix.environments.environment import Environment
from leakmatrix.environments.layers import LAYER_REPOSITORY, LENT, Layers
from leakmatrix.environments.layout import PREFIX
from leakmatrix.environments.plan import BuildPlan, FileSet
from leakmatrix.environments.recipe import DRIVER_PACKAGE, Recipe, python_specs
from leakmatrix.matrix.cells import CUDA_VENDOR, Driver
from leakmatrix.matrix.icds import Icd
from leakmatrix.programs import CommandFailed

_BUILD_TOOLS = ("g++", "git", "make")  # each is both a command and a Debian package
# An installer may register its ICD too, and the cell must have only one.
ONLY_OUR_ICD = (
    f'for f in {PREFIX}/{layout.VENDORS}/*; do [ "${{f##*/}}" = cell.icd ] || rm -rf "$f"; done'
)


@dataclass(frozen=True)
class _Step:
    inputs: object
    make: Callable[[str, str], None]  # from the parent's tag and the new one


def build_image(
    layers: Layers, base: Base, plan: BuildPlan, driver: Driver | None, shared: str | None = None
) -> Environment:
    """The image is pulled from the repository `shared`, if that has it."""
    names = {package.name for package in plan.pins.conda}
    variables = layout.variables(plan.recipe, PREFIX, names, base.variables)
    requests, labels = settings(plan.recipe, driver)
    add = partial(layers.add, layer=None, variables=variables | requests, labels=labels)
    steps = [*_steps(layers, base, plan, variables), _Step((variables, requests, labels), add)]
    tag = f"leakmatrix:{_keys(base, steps)[-1]}"
    if shared:
        layers.once(tag, lambda: _pull(layers, shared, tag, add))
    _stack(layers, base, steps, "leakmatrix")
    return Environment(
        location=tag,
        python=f"{PREFIX}/bin/python",
        variables=variables,
        digest=tag.partition(":")[2],
        origin=", ".join([f"an image built from the recipe on {base.description}", *plan.notes]),
        installed=plan.installed,
    )


def settings(recipe: Recipe, driver: Driver | None) -> tuple[dict[str, str], dict[str, str]]:
    """The variables with which an image asks its host for a driver, and its labels."""
    requests, labels = {}, {"leakmatrix.icd": recipe.icd.name}
    if recipe.vendor == CUDA_VENDOR:
        requests["NVIDIA_DRIVER_CAPABILITIES"] = "compute,utility"
    if driver:
        labels["leakmatrix.driver"] = driver.spelling
        requests["NVIDIA_REQUIRE_DRIVER"] = f"driver>={driver.kernel_module}"
    return requests, labels


def toolchain(layers: Layers, base: Base, packages: conda.Packages, debs: tuple[str, ...]) -> str:
    """An image to compile in. A base that has the tools need not be one of Debian's."""

    def add_tools(parent: str, tag: str) -> None:
        look = ["/bin/sh", "-ec", 'for name do command -v "$name"; done', "sh", *_BUILD_TOOLS]
        try:
            with layers.ran(parent, look, "a tool is missing"):
                layers.add(parent, tag, None)
        except CommandFailed:
            apt.install(layers, parent, tag, _BUILD_TOOLS)

    steps = [_Step(_BUILD_TOOLS, add_tools), *([_apt_step(layers, debs)] if debs else [])]
    return _stack(layers, base, [*steps, _conda_step(layers, packages)], LAYER_REPOSITORY)


def _pull(layers: Layers, shared: str, tag: str, add: Callable[[str, str], None]) -> None:
    there = f"{shared}:{tag.partition(':')[2]}"
    if problem := registry.pull(layers, there):
        console.say(f"building what cannot be pulled: {text.one_line(secret.mask(problem))}")
        return
    add(there, tag)  # gives it this cache's label, by which `clean` finds it
    layers.api.remove_image(there)


def _keys(base: Base, steps: list[_Step]) -> list[str]:
    """The hash of the inputs of the base, and of each image above it."""
    start = store.digest(base.key, layout.REVISION)
    return list(accumulate((step.inputs for step in steps), store.digest, initial=start))


def _stack(layers: Layers, base: Base, steps: list[_Step], repository: str) -> str:
    """Take the steps that lie above the highest image that is already there."""
    keys = _keys(base, steps)

    def ensure(level: int) -> str:
        if level == 0:
            return base.image
        tag = f"{repository if level == len(steps) else LAYER_REPOSITORY}:{keys[level]}"
        return layers.once(tag, lambda: steps[level - 1].make(ensure(level - 1), tag))

    return ensure(len(steps))


def _steps(
    layers: Layers, base: Base, plan: BuildPlan, variables: dict[str, str]
) -> Iterator[_Step]:
    recipe, icd = plan.recipe, plan.recipe.icd
    packages = tuple(
        each for each in plan.pins.conda if not (recipe.driver and each.name == DRIVER_PACKAGE)
    )
    python = conda.closure(packages, python_specs(recipe.python))
    with_icd = conda.closure(packages, [*python_specs(recipe.python), "ocl-icd", *recipe.icd_specs])
    # Several PoCLs, and the two devices of each, stand on one LLVM.
    llvm = [package.name for package in with_icd if package.name.startswith("libclang-cpp")]
    with_llvm = conda.closure(packages, [*python_specs(recipe.python), *llvm])
    if icd.apt:  # below Python, so that all Pythons share it
        yield _apt_step(layers, (*icd.apt_specs, *plan.pins.icd_apt))
    yield _conda_step(layers, python)
    if with_llvm != python:
        yield _conda_step(layers, with_llvm, below=python)
    if recipe.icd_script is not None:
        with_icd = conda.closure(packages, ["pip", *(package.name for package in with_icd)])
    yield _conda_step(layers, with_icd, below=with_llvm, icd=icd)
    if recipe.icd_script is not None:
        of_icd = layout.variables(replace(recipe, driver=None), PREFIX, (), base.variables)
        failure = f"the script of {icd.name} failed"
        yield _script_step(layers, recipe.icd_script, failure, of_icd)
        yield _script_step(layers, ONLY_OUR_ICD.encode(), failure, of_icd)
    if recipe.apt:
        yield _apt_step(layers, (*recipe.apt, *plan.pins.apt))
    if packages != with_icd:
        yield _conda_step(layers, packages, below=with_icd)
    for file_set in plan.file_sets:
        yield _Step(file_set.key, partial(_add_files, layers, file_set))
    if recipe.script is not None:
        yield _script_step(layers, recipe.script, "the build script failed", variables)
    if recipe.driver:
        yield _conda_step(layers, plan.pins.conda, below=packages)
        yield _Step(layout.DRIVER_LINKS, partial(_link_driver, layers))


def _apt_step(layers: Layers, debs: tuple[str, ...]) -> _Step:
    return _Step(debs, lambda parent, tag: apt.install(layers, parent, tag, debs))


def _conda_step(
    layers: Layers, wanted: conda.Packages, *, below: conda.Packages = (), icd: Icd | None = None
) -> _Step:
    own = tuple(package for package in wanted if package not in below)
    # Packages in pure Python are placed according to the Python beside them.
    helpers = tuple(each for each in below if each.name == "python" and any(p.noarch for p in own))
    return _Step(
        (own, icd and (icd.name, icd.library)), partial(_add_conda, layers, own, helpers, icd)
    )


def _add_conda(
    layers: Layers,
    packages: conda.Packages,
    helpers: conda.Packages,
    icd: Icd | None,
    parent: str,
    tag: str,
) -> None:
    with store.scratch() as scratch:
        folder = scratch / "prefix"
        conda.install((*helpers, *packages), folder, seen_as=PREFIX)
        names = [name for package in packages for name in conda.files_of(package, folder)]
        names = [name for name in names if not name.startswith(layout.VENDORS)]
        names += [conda.cut_record(package, folder) for package in packages]
        names += layout.write_icd(icd, folder, PREFIX) if icd else []
        tarballs.write_layer(scratch / "layer.tar", folder, names, PREFIX)
        layers.add(parent, tag, scratch / "layer.tar")


def _add_files(layers: Layers, file_set: FileSet, parent: str, tag: str) -> None:
    folder = file_set.folder()
    files = (path for path in folder.rglob("*") if path.name != store.WHOLE and not path.is_dir())
    with store.scratch() as scratch:
        names = (str(path.relative_to(folder)) for path in files)
        tarballs.write_layer(scratch / "layer.tar", folder, names, PREFIX)
        layers.add(parent, tag, scratch / "layer.tar")


def _link_driver(layers: Layers, parent: str, tag: str) -> None:
    with store.scratch() as scratch:
        for name in layout.DRIVER_LINKS:
            (scratch / name).parent.mkdir(parents=True, exist_ok=True)
            (scratch / name).symlink_to(layout.DRIVER_LIBRARY)
        tarballs.write_layer(scratch / "layer.tar", scratch, layout.DRIVER_LINKS, "/")
        layers.add(parent, tag, scratch / "layer.tar")


def _script_step(layers: Layers, script: bytes, failure: str, variables: dict[str, str]) -> _Step:
    def make(parent: str, tag: str) -> None:
        command = layout.script_command(script, f"{LENT}/script")
        given = variables | indexes.container_settings()
        with layers.ran(parent, command, failure, variables=given, files={"script": script}) as ran:
            layers.commit(ran, tag)

    return _Step((script, variables), make)

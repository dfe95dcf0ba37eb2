"""What can be seen of a CMake project or a Go module: how to build its tests, and with what."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

Read = Callable[[Path], str]

# Debian's packages, by what the CMake files say.
_APT = {
    r"\b(gtest|googletest|gmock)": "libgtest-dev",
    r"\bgmock": "libgmock-dev",
    r"\bGIT_REPOSITORY\b": "git",
    r"\bFetchContent|\bExternalProject": "ca-certificates",
    r"find_package\s*\(\s*PkgConfig": "pkg-config",
    r"find_package\s*\(\s*OpenCL": "ocl-icd-opencl-dev",
    r"find_package\s*\(\s*Boost": "libboost-dev",
    r"find_package\s*\(\s*Eigen3": "libeigen3-dev",
    r"find_package\s*\(\s*ZLIB": "zlib1g-dev",
    r"find_package\s*\(\s*OpenSSL": "libssl-dev",
    r"find_package\s*\(\s*benchmark": "libbenchmark-dev",
}
_HAS_TESTS = r"(?i)\b(add_test|enable_testing|gtest_(add|discover)_tests|include\s*\(\s*CTest)\b"
_SWITCHES_TESTS = r"(\w+_)?(UNIT_?)?TEST(S|ING)?"
_OTHER_TESTS = r"FUZZ|PERF|SLOW|LONG|STRESS|INTEGRATION|INSTALL|RUN_|VALGRIND"
_NEEDLESS = r"(\w+_)?(DOCS?|DOCUMENTATION|BENCHMARKS?|EXAMPLES?|SAMPLES)"
_NEGATED = r"(^|_)(NO|DISABLE|SKIP|WITHOUT)_"


@dataclass(frozen=True, kw_only=True)
class Native:
    name: str
    kind: str
    path: str
    build: tuple[str, ...] = ()
    apt: tuple[str, ...] = ()
    conda: tuple[str, ...] = ()
    env: tuple[tuple[str, str], ...] = ()


def native_in(folder: Path, sources: Sequence[Path], read: Read) -> Native | None:
    return _go(folder, sources, read) or _cmake(folder, sources, read)


def _go(folder: Path, sources: Sequence[Path], read: Read) -> Native | None:
    """conda-forge's Go is the latest, where Debian's is too old for most modules."""
    if not (module := re.search(r'(?m)^module\s+"?([^\s"]+)', read(folder / "go.mod"))):
        return None
    files = [file for file in sources if file.suffix == ".go"]
    uses_c = any(re.search(r'(?m)^\s*(import\s+)?"C"\s*$', read(file)) for file in files)
    return Native(
        name=re.sub(r"[/.]v\d+$", "", module[1]).rpartition("/")[2],
        kind="go",
        path="./...",
        conda=("go-nocgo", *["gcc"] * uses_c),
        env=(("CGO_ENABLED", "1"), ("CC", "gcc")) * uses_c,
    )


def _cmake(folder: Path, sources: Sequence[Path], read: Read) -> Native | None:
    def code(file: Path) -> str:
        return re.sub(r"(?m)#.*", "", read(file))

    top = code(folder / "CMakeLists.txt")
    text = "\n".join(code(f) for f in sources if f.name == "CMakeLists.txt" or f.suffix == ".cmake")
    if not (top and re.search(_HAS_TESTS, text)):
        return None
    project = re.search(r'(?i)\bproject\s*\(\s*"?([\w.-]+)', top)
    options = {"BUILD_TESTING": True}
    for name in re.findall(r"(?i)\b(?:cmake_dependent_)?option\s*\(\s*(\w+)\s", top):
        is_negated = bool(re.search(_NEGATED, upper := name.upper()))
        if re.fullmatch(_SWITCHES_TESTS, upper) and not re.search(_OTHER_TESTS, upper):
            options[name] = not is_negated
        elif re.fullmatch(_NEEDLESS, upper):
            options[name] = is_negated
    flags = " ".join(f"-D{name}={'ON' if on else 'OFF'}" for name, on in options.items())
    needs = (package for sign, package in _APT.items() if re.search(sign, text, re.IGNORECASE))
    return Native(
        name=project[1] if project else re.sub(r"[^\w.]+", "-", folder.resolve().name),
        kind="ctest",
        path="build",
        build=(f"cmake -S . -B build {flags}", 'cmake --build build -j "$(nproc)"'),
        apt=("g++", "make", "cmake", "ccache", *needs),
    )

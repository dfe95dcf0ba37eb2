"""conda-forge's compilers, and wrappers that make any build keep its symbols for `explain`."""

from pathlib import Path

from leakmatrix.environments import conda, store

# Debian 12's version: the base image has its C++ library, and it accepts the C of old commits.
COMPILERS = ("gcc 12.*", "gxx 12.*")

# Each build system strips in its own way, but all go through the compiler or through `strip`.
# Wrapping those leaves the project's optimisation as it is. -g1 adds only names and lines.
REAL_PATH = "LEAKMATRIX_COMPILER_PATH"
_COMPILER = f"""#!/bin/sh
for argument do
    shift
    case $argument in
        -s | -g0 | -Wl,-[sSx] | -Wl,--strip-all | -Wl,--strip-debug) ;;
        *) set -- "$@" "$argument" ;;
    esac
done
PATH=${REAL_PATH} exec "${{0##*/}}" -g1 "$@"
"""
WRAPPERS = {**dict.fromkeys(("gcc", "g++", "cc", "c++"), _COMPILER), "strip": "#!/bin/sh\n"}
KEEP_SYMBOLS = {
    "CARGO_PROFILE_RELEASE_STRIP": "none",
    "CARGO_PROFILE_RELEASE_DEBUG": "line-tables-only",
}
VARIABLES = {"CC": "gcc", "CXX": "g++", **KEEP_SYMBOLS}


def c_compiler() -> list[str]:
    """The command of a C compiler whose output runs both here and on the default base image."""
    return [str(conda.tools(conda.solve(COMPILERS)) / "bin" / "gcc")]


def wrappers() -> Path:
    """A folder to put first on `PATH`, while `REAL_PATH` leads to the compilers themselves."""

    def fill(to: Path) -> None:
        for name, text in WRAPPERS.items():
            (to / name).write_text(text)
            (to / name).chmod(0o755)

    return store.folder("tools", store.digest(WRAPPERS), fill)

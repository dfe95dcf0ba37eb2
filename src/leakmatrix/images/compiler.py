"""conda-forge's compilers, for machines with none and for code that must run in any image."""

from leakmatrix.images import conda

# Debian 12's version: the base image has its C++ library, and it accepts the C of old commits.
COMPILERS = ("gcc 12.*", "gxx 12.*")


def c_compiler() -> list[str]:
    """The command of a C compiler whose output runs both here and on the default base image."""
    return [str(conda.tools(conda.solve(COMPILERS)) / "bin" / "gcc")]

"""conda-forge's compilers, for machines with none and for code that must run in any image."""

from leakmatrix.images import conda

COMPILERS = ("gcc", "gxx")


def c_compiler() -> list[str]:
    """The command of a C compiler whose output runs on any glibc that conda-forge supports."""
    return [str(conda.tools(conda.solve(COMPILERS)) / "bin" / "gcc")]

from leakmatrix.nox import matrix  # noqa: F401

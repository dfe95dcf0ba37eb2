"""Use `leakmatrix.commands._output`."""

from leakmatrix.commands._output import open_output

__all__ = ["open_output"]

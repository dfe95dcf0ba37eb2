"""Use `leakmatrix.commands._publish`."""

from leakmatrix.commands._publish import publish

__all__ = ["publish"]

"""Use `leakmatrix.model.limits`."""

from leakmatrix.model.limits import Limits as Budget
from leakmatrix.model.limits import excess

__all__ = ["Budget", "excess"]

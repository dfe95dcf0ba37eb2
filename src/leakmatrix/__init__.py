"""What a scenario file may import. Everything else in this package is private."""

from leakmatrix.probe.scenarios import Program, require, scenario

__all__ = ["Program", "require", "scenario"]
__version__ = "0.1.0"

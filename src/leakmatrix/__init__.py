"""What a scenario file may import. Everything else in this package is private.

PYTEST_DONT_REWRITE: the probe imports this package before pytest finds the plugin in it.
"""

from leakmatrix.probe.worker.declared import gauge
from leakmatrix.probe.worker.scenarios import Program, drain, require, scenario, sweep

__all__ = ["Program", "drain", "gauge", "require", "scenario", "sweep"]
__version__ = "0.3.0"

"""The `matrix` session. A noxfile.py gets it with `from leakmatrix.nox import matrix`."""

import logging

import nox

from leakmatrix.cli import main

__all__ = ["matrix"]


@nox.session(python=False)
def matrix(session: nox.Session) -> None:
    """Build every cell, run its scenarios and merge the results."""
    # In nox's own process, so that a signal reaches the run. nox shows every library's debug log.
    logging.disable(logging.INFO)
    try:
        code = main(["run", *session.posargs])
    finally:
        logging.disable(logging.NOTSET)
    if code:
        # session.error() would turn every failure into 1, which claims a leak.
        raise SystemExit(code)

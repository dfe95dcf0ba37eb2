"""The smallest scenario: set up at module level, and put the loop body in `step`."""

import markupsafe

TEXT = "<b>Fish & chips</b>" * 10


def step() -> None:
    markupsafe.escape(TEXT)

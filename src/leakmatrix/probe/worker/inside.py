"""The readings that can be taken only inside the scenario's process."""

from __future__ import annotations

from collections.abc import Callable

from leakmatrix.probe.worker.declared import read_declared
from leakmatrix.probe.worker.pools import Pools
from leakmatrix.probe.worker.references import References


class Inside:
    def __init__(self, step: Callable[[], object] | None = None) -> None:
        self.pools, self._references = Pools(), References(step)
        self._of_set_up = {}
        if step:
            self.pools.follow()
            self._of_set_up = self.pools.marks()

    def read(self, *, after_steps: bool = False) -> dict[str, object]:
        """For each meter, its parts by name.

        The search for references takes memory, which just after the steps would pass for theirs.
        """
        found = read_declared()
        found["pool"] = {**self.pools.read(), **found.get("pool", {})}
        if not after_steps:
            return {**found, "references": self._references.read()}
        self.pools.follow()
        now = self.pools.marks() if found["pool"] else {}
        marks = {name: (*mark, self._of_set_up.get(name, (0, 0))[1]) for name, mark in now.items()}
        return {**found, "marks": marks}

"""The search for a holder, inside a watched process."""

import weakref
from types import SimpleNamespace

from leakmatrix.probe.program.inside import hunt, walk
from leakmatrix.probe.sites.heap import collector_off


def test_a_look_for_garbage_keeps_nothing_alive():
    held = set()
    watched = weakref.ref(held)
    with collector_off():
        walk.garbage()
        del held
        assert watched() is None


def test_a_search_during_a_slow_start_does_not_put_off_that_of_the_main_loop(monkeypatch):
    clock, walks = SimpleNamespace(now=0.0), []
    time = SimpleNamespace(monotonic=lambda: clock.now, thread_time=lambda: 0)
    monkeypatch.setattr(hunt, "time", time)
    agent = SimpleNamespace(
        began=0, lost=0, is_driven=False, aside=lambda *_: walks.append(clock.now) or True
    )
    hunter = hunt.Hunt(agent)
    for tick in range(360):
        clock.now = tick / 10
        levels = {"heap": tick << 20, "pool": 0, "resident": 0, "fds": 0, "code": 0}
        hunter.note(int(clock.now > 27), levels, importing=clock.now < 25)
    assert min(walks) < 27 < max(walks)

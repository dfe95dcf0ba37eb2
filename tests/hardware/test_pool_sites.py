"""Sites inside a pool, on modules that answer as CuPy and JAX do."""

import itertools
import sys
from types import SimpleNamespace

from leakmatrix.probe.sites import pools


def test_the_line_that_keeps_a_block_is_named_and_not_the_one_that_frees_its_own(monkeypatch):
    hooks, serials = [], itertools.count()

    class MemoryHook:
        def __enter__(self):
            hooks.append(self)

        def __exit__(self, *_):
            hooks.remove(self)

    source = "def empty(size): hooks[0].malloc_postprocess(n := next(serials), size); return n"
    library = {"hooks": hooks, "serials": serials}
    exec(compile(source, "/site/cupy/creation.py", "exec"), library)
    cupy = SimpleNamespace(cuda=SimpleNamespace(MemoryHook=MemoryHook), __path__=["/site/cupy"])
    monkeypatch.setitem(sys.modules, "cupy", cupy)

    def advance(steps):
        for _ in range(steps):
            scratch = library["empty"](1 << 20)
            library["empty"](512)
            hooks[0].free_postprocess(scratch)

    (site,) = pools.find(advance, 5)
    assert (site.kind, site.what, site.count, site.size) == ("pool", "CuPy", 1, 512)
    assert site.stack[0].endswith(f"test_pool_sites.py:{advance.__code__.co_firstlineno + 3}")
    assert not hooks


def test_jaxs_peak_has_each_buffer_once_and_an_array_that_came_after_its_bytes(monkeypatch):
    def array(address, line):
        data = SimpleNamespace(unsafe_buffer_pointer=lambda: address, nbytes=100 * address)
        frame = SimpleNamespace(function_name="step", file_name=__file__, line_num=line)
        made = SimpleNamespace(frames=[frame])
        return SimpleNamespace(traceback=made, addressable_shards=[SimpleNamespace(data=data)])

    live = [array(1, line=5), array(1, line=5)]
    jax = SimpleNamespace(live_arrays=lambda: live, __path__=["/site/jax"])
    for name in ("jax", pools.Jax.module):
        monkeypatch.setitem(sys.modules, name, jax)
    monkeypatch.setattr(pools.Jax, "used", lambda *_: 300)
    peak = pools.AtPeak()
    peak.look(is_in_file=False)
    live.append(array(2, line=9))
    peak.look(is_in_file=True)
    found = [(site.size, site.stack[0].rpartition(":")[2]) for site in peak.sites()]
    assert found == [(200, "9"), (100, "5")]

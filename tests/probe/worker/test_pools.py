"""The pools' adapters: on real Arrow and pyopencl, and on stand-ins for what needs a card."""

import gc
import sys
import weakref
from types import SimpleNamespace as Fake

import pytest

from leakmatrix.probe.worker import pools
from leakmatrix.probe.worker.inside import Inside
from leakmatrix.probe.worker.pools import Pools


class Block:
    def __init__(self, size):
        self.size = size

    def block_until_ready(self):
        return self


class Allocator:
    def __init__(self):
        self.blocks = weakref.WeakSet()

    def malloc(self, size=0, **_):
        self.blocks.add(block := Block(size))
        return block

    def used_bytes(self, *_):
        return sum(block.size for block in self.blocks)

    def total_bytes(self):
        return 1 << 30


def torch(pool, started=True, hip=None):
    def stats(card):
        assert started
        return {
            "allocated_bytes": {"small_pool": {"current": 0}},
            "requested_bytes": {"large_pool": {"current": pool.used_bytes()}},
        }

    cuda = Fake(
        is_initialized=lambda: started,
        get_allocator_backend=lambda: "native",
        device_count=lambda: 1,
        memory_stats_as_nested_dict=stats,
    )
    top = Fake(cuda=cuda, _C=Fake(), version=Fake(hip=hip), empty=pool.malloc, uint8=1)
    return {"torch": top, "torch.cuda": cuda}


def cupy(pool, hip=False):
    cuda = Fake(get_allocator=lambda: pool.malloc, MemoryPool=Allocator, runtime=Fake(is_hip=hip))
    return {"cupy": Fake(cuda=cuda), "cupy.cuda": cuda}


def jax(pool):
    card = Fake(memory_stats=lambda: {"bytes_in_use": pool.used_bytes()})
    devices = [Fake(memory_stats=lambda: None), card]
    bridge = Fake(_backends={"cuda": Fake(local_devices=lambda: devices)})
    top = Fake(_src=Fake(xla_bridge=bridge), device_put=lambda data, _: pool.malloc(len(data)))
    numpy = Fake(zeros=lambda size, _: bytes(size))
    return {"jax": top, "jax._src.xla_bridge": bridge, "numpy": numpy}


def warp(pool):
    runtime = Fake(cuda_devices=[Fake(has_context=True, is_mempool_enabled=True)])
    top = Fake(get_mempool_used_mem_current=pool.used_bytes, empty=pool.malloc, uint8=1)
    return {"warp": top, "warp.config": Fake(), "warp._src.context": Fake(runtime=runtime)}


def rmm(pool, statistics=True):
    class Counting:
        allocation_counts = property(lambda _: Fake(current_bytes=pool.used_bytes()))

    resource = Counting() if statistics else pool
    mr = Fake(get_current_device_resource=lambda: resource, StatisticsResourceAdaptor=Counting)
    return {"rmm": Fake(mr=mr, DeviceBuffer=pool.malloc), "rmm.mr": mr}


@pytest.fixture
def load(monkeypatch):
    def load(modules):
        monkeypatch.setattr(pools, "_cuda", lambda: True)
        for name, module in modules.items():
            monkeypatch.setitem(sys.modules, name, module)
        return Pools()

    return load


@pytest.mark.parametrize("library", [torch, cupy, jax, warp, rmm])
def test_an_adapter_reads_its_pool_and_its_proof_keeps_nothing(load, library):
    pool = Allocator()
    watched, kept = load(library(pool)), pool.malloc(4096)
    assert watched.read()[library.__name__] == kept.size
    assert watched.prove() == ({}, {})
    assert pool.used_bytes() == kept.size


def test_torchs_workspaces_are_what_no_tensor_holds(load):
    class Tensor:
        is_cuda = True

        def untyped_storage(self):
            return Fake(data_ptr=lambda: 1, nbytes=lambda: 4096)

    pool = Allocator()
    modules = torch(pool)
    vars(modules["torch"]).update(Tensor=Tensor, nn=Fake(Parameter=None))
    watched, _kept = load(modules), [pool.malloc(4096), Tensor(), Tensor(), pool.malloc(1 << 25)]
    watched.read()
    assert watched.workspaces() == 1 << 25


def test_a_library_that_has_not_started_is_left_alone(load):
    watched = load(torch(Allocator(), started=False))
    assert ("torch" in watched.read(), watched.prove()) == (False, ({}, {}))


def test_a_count_that_does_not_move_fails_its_proof(load):
    pool = Allocator()
    pool.used_bytes = lambda: 7
    failed, _ = load(torch(pool)).prove()
    assert failed == {"torch": "it moved by 0 when 1,048,576 bytes were allocated"}


def test_an_interface_that_has_changed_is_named(load):
    modules = jax(Allocator())
    del modules["jax._src.xla_bridge"]._backends
    watched = load(modules)
    assert "jax" not in watched.read()
    assert "AttributeError" in watched.prove()[0]["jax"]


def test_rmm_without_statistics_says_how_to_turn_them_on(load):
    assert "enable_statistics()" in load(rmm(Allocator(), statistics=False)).prove()[0]["rmm"]


@pytest.mark.parametrize(
    ("library", "allocator", "rest"), [(warp, "", 100), (jax, "cuda_async", 100), (jax, "", 4196)]
)
def test_bytes_in_the_drivers_pool_count_once(load, monkeypatch, library, allocator, rest):
    pool = Allocator()
    kept = pool.malloc(4096)
    monkeypatch.setenv("XLA_PYTHON_CLIENT_ALLOCATOR", allocator)
    monkeypatch.setattr(pools.CudaAsync, "library", lambda _: True)
    monkeypatch.setattr(pools.CudaAsync, "used", lambda *_: kept.size + 100)
    found = load(library(pool)).read()
    assert (found[library.__name__], found["cuda async"]) == (4096, rest)


def test_on_rocm_pools_are_read_once_its_runtime_has_started(load, monkeypatch, tmp_path):
    pool, node = Allocator(), tmp_path / "kfd"
    kept, modules = pool.malloc(4096), torch(Allocator(), hip="7.0") | cupy(pool, hip=True)
    watched = load(modules)
    monkeypatch.setattr(pools, "_cuda", lambda: None)
    monkeypatch.setattr(pools, "ROCM_NODES", (str(node),))
    assert "torch pinned" in watched.prove()[1]
    modules["torch"]._C._cuda_hostMemoryStats = lambda: {"reserved_bytes": {"current": 512}}
    assert not {"cupy", "torch pinned"} & watched.read().keys()
    with node.open("w"):
        assert (watched.read()["cupy"], watched.read()["torch pinned"]) == (kept.size, 512)
    modules["torch"].cuda.get_allocator_backend = lambda: "cudaMallocAsync"
    assert "hipMallocAsync" in watched.prove()[0]["torch"]


def test_a_reading_makes_no_garbage():
    """The probe would take it for the scenario's."""
    data = bytearray(9)
    inside = Inside(lambda: data)
    inside.read()
    gc.collect()
    inside.read()
    assert gc.collect() == 0


def test_arrow():
    arrow, watched = pytest.importorskip("pyarrow"), Pools()
    before, kept = watched.read()["arrow"], arrow.allocate_buffer(4096)
    assert watched.read()["arrow"] - before == kept.size
    assert "arrow" not in watched.prove()[0]


def test_pyopencl_pools_are_found_and_let_go():
    import pyopencl as cl
    import pyopencl.tools

    context = cl.create_some_context(interactive=False)
    holder = Fake(pool=cl.tools.MemoryPool(cl.tools.ImmediateAllocator(cl.CommandQueue(context))))
    watched, kept = Pools(), holder.pool(4096)
    assert watched.read()["pyopencl"] == 4096
    assert watched.prove() == ({}, {})
    del kept, holder
    assert (watched.read()["pyopencl"], context.reference_count) == (0, 1)


def test_torchs_mark_outlasts_the_programs_reset(load):
    counts, modules = {"current": 10, "peak": 90}, torch(Allocator())
    top = modules["torch"]
    top.cuda.memory_stats_as_nested_dict = lambda _: {"allocated_bytes": {"all": counts}}
    top._C._cuda_resetPeakMemoryStats = lambda card: counts.update(peak=counts["current"])
    watched = load(modules)
    watched.follow()
    assert counts["peak"] == 90
    top._C._cuda_resetPeakMemoryStats(0)
    assert (counts["peak"], watched.marks()["torch"]) == (10, (10, 90))


def test_cupys_mark_comes_from_a_hook(load):
    hooks, pool = [], Allocator()
    modules = cupy(pool)
    modules["cupy"].cuda.MemoryHook = type("Hook", (), {"__enter__": lambda it: hooks.append(it)})
    watched = load(modules)
    assert "cupy" not in watched.marks()
    watched.follow(), watched.follow()
    (hook,), block = hooks, pool.malloc(4096)
    hook.malloc_postprocess(mem_size=block.size)
    del block
    assert watched.marks()["cupy"] == (0, 4096)

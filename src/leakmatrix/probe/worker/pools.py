"""The allocators' pools that a scenario has loaded: one small adapter for each.

An adapter imports nothing and initialises nothing. It looks only at what is already in use.
"""

from __future__ import annotations

import contextlib
import ctypes
import gc
import os
import sys
from collections.abc import Callable, Iterator
from itertools import chain, compress, filterfalse

TYPE_CHECKING = False  # importing typing would slow the start of every scenario
if TYPE_CHECKING:
    from typing import Any

PROOF_BYTES = 1 << 20
ROCM_NODES = ("/dev/kfd", "/dev/dxg")
HIP_POOL = "the pool of hipMallocAsync has no adapter: use the library's default allocator"


class BlindPool(Exception):
    """A pool is in use, and does not tell how much of it."""


class Pool:
    name: str
    module: str  # the pool cannot be in use until this is in sys.modules

    def is_in_drivers_pool(self) -> bool:
        """Whether `CudaAsync` counts the same bytes."""
        return False

    def library(self) -> Any:
        return (
            sys.modules.get(self.module.partition(".")[0]) if self.module in sys.modules else None
        )

    def used(self, library: Any) -> int | None:
        """Bytes in use, or None while the scenario has not used the pool."""
        raise NotImplementedError

    def mark(self, library: Any) -> tuple[int, int] | None:
        """Bytes in use and the most so far, by the pool's own count, which is never reset here."""
        return None

    def follow(self, library: Any) -> None:
        """Once: hook into the library, where `mark` would otherwise miss something."""

    def holding(self, library: Any, size: int) -> Iterator[object]:
        """Yield once, with so many more bytes in use. The scenario's last step is over."""
        raise NotImplementedError

    def gap(self, library: Any) -> str | None:
        """What `used` misses, although it moves."""
        return None

    def reserved(self, library: Any) -> int:
        """The bytes that the pool has taken from the card, whether in use or free."""
        return 0

    def workspaces(self, library: Any) -> int:
        """At most so many of the bytes in use are the library's own."""
        return 0


class Torch(Pool):
    name, module = "torch", "torch.cuda"
    _most = 0

    def used(self, torch: Any) -> int | None:
        if not torch.cuda.is_initialized():
            return None
        # Any other back end hands each request on, to the driver's pool or to RMM.
        if torch.cuda.get_allocator_backend() != "native":
            if torch.version.hip:
                raise BlindPool(HIP_POOL)
            return None
        cards = map(torch.cuda.memory_stats_as_nested_dict, range(torch.cuda.device_count()))
        # A small block is rounded up to 512 bytes. A large one may come with megabytes to spare.
        parts = (("allocated_bytes", "small_pool"), ("requested_bytes", "large_pool"))
        return sum(card[count][pool]["current"] for card in cards for count, pool in parts)

    def mark(self, torch: Any) -> tuple[int, int] | None:
        if not torch.cuda.is_initialized() or torch.cuda.get_allocator_backend() != "native":
            return None
        cards = map(torch.cuda.memory_stats_as_nested_dict, range(torch.cuda.device_count()))
        counts = [card["allocated_bytes"]["all"] for card in cards]
        self._most = max(self._most, sum(count["peak"] for count in counts))
        return sum(count["current"] for count in counts), self._most

    def follow(self, torch: Any) -> None:
        """Programs reset this mark for their own logs, so it is read just before they do."""

        def read_first(reset: Callable[..., object]) -> Callable[..., object]:
            def resetting(*arguments: object) -> object:
                with contextlib.suppress(Exception):
                    self.mark(torch)
                return reset(*arguments)

            return resetting

        for name in ("_cuda_resetPeakMemoryStats", "_accelerator_resetPeakStats"):
            if hasattr(torch._C, name):
                setattr(torch._C, name, read_first(getattr(torch._C, name)))

    def holding(self, torch: Any, size: int) -> Iterator[object]:
        yield torch.empty(size, dtype=torch.uint8, device="cuda")

    def reserved(self, torch: Any) -> int:
        return sum(map(torch.cuda.memory_reserved, range(torch.cuda.device_count())))

    def workspaces(self, torch: Any) -> int:
        """What no Python tensor holds, such as the tens of megabytes that cuBLAS takes."""
        held = {}
        for each in gc.get_objects():
            if type(each) in (torch.Tensor, torch.nn.Parameter) and each.is_cuda:
                with contextlib.suppress(RuntimeError):  # a sparse tensor has no storage
                    storage = each.untyped_storage()
                    held[storage.data_ptr()] = max(512, storage.nbytes())
        return (self.used(torch) or 0) - sum(held.values())


class TorchPinned(Pool):
    name, module = "torch pinned", "torch.cuda"

    def _counts(self, torch: Any) -> dict[str, Any]:
        # torch.cuda.host_memory_stats() is empty until a tensor is on the card.
        read = getattr(torch._C, "_cuda_hostMemoryStats", None)
        return dict(read()) if read and _has_started(torch.version.hip) else {}

    def used(self, torch: Any) -> int | None:
        # The pool's size. Its count of the bytes in use misses some frees in several releases
        # (pytorch/pytorch#169561, #179380). Blocks are never split, so a leak soon moves the size.
        counts = self._counts(torch)
        size = counts.get("reserved_bytes") or counts.get("allocated_bytes")
        return size["current"] or None if size else None

    def mark(self, torch: Any) -> tuple[int, int] | None:
        return (size, size) if (size := self.used(torch)) else None  # it keeps what it took

    def holding(self, torch: Any, size: int) -> Iterator[object]:
        before = self.used(torch) or 0
        kept: list[object] = []
        while self.used(torch) == before and len(kept) * size <= before:  # use up the free blocks
            kept.append(torch.empty(size, dtype=torch.uint8, device="cpu", pin_memory=True))
        yield kept

    def gap(self, torch: Any) -> str | None:
        if not hasattr(torch._C, "_cuda_hostMemoryStats") and torch.cuda.is_initialized():
            # On CUDA, `cuda-bytes` still shows its size.
            return "this release of torch has no figures for it" if torch.version.hip else None
        size = self.used(torch) or 0
        why = f"only its size shows, so a leak may hide in its {size >> 20} MiB"
        return why if size >= 16 << 20 else None


class Cupy(Pool):
    name, module = "cupy", "cupy.cuda"
    _most: int | None = None

    def _pool(self, cupy: Any) -> Any:
        pool = getattr(cupy.cuda.get_allocator(), "__self__", None)
        if not _has_started(is_hip := cupy.cuda.runtime.is_hip):
            return None
        if is_hip and type(pool).__name__ == "MemoryAsyncPool":
            raise BlindPool(HIP_POOL)
        return pool if isinstance(pool, cupy.cuda.MemoryPool) else None

    def used(self, cupy: Any) -> int | None:
        pool = self._pool(cupy)
        return pool.used_bytes() if pool and pool.total_bytes() else None

    def mark(self, cupy: Any) -> tuple[int, int] | None:
        used = self.used(cupy)
        return None if used is None or self._most is None else (used, max(used, self._most))

    def follow(self, cupy: Any) -> None:
        """CuPy keeps no mark. Its hooks hear of the allocations of one thread."""

        def allocated(*_: object, **__: object) -> None:
            pool = getattr(cupy.cuda.get_allocator(), "__self__", None)
            if isinstance(pool, cupy.cuda.MemoryPool):
                self._most = max(self._most or 0, pool.used_bytes())

        members = {"name": "leakmatrix's mark", "malloc_postprocess": allocated}
        type("Mark", (cupy.cuda.MemoryHook,), members)().__enter__()
        self._most = 0

    def holding(self, cupy: Any, size: int) -> Iterator[object]:
        yield self._pool(cupy).malloc(size)

    def reserved(self, cupy: Any) -> int:
        return int(self._pool(cupy).total_bytes())


class Jax(Pool):
    name, module = "jax", "jax._src.xla_bridge"

    def is_in_drivers_pool(self) -> bool:
        return os.environ.get("XLA_PYTHON_CLIENT_ALLOCATOR", "").lower() == "cuda_async"

    def _devices(self, jax: Any) -> list[Any]:
        """The CPU back end has no statistics, and uses malloc."""
        clients = list(jax._src.xla_bridge._backends.values())  # jax.devices() would start them
        return [each for client in clients for each in client.local_devices() if _stats(each)]

    def used(self, jax: Any) -> int | None:
        sizes = [_stats(device)["bytes_in_use"] for device in self._devices(jax)]
        return sum(sizes) if sizes else None

    def mark(self, jax: Any) -> tuple[int, int] | None:
        cards = map(_stats, self._devices(jax))
        return _summed((card["bytes_in_use"], card["peak_bytes_in_use"]) for card in cards)

    def holding(self, jax: Any, size: int) -> Iterator[object]:
        data = sys.modules["numpy"].zeros(size, "uint8")
        yield jax.device_put(data, self._devices(jax)[0]).block_until_ready()

    def reserved(self, jax: Any) -> int:
        return sum(_stats(device).get("pool_bytes", 0) for device in self._devices(jax))


def _summed(marks: Iterator[tuple[int, int]]) -> tuple[int, int] | None:
    """Over the cards, each of which needs its own most."""
    cards = list(marks)
    return (sum(used for used, _ in cards), sum(most for _, most in cards)) if cards else None


def _stats(device: Any) -> Any:
    with contextlib.suppress(RuntimeError):  # an allocator that is no pool may not implement it
        return device.memory_stats()


class Tinygrad(Pool):
    name, module = "tinygrad", "tinygrad.helpers"

    def used(self, tinygrad: Any) -> int | None:
        return int(tinygrad.helpers.GlobalCounters.mem_used)

    def holding(self, tinygrad: Any, size: int) -> Iterator[object]:
        # One counter serves all devices, and this one needs no driver.
        yield tinygrad.device.Buffer("PYTHON", size, tinygrad.dtypes.uint8).allocate()


class Warp(Pool):
    name, module = "warp", "warp.config"

    def is_in_drivers_pool(self) -> bool:
        return True

    def _devices(self, warp: Any) -> list[Any]:
        context = sys.modules.get("warp._src.context") or sys.modules["warp.context"]
        cards = context.runtime.cuda_devices if context.runtime else []
        return [card for card in cards if card.has_context and card.is_mempool_enabled]

    def used(self, warp: Any) -> int | None:
        devices = self._devices(warp)
        return sum(map(warp.get_mempool_used_mem_current, devices)) if devices else None

    def mark(self, warp: Any) -> tuple[int, int] | None:
        reads = warp.get_mempool_used_mem_current, warp.get_mempool_used_mem_high
        return _summed((reads[0](card), reads[1](card)) for card in self._devices(warp))

    def holding(self, warp: Any, size: int) -> Iterator[object]:
        yield warp.empty(size, dtype=warp.uint8, device=self._devices(warp)[0])


class Rmm(Pool):
    name, module = "rmm", "rmm.mr"
    NO_POOLS = ("CudaMemoryResource", "ManagedMemoryResource")

    def used(self, rmm: Any) -> int | None:
        resource = rmm.mr.get_current_device_resource() if _cuda() else None
        if isinstance(resource, rmm.mr.StatisticsResourceAdaptor):
            counts = resource.allocation_counts
            return int(counts["current_bytes"] if type(counts) is dict else counts.current_bytes)
        if resource is None or type(resource).__name__ in self.NO_POOLS:
            return None
        # That replaces the current resource, which is for the scenario to do.
        raise BlindPool("call rmm.statistics.enable_statistics() at the end of the set-up")

    def mark(self, rmm: Any) -> tuple[int, int] | None:
        if (used := self.used(rmm)) is None:
            return None
        counts = rmm.mr.get_current_device_resource().allocation_counts
        return used, int(counts["peak_bytes"] if type(counts) is dict else counts.peak_bytes)

    def holding(self, rmm: Any, size: int) -> Iterator[object]:
        yield rmm.DeviceBuffer(size=size)


class Arrow(Pool):
    name, module = "arrow", "pyarrow.lib"

    def used(self, arrow: Any) -> int | None:
        return int(arrow.total_allocated_bytes())

    def mark(self, arrow: Any) -> tuple[int, int] | None:
        pool = arrow.default_memory_pool()
        return int(pool.bytes_allocated()), int(pool.max_memory())

    def holding(self, arrow: Any, size: int) -> Iterator[object]:
        yield arrow.allocate_buffer(size)


class Pyopencl(Pool):
    """Its pools have no registry and take no weak reference, so they are searched for."""

    name, module = "pyopencl", "pyopencl._cl"

    def __init__(self) -> None:
        self._pools: list[Any] = []
        self._readings = self._next_search = self._instances = 0

    def _kinds(self, cl: Any) -> list[type]:
        return [
            getattr(cl._cl, name) for name in ("MemoryPool", "SVMPool") if hasattr(cl._cl, name)
        ]

    def used(self, cl: Any) -> int | None:
        for index in reversed(range(len(self._pools))):
            if sys.getrefcount(self._pools[index]) <= 2:  # the scenario has dropped it
                del self._pools[index]
        # Each instance holds a reference to its class, so this changes when a pool is made.
        instances = sum(map(sys.getrefcount, self._kinds(cl)))
        self._readings += 1
        if instances != self._instances and self._readings >= self._next_search:
            self._pools += self._search(cl)
            self._instances, self._next_search = instances, 2 * self._readings
        return sum(pool.active_bytes for pool in self._pools) if self._pools else None

    def _search(self, cl: Any) -> list[Any]:
        """The pools that are not watched yet. The collector lists only what holds them."""
        kinds = {each for kind in self._kinds(cl) for each in (kind, *kind.__subclasses__())}
        loose = list(filterfalse(gc.is_tracked, _referents(iter(gc.get_objects()))))
        loose += _referents(iter(loose[:]))
        found = compress(loose, map(kinds.__contains__, map(type, loose)))
        watched = set(map(id, self._pools))
        return list({id(pool): pool for pool in found if id(pool) not in watched}.values())

    def holding(self, cl: Any, size: int) -> Iterator[object]:
        yield self._pools[0](size)

    def gap(self, cl: Any) -> str | None:
        made_since = sum(map(sys.getrefcount, self._kinds(cl))) != self._instances
        return "a pool that was made after the set-up" if made_since and self._search(cl) else None


def _referents(objects: Iterator[object]) -> Iterator[object]:
    return chain.from_iterable(map(gc.get_referents, objects))


_driver: list[ctypes.CDLL] = []
_dlopen = ctypes.CDLL(None).dlopen  # each call of CDLL makes a class, which would be garbage
_dlopen.restype = ctypes.c_void_p


def _cuda() -> ctypes.CDLL | None:
    """CUDA's driver, once the scenario has initialised it."""
    if not _driver and _dlopen(b"libcuda.so.1", os.RTLD_NOLOAD | os.RTLD_LAZY):
        _driver.append(ctypes.CDLL("libcuda.so.1"))
    ready = _driver and not _driver[0].cuDeviceGetCount(ctypes.byref(ctypes.c_int()))
    return _driver[0] if ready else None


def _has_started(is_hip: object) -> bool:
    """Whether the card's runtime runs. To ask ROCm's would start it, but it keeps its node open."""
    if not is_hip:
        return bool(_cuda())
    for descriptor in os.listdir("/proc/self/fd"):
        with contextlib.suppress(OSError):
            if os.readlink(f"/proc/self/fd/{descriptor}") in ROCM_NODES:
                return True
    return False


class CudaAsync(Pool):
    """The pools of cudaMallocAsync."""

    name = "cuda async"
    RESERVED, RESERVED_HIGH, USED, USED_HIGH = 5, 6, 7, 8  # CUmemPool_attribute

    def library(self) -> Any:
        cuda = _cuda()
        return cuda if hasattr(cuda, "cuDeviceGetMemPool") else None

    def _get(self, call: Any, *before: object) -> int:
        """The call's last argument, or 0 if it fails."""
        value = ctypes.c_uint64()
        return 0 if call(*before, ctypes.byref(value)) else value.value

    def _pools(self, cuda: Any) -> Iterator[tuple[int, ctypes.c_void_p]]:
        """Each card that has a context, with its current pool if that was ever used."""
        for card in range(self._get(cuda.cuDeviceGetCount)):
            flags, pool = ctypes.byref(ctypes.c_uint()), ctypes.c_void_p()
            current = self._get(cuda.cuCtxGetCurrent) and self._get(cuda.cuCtxGetDevice) == card
            if (
                (current or self._get(cuda.cuDevicePrimaryCtxGetState, card, flags))
                and not cuda.cuDeviceGetMemPool(ctypes.byref(pool), card)
                and self._get(cuda.cuMemPoolGetAttribute, pool, self.RESERVED_HIGH)
            ):
                yield card, pool

    def _sizes(self, cuda: Any, attribute: int) -> list[int]:
        return [self._get(cuda.cuMemPoolGetAttribute, p, attribute) for _, p in self._pools(cuda)]

    def used(self, cuda: Any) -> int | None:
        return sum(sizes) if (sizes := self._sizes(cuda, self.USED)) else None

    def mark(self, cuda: Any) -> tuple[int, int] | None:
        return _summed(zip(self._sizes(cuda, self.USED), self._sizes(cuda, self.USED_HIGH)))

    def reserved(self, cuda: Any) -> int:
        return sum(self._sizes(cuda, self.RESERVED))

    def holding(self, cuda: Any, size: int) -> Iterator[object]:
        card, pool = next(self._pools(cuda))
        context, pointer = ctypes.c_void_p(), ctypes.c_uint64()
        cuda.cuDevicePrimaryCtxRetain(ctypes.byref(context), card)
        cuda.cuCtxPushCurrent_v2(context)
        cuda.cuMemAllocFromPoolAsync(ctypes.byref(pointer), ctypes.c_size_t(size), pool, None)
        try:
            yield pointer
        finally:
            cuda.cuMemFreeAsync(pointer, None)
            cuda.cuCtxSynchronize()
            cuda.cuCtxPopCurrent_v2(ctypes.byref(context))
            cuda.cuDevicePrimaryCtxRelease_v2(card)


class Pools:
    def __init__(self) -> None:
        self._adapters = [kind() for kind in Pool.__subclasses__()]
        self._used: dict[str, int] = {}
        self._unfollowed = [p for p in self._adapters if type(p).follow is not Pool.follow]

    def read(self) -> dict[str, int]:
        """The bytes in use in each pool that is in use."""
        for pool in self._adapters:
            # Another thread may be half way through the import. `prove` tells of a lasting fault.
            with contextlib.suppress(Exception):
                if (library := pool.library()) is not None:
                    used = pool.used(library)
                    if used is not None or pool.name in self._used:
                        self._used[pool.name] = used or 0
        found = dict(self._used)
        for pool in self._adapters:
            if {pool.name, CudaAsync.name} <= found.keys() and pool.is_in_drivers_pool():
                found[CudaAsync.name] -= found[pool.name]
        return found

    def follow(self) -> None:
        """Hook into the libraries that have been loaded since the last call."""
        for pool in self._unfollowed[:]:
            with contextlib.suppress(Exception):
                if (library := pool.library()) is not None:
                    pool.follow(library)
                    self._unfollowed.remove(pool)

    def marks(self) -> dict[str, tuple[int, int]]:
        """The bytes in use and the most so far, for each pool in use that can tell."""
        found = {}
        for pool in self._adapters:
            with contextlib.suppress(Exception):
                if (library := pool.library()) is not None and (mark := pool.mark(library)):
                    found[pool.name] = mark
        return found

    def blind(self) -> dict[str, str]:
        """The pools that are in use and do not tell how much, each with the reason."""
        found = {}
        for pool in self._adapters:
            with contextlib.suppress(Exception):
                try:
                    if pool.name not in self._used and (library := pool.library()) is not None:
                        pool.used(library)
                except BlindPool as error:
                    found[pool.name] = str(error)
        return found

    def reserved(self) -> int:
        return self._total(lambda pool: pool.reserved)

    def workspaces(self) -> int:
        return self._total(lambda pool: pool.workspaces)

    def _total(self, figure: Callable[[Pool], Callable[[Any], int]]) -> int:
        """Over the pools that `read` found in use."""
        total = 0
        for pool in self._adapters:
            if pool.name in self._used:
                with contextlib.suppress(Exception):
                    total += figure(pool)(pool.library())
        return total

    def prove(self) -> tuple[dict[str, str], dict[str, str]]:
        """The pools in use that fail their proof, and those with a gap, each with the reason."""
        failed, gaps = {}, {}
        for pool in self._adapters:
            if (library := pool.library()) is None:
                continue
            try:
                gaps[pool.name] = pool.gap(library) or ""
                if pool.used(library) is not None:
                    _prove(pool, library)
            except BlindPool as error:
                failed[pool.name] = str(error)
            except Exception as error:
                failed[pool.name] = f"reading it raised {type(error).__name__}: {error}"[:300]
        return failed, {name: why for name, why in gaps.items() if why}


def _prove(pool: Pool, library: Any) -> None:
    for _ in range(5):  # other threads may use the pool meanwhile
        before = pool.used(library) or 0
        for _held in pool.holding(library, PROOF_BYTES):
            moved = (pool.used(library) or 0) - before
            del _held
        if 0.7 * PROOF_BYTES <= moved <= 2 * PROOF_BYTES:
            return
    raise BlindPool(f"it moved by {moved:,} when {PROOF_BYTES:,} bytes were allocated")

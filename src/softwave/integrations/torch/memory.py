"""Tensors over the runtime's memory, with a cache of freed blocks as PyTorch's own GPUs have."""

from __future__ import annotations

import weakref
from collections import defaultdict, deque
from collections.abc import Sequence
from functools import cache, lru_cache
from math import inf
from threading import RLock
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor

from softwave.arithmetic import align_up
from softwave.errors import OutOfMemoryError
from softwave.integrations.torch.gpu import NAME, gpu
from softwave.integrations.torch.storages import storage_at, swap_memory
from softwave.runtime.clock import inside_softwave
from softwave.runtime.commands import Copy
from softwave.runtime.memory import Allocation, Gauge, MemoryKind
from softwave.runtime.stream import Event, Stream

if TYPE_CHECKING:
    from softwave.python.array import Array

CPU_KEYS = torch._C.DispatchKeySet(torch._C.DispatchKey.CPU)
_GRANULE = 512
_SPARE_BYTES = 256 << 20  # beyond this, the cache holds no more than tensors ever have
_WATCHED, _MOST_WATCHED = 0, 4096  # a size that nothing asks for, and how many blocks may have it
_set_storage = torch.ops.aten.set_.source_Storage_storage_offset.redispatch
_blank_tensor = torch._C._acc.create_empty_tensor


class _Block(weakref.ref[Any]):
    """An allocation in use, as a weak reference to its storage."""

    __slots__ = ("allocation", "counted", "others", "stream")
    allocation: Allocation
    counted: int
    others: tuple[Stream, ...]  # that use it too
    stream: Stream


class Allocator:
    """A caching allocator.

    A freed block serves its own stream again, whose order makes that safe.
    """

    def __init__(self, kind: MemoryKind) -> None:
        self._kind = kind
        self.allocated, self.reserved = Gauge(), Gauge()
        self.allocations = self.retries = self.failures = 0
        self.limit = inf  # of the reserved bytes
        self._most_allocated = 0
        self._lock = RLock()
        self._live: dict[int, _Block] = {}
        self._dropped: deque[_Block] = deque()  # a collection can come at any time, so they wait
        self._spare: defaultdict[tuple[Stream, int], list[Allocation]] = defaultdict(list)

    def storage(self, size: int, device: torch.device) -> Any:
        if not size:
            return storage_at(0, device, 0)
        stream = gpu.stream
        with self._lock:
            if self._dropped:
                self.collect()
            # The sanitizer knows a tensor's bounds and lifetime from an allocation of its own.
            held = size if stream.device.observers.tracks_memory else _size_class(size)
            spare = self._spare.get((stream, held))
            is_reused = bool(spare)
            allocation = spare.pop() if spare else self._allocate(held)
            if is_reused and stream.device.observers:
                stream.device.observers.notify("recycled", allocation)
            storage = storage_at(allocation.address, device, size)
            block = self._live[allocation.address] = _Block(storage, self._dropped.append)
            block.allocation, block.stream, block.others = allocation, stream, ()
            block.counted = align_up(size, _GRANULE)
            self.allocated.add(block.counted)
            self.allocations += 1
        return storage

    def owns(self, storage: Any) -> bool:
        """Returns whether the storage has a block of its own, as a slice of another has not."""
        block = self._live.get(storage.data_ptr())
        return not storage.nbytes() if block is None else block() is storage

    @inside_softwave
    def resize(self, storage: Any, size: int) -> None:
        """Moves a storage to another block, with its content and all its views."""
        if size < 0:
            raise RuntimeError(f"a storage cannot have {size} bytes")
        if not self.owns(storage):
            raise RuntimeError("Trying to resize storage that is not resizable")
        with self._lock:
            spare = self.storage(size, torch_device())
            if kept := min(size, storage.nbytes()):
                gpu.stream.submit(Copy.linear(spare.data_ptr(), storage.data_ptr(), kept))
                self.share(storage, gpu.stream)
            swap_memory(storage, spare)
            self._follow(storage)
            self._follow(spare)

    def _follow(self, storage: Any) -> None:
        """Makes the block at its address last as long as this storage."""
        if (old := self._live.get(storage.data_ptr())) is not None:
            block = self._live[storage.data_ptr()] = _Block(storage, self._dropped.append)
            for name in _Block.__slots__:
                setattr(block, name, getattr(old, name))

    def _allocate(self, size: int) -> Allocation:
        self._most_allocated = max(self._most_allocated, self.allocated.highest)
        spare_bytes = self.reserved.current - self.allocated.current
        never_reused = len(self._spare.get((gpu.stream, _WATCHED), ()))
        if spare_bytes > self._most_allocated + _SPARE_BYTES or never_reused > _MOST_WATCHED:
            self.empty_cache()
        try:
            return self._reserve(size)
        except OutOfMemoryError:
            self.retries += 1
            self.empty_cache()
        try:
            return self._reserve(size)
        except OutOfMemoryError as error:
            self.failures += 1
            name = "HIP" if gpu.answers_to_cuda else NAME  # programs look for ROCm's words
            raise torch.OutOfMemoryError(f"{name} out of memory. {error}") from None

    def _reserve(self, size: int) -> Allocation:
        if self.reserved.current + size > self.limit:
            raise OutOfMemoryError(
                f"{size:,} bytes more would pass the process's share of {self.limit:,.0f}"
            )
        allocation = gpu.context.allocate(size, self._kind)
        self.reserved.add(size)
        return allocation

    @property
    def blocks_in_use(self) -> int:
        return len(self._live)

    def collect(self) -> None:
        with self._lock:
            while self._dropped:
                block = self._dropped.popleft()
                allocation = self._live.pop(block.allocation.address).allocation
                self.allocated.add(-block.counted)
                for other in block.others:
                    other.record(done := Event(other.device))
                    block.stream.wait(done)
                # The sanitizer sees a missing record_stream only if the block is used again.
                device = block.stream.device
                may_race = self._kind is MemoryKind.DEVICE and len(device.streams.open) > 1
                is_watched = device.observers.tracks_memory and not may_race
                size = _WATCHED if is_watched else allocation.size
                self._spare[block.stream, size].append(allocation)

    @inside_softwave
    def empty_cache(self) -> None:
        with self._lock:
            self.collect()
            if self._spare:
                gpu.wait()
            while self._spare:
                for allocation in self._spare.popitem()[1]:
                    gpu.context.device.memory.release(allocation)
                    self.reserved.add(-allocation.size)

    def holds(self, tensor: Tensor) -> bool:
        return bool(self._live) and tensor.untyped_storage().data_ptr() in self._live

    def share(self, storage: Any, stream: Stream) -> None:
        """Makes the storage's block wait for this stream too before it is reused."""
        block = self._live.get(storage.data_ptr())
        if block is not None and stream not in (block.stream, *block.others):
            block.others += (stream,)


device_memory, pinned_memory = Allocator(MemoryKind.DEVICE), Allocator(MemoryKind.PINNED)


def _size_class(size: int) -> int:
    """Rounds a size up to its class. There are eight for each power of two."""
    return align_up(size, max(1 << max(size.bit_length() - 4, 0), _GRANULE))


@cache
def torch_device() -> torch.device:
    return torch.device(NAME, 0)


def shown_device() -> torch.device:
    """Returns the device as the user's code knows it."""
    return torch.device("cuda", 0) if gpu.answers_to_cuda else torch_device()


@lru_cache(4096)
def _layout(shape: tuple[int, ...], strides: tuple[int, ...] | None) -> tuple[tuple[int, ...], int]:
    """Returns the strides, by default packed, and the elements of storage that they need."""
    if min(shape, default=0) < 0:
        raise RuntimeError(f"Trying to create tensor with a negative dimension: {list(shape)}")
    if strides is None:
        strides = strides_in_order(shape, range(len(shape)))
    reach = sum((size - 1) * stride for size, stride in zip(shape, strides, strict=True))
    return strides, 0 if 0 in shape else reach + 1


def strides_in_order(shape: Sequence[int], order: Sequence[int]) -> tuple[int, ...]:
    """Returns the strides of a dense tensor whose axes lie in this order, outermost first."""
    strides, stride = [0] * len(shape), 1
    for axis in reversed(order):
        strides[axis] = stride
        stride *= max(shape[axis], 1)
    return tuple(strides)


def make_room(
    storage: Any,
    dtype: torch.dtype,
    offset: int,
    shape: Sequence[int],
    strides: Sequence[int] | None,
) -> None:
    """Enlarges a storage that is too small for such a view."""
    elements = _layout(tuple(shape), None if strides is None else tuple(strides))[1]
    if elements and (size := (offset + elements) * dtype.itemsize) > storage.nbytes():
        device_memory.resize(storage, size)


def empty(shape: Sequence[int], dtype: torch.dtype, strides: Sequence[int] | None = None) -> Tensor:
    strides, elements = _layout(tuple(shape), None if strides is None else tuple(strides))
    storage = device_memory.storage(elements * dtype.itemsize, torch_device())
    return _set_storage(CPU_KEYS, _blank_tensor((0,), dtype), storage, 0, shape, strides)


def empty_pinned(shape: Sequence[int], dtype: torch.dtype, strides: Sequence[int]) -> Tensor:
    size = _layout(tuple(shape), tuple(strides))[1] * dtype.itemsize
    storage = pinned_memory.storage(size, torch.device("cpu"))
    return torch.empty(0, dtype=dtype, device="cpu").set_(storage, 0, shape, strides)


def over_array(array: Array) -> Tensor:
    """Returns a tensor that shares an array's memory, and keeps the array alive."""
    if array._memory.context.device is not gpu.context.device:
        raise ValueError(
            f"the array is not on PyTorch's device, which is {gpu.device!r}: "
            "give its Device to softwave.use_torch before making tensors"
        )
    dtype = getattr(torch, array.dtype.name, None)
    if not isinstance(dtype, torch.dtype):
        raise TypeError(f"PyTorch has no type for {array.dtype}: view the array as another")
    if array.address % array.dtype.itemsize:
        raise ValueError(f"a tensor of {array.dtype} cannot start at {array.address:#x}")
    if array._memory.is_mirrored:
        raise ValueError("on this back end the array is a copy of the host's; use Device.array")
    storage = storage_at(array.address, torch_device(), array.nbytes)
    storage.softwave_array = array
    strides = _layout(array.shape, None)[0]
    return _set_storage(CPU_KEYS, _blank_tensor((0,), dtype), storage, 0, array.shape, strides)

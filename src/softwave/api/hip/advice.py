"""Hints about managed memory. It is coherent everywhere, so they are only checked and kept."""

from typing import NamedTuple

from softwave.abi.parameters import Int, IntPair, Pointer, Size, Unsigned, read_array, write_array
from softwave.api.hip.allocations import ON_DEVICE
from softwave.api.hip.fat_binaries import find_allocation
from softwave.api.hip.handles import StreamHandle
from softwave.api.hip.pointers import INVALID_DEVICE
from softwave.api.hip.status import Status, invalid, require
from softwave.api.hip.thread import Thread, hip
from softwave.api.hip.transfers import FINE_GRAINED
from softwave.arithmetic import align_up
from softwave.runtime import host_memory
from softwave.runtime.memory import Allocation, MemoryKind

_CPU, _HOST_LOCATIONS = -1, (2, 3, 4)
_READ_MOSTLY, _PREFERRED_LOCATION, _ACCESSED_BY, _LAST_PREFETCH, _COHERENCY = 1, 2, 3, 4, 100
_FINE_GRAIN, _COARSE_GRAIN, _INDETERMINATE = range(3)
_ATTACH_GLOBAL, _ATTACH_HOST, _ATTACH_SINGLE = 1, 2, 4
_NON_COHERENT = 0x80000000
_PAGE_BYTES = 4096
# For each hipMemoryAdvise: the attribute that it changes, and whether it sets it.
_ADVICE = {
    1: (_READ_MOSTLY, True),
    2: (_READ_MOSTLY, False),
    3: (_PREFERRED_LOCATION, True),
    4: (_PREFERRED_LOCATION, False),
    5: (_ACCESSED_BY, True),
    6: (_ACCESSED_BY, False),
    100: (_COHERENCY, True),
    101: (_COHERENCY, False),
}


class _Range(NamedTuple):
    allocation: Allocation | None  # None for ordinary memory, under XNACK
    start: int
    end: int

    def note(self, key: object, value: int) -> None:
        if self.allocation is not None:
            notes = self.allocation.attributes.setdefault(("advice", key), [])
            notes[:] = [n for n in notes if not self.start <= n[0] <= n[1] <= self.end]
            notes.append((self.start, self.end, value))

    def noted(self, key: object, default: int) -> set[int]:
        """Returns the values that the range's pages have for one kind of advice."""
        notes = self.allocation.attributes.get(("advice", key), []) if self.allocation else []
        edges = {self.start, *(edge for note in notes for edge in note[:2])}
        return {
            next((value for start, end, value in reversed(notes) if start <= edge < end), default)
            for edge in edges
            if self.start <= edge < self.end
        }

    def common(self, key: object, default: int) -> int:
        values = self.noted(key, default)
        return values.pop() if len(values) == 1 else default


def _range(thread: Thread, address: int, size: int) -> _Range:
    found = find_allocation(thread.process, address)
    require(size, "the range is empty")
    if found is None:
        is_reachable = thread.process.platform.xnack and host_memory.is_mapped(address, size)
        require(is_reachable, "it is not in memory from HIP, and HSA_XNACK is off")
    else:
        require(address + size <= found.end, "the range overruns its allocation")
    end = address + size
    return _Range(found, address - address % _PAGE_BYTES, align_up(end, _PAGE_BYTES))


def _check_device(thread: Thread, device: int) -> None:
    if device != _CPU:
        thread.process.context(device)


def _device_at(location: tuple[int, int]) -> int:
    return _CPU if location[0] in _HOST_LOCATIONS else location[1]


@hip.entry
def hipMemAdvise(thread: Thread, pointer: Pointer, size: Size, advice: Int, device: Int) -> None:
    require(advice in _ADVICE, "no such advice")
    if thread.version >= 7:
        thread.refuse_during_capture()
    attribute, setting = _ADVICE[advice]
    if attribute != _READ_MOSTLY:
        _check_device(thread, device)
    pages = _range(thread, pointer, size)
    require(pages.allocation is None or pages.allocation.on_host, "device memory takes no advice")
    if attribute == _PREFERRED_LOCATION:
        pages.note(attribute, device if setting else INVALID_DEVICE)
    else:
        pages.note((attribute, device) if attribute == _ACCESSED_BY else attribute, int(setting))
    if attribute == _COHERENCY and (found := pages.allocation) and found.kind is MemoryKind.MANAGED:
        is_fine = _coherency(_Range(found, found.address, found.end)) == _FINE_GRAIN
        thread.process.platform.device_of(found).memory.describe(found, is_fine_grained=is_fine)


@hip.entry
def hipMemAdvise_v2(
    thread: Thread, pointer: Pointer, size: Size, advice: Int, location: IntPair
) -> None:
    require(location[0] in (ON_DEVICE, *_HOST_LOCATIONS), "no such kind of location")
    hipMemAdvise(thread, pointer, size, advice, _device_at(location))


@hip.entry
def hipMemPrefetchAsync(
    thread: Thread, pointer: Pointer, size: Size, device: Int, stream: StreamHandle
) -> None:
    if thread.version >= 7:
        thread.refuse_during_capture()
    if size and not (thread.process.platform.xnack or find_allocation(thread.process, pointer)):
        _check_device(thread, device)
        reason = "without XNACK, ordinary memory stays on the host"
        return require(device == _CPU, reason, Status.NotSupported)
    pages = _range(thread, pointer, size)
    _check_device(thread, device)
    return pages.note(_LAST_PREFETCH, device)


@hip.entry
def hipMemPrefetchAsync_v2(
    thread: Thread,
    pointer: Pointer,
    size: Size,
    location: IntPair,
    flags: Unsigned,
    stream: StreamHandle,
) -> None:
    require(flags == 0, "flags must be zero")
    hipMemPrefetchAsync(thread, pointer, size, _device_at(location), stream)


@hip.entry
def hipStreamAttachMemAsync(
    thread: Thread, stream: StreamHandle, pointer: Pointer, size: Size, flags: Unsigned
) -> None:
    require(flags in (_ATTACH_GLOBAL, _ATTACH_HOST, _ATTACH_SINGLE), "unknown flags")
    require(flags != _ATTACH_SINGLE or not stream.null, "the null stream cannot own memory")
    found = _range(thread, pointer, size or 1).allocation
    if found is None:
        require(size, "ordinary memory needs a size")
    elif found.kind in (MemoryKind.MANAGED, MemoryKind.PINNED):
        require(size in (0, found.size), "only a whole allocation can be attached")


def _coherency(pages: _Range) -> int:
    found = pages.allocation
    if found is not None and found.kind is not MemoryKind.MANAGED:
        coarse_on_host = found.kind is MemoryKind.PINNED and found.flags & _NON_COHERENT
        fine = not coarse_on_host if found.on_host else found.flags in FINE_GRAINED
        return _FINE_GRAIN if fine else _COARSE_GRAIN
    modes = pages.noted(_COHERENCY, _FINE_GRAIN)
    return modes.pop() if len(modes) == 1 else _INDETERMINATE


@hip.entry
def hipMemRangeGetAttribute(
    thread: Thread, data: Pointer, room: Size, attribute: Int, pointer: Pointer, size: Size
) -> None:
    pages = _range(thread, pointer, size)
    require(room == 4 or (attribute == _ACCESSED_BY and room and room % 4 == 0), "wrong data size")
    if attribute == _COHERENCY:
        return write_array(data, [_coherency(pages)], "i")
    require(pages.allocation and pages.allocation.kind is MemoryKind.MANAGED, "it is not managed")
    if attribute == _ACCESSED_BY:
        candidates = (*range(len(thread.process.contexts)), _CPU)
        values = [device for device in candidates if pages.common((attribute, device), 0)]
        values = (values + [INVALID_DEVICE] * (room // 4))[: room // 4]
    elif attribute in (_READ_MOSTLY, _PREFERRED_LOCATION, _LAST_PREFETCH):
        values = [pages.common(attribute, 0 if attribute == _READ_MOSTLY else INVALID_DEVICE)]
    else:
        raise invalid("no such attribute")
    return write_array(data, values, "i")


@hip.entry
def hipMemRangeGetAttributes(
    thread: Thread,
    data: Pointer,
    rooms: Pointer,
    attributes: Pointer,
    count: Size,
    pointer: Pointer,
    size: Size,
) -> None:
    require(count, "no attribute is asked for")
    columns = read_array(data, count), read_array(rooms, count), read_array(attributes, count, "i")
    for out, room, attribute in zip(*columns, strict=True):
        hipMemRangeGetAttribute(thread, out, room, attribute, pointer, size)

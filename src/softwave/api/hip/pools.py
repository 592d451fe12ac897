"""Memory pools, and allocation in a stream's order."""

import threading
from typing import Annotated

from softwave.abi.handles import Handles
from softwave.abi.parameters import (
    Address,
    Int,
    Out,
    OutInt,
    OutPointer,
    Pointer,
    Size,
    read_array,
    write_array,
)
from softwave.api.hip.allocations import (
    ALLOCATED_KINDS,
    HANDLE_TYPES,
    ON_DEVICE,
    PINNED,
    allocation_to_free,
    device_or_invalid,
    hipMemAccessDesc,
    wait_and_free,
)
from softwave.api.hip.handles import DeviceId, StreamOrInvalidHandle, refusal
from softwave.api.hip.preloading import preload_kernels
from softwave.api.hip.process import PrimaryContext, reset_hooks
from softwave.api.hip.status import BadPointer, Status, invalid, require
from softwave.api.hip.structures import hipMemLocation, hipMemPoolProps
from softwave.api.hip.thread import CAPTURE_GLOBAL, CAPTURE_RELAXED, Thread, hip
from softwave.runtime.device import Device
from softwave.runtime.errors import NotCapturable
from softwave.runtime.graph_memory import AllocateNode, FreeNode, GraphMemory
from softwave.runtime.memory import Allocation
from softwave.runtime.pool import Pool
from softwave.runtime.stream import Stream, blocking_capture, null_stream

_NO_ACCESS, _READ_WRITE = 0, 3
_REUSE_POLICIES, _FOLLOW_EVENTS, _OPPORTUNISTIC = (1, 2, 3), 1, 2
_RELEASE_THRESHOLD, _RESERVED, _RESERVED_HIGH, _USED, _USED_HIGH = range(4, 9)

pools = Handles[Pool](refusal("pool", Status.InvalidValue))
PoolHandle = Annotated[Pool, pools.parameter]


def _default_pool(context: PrimaryContext) -> Pool:
    with context.device.lock:
        if not context.pools:
            context.pools.append(Pool(context.device))
        return context.pools[0]


def _current_pool(context: PrimaryContext) -> Pool:
    return context.chosen_pool or _default_pool(context)


def new_pool(context: PrimaryContext, handle: Out, max_bytes: int = 0) -> Pool:
    _default_pool(context)
    created = Pool(context.device, max_bytes)
    context.pools.append(created)
    handle.set(pools.of(created))
    return created


def _context_or_invalid(thread: Thread, device: int) -> PrimaryContext:
    return thread.process.context(device_or_invalid(thread, device).index)


def context_for(thread: Thread, properties: hipMemPoolProps) -> PrimaryContext:
    location = properties.location
    require(properties.allocType == PINNED and location.type == ON_DEVICE, "bad properties")
    return _context_or_invalid(thread, location.id)


def _refuse_beside_capture(thread: Thread) -> None:
    """ROCm 7 changes no pool beside a capture that is not relaxed. The capture stays valid."""
    for capture in thread.process.captures if thread.version >= 7 else ():
        is_own = capture.thread == threading.get_ident()
        is_strict = capture.mode != CAPTURE_RELAXED if is_own else capture.mode == CAPTURE_GLOBAL
        if capture.active and is_strict and thread.capture_mode != CAPTURE_RELAXED:
            raise NotCapturable("a stream capture is under way")


def _refuse_beside_blocking_capture(stream: Stream) -> None:
    if stream.capture is None and blocking_capture(stream.device):
        raise NotCapturable("a blocking stream of the device is capturing")


@hip.entry
def hipMallocFromPoolAsync(
    thread: Thread,
    pointer: OutPointer,
    size: Size,
    pool: PoolHandle,
    stream: StreamOrInvalidHandle,
) -> None:
    pointer.set(0)
    if size and stream.capture is not None:
        memory = GraphMemory(pool.device, size, pool.shared_with)
        stream.submit(AllocateNode(memory))
        pointer.set(memory.address)
    elif size:
        pointer.set(pool.allocate(size, stream).address)
        preload_kernels(thread)


@hip.entry
def hipMallocAsync(
    thread: Thread, pointer: OutPointer, size: Size, stream: StreamOrInvalidHandle
) -> None:
    if size:
        _refuse_beside_blocking_capture(stream)
    pool = _current_pool(thread.process.context(stream.device.index))
    hipMallocFromPoolAsync(thread, pointer, size, pool, stream)


@hip.entry
def hipFreeAsync(thread: Thread, pointer: Address, stream: StreamOrInvalidHandle) -> None:
    _refuse_beside_blocking_capture(stream)
    if not pointer:
        return require(thread.version >= 7, "pointer is null")
    allocation = allocation_to_free(thread, pointer, *ALLOCATED_KINDS)
    if memory := GraphMemory.of(allocation):
        return stream.submit(FreeNode(memory))
    require(stream.capture is None, "a graph can free only memory from a graph")
    if isinstance(allocation.owner, Pool):
        return _give_back(allocation.owner, allocation, stream)
    require(allocation.owner is None, "it is freed already")
    return wait_and_free(thread, allocation)


def free_now(thread: Thread, allocation: Allocation) -> None:
    """Serves hipFree for memory from a pool or a graph, which since ROCm 7 waits for nothing."""
    pool, device = allocation.owner, thread.process.platform.device_of(allocation)
    if thread.version < 7:
        device.synchronize()
    if not isinstance(pool, Pool):
        return hipFreeAsync(thread, allocation.address, null_stream(device))
    _give_back(pool, allocation, None)
    return pool.trim(pool.release_threshold)


def _give_back(pool: Pool, allocation: Allocation, stream: Stream | None) -> None:
    if allocation not in pool:
        raise BadPointer("it is freed already", allocation.address)
    pool.free(allocation, stream)


@hip.entry
def hipDeviceGetDefaultMemPool(thread: Thread, pool: OutPointer, device: DeviceId) -> None:
    pool.set(pools.of(_default_pool(device)))


@hip.entry
def hipDeviceGetMemPool(thread: Thread, pool: OutPointer, device: Int) -> None:
    pool.set(pools.of(_current_pool(_context_or_invalid(thread, device))))


@hip.entry
def hipDeviceSetMemPool(thread: Thread, device: Int, pool: PoolHandle) -> None:
    context = _context_or_invalid(thread, device)
    require(pool.device is context.device, "the pool is another device's", Status.InvalidDevice)
    _refuse_beside_capture(thread)
    context.chosen_pool = pool


@hip.entry
def hipMemPoolCreate(thread: Thread, pool: OutPointer, properties: hipMemPoolProps) -> None:
    context = context_for(thread, properties)
    _refuse_beside_capture(thread)
    created = new_pool(context, pool, properties.maxSize if thread.version >= 6 else 0)
    created.attributes[HANDLE_TYPES] = properties.handleTypes


@hip.entry
def hipMemPoolDestroy(thread: Thread, pool: PoolHandle) -> None:
    """Destroys the handle. What is still allocated from the pool stays valid until it is freed."""
    context = thread.process.context(pool.device.index)
    require(pool is not _default_pool(context), "the default pool stays")
    _refuse_beside_capture(thread)
    pools.discard(pool)
    pool.release_threshold = 0
    pool.trim(0)
    if not pool.reserved.current:
        context.pools.remove(pool)
    if context.chosen_pool is pool:
        context.chosen_pool = None


@hip.entry
def hipMemPoolTrimTo(thread: Thread, pool: PoolHandle, keep_bytes: Size) -> None:
    pool.trim(keep_bytes)


@hip.entry
def hipMemPoolSetAttribute(thread: Thread, pool: PoolHandle, attribute: Int, data: Pointer) -> None:
    (value,) = read_array(data, 1, "i" if attribute in _REUSE_POLICIES else "Q")
    if attribute in _REUSE_POLICIES:
        pool.attributes[attribute] = value
        pool.follows_events = bool(pool.attributes.get(_FOLLOW_EVENTS, 1))
        pool.serves_other_streams = bool(pool.attributes.get(_OPPORTUNISTIC, 1))
    elif attribute == _RELEASE_THRESHOLD:
        pool.release_threshold = value
    elif attribute in (_RESERVED_HIGH, _USED_HIGH) and value == 0:
        gauge = pool.used if attribute == _USED_HIGH else pool.reserved
        gauge.highest = 0
    else:
        raise invalid("the attribute cannot be set to that")


@hip.entry
def hipMemPoolGetAttribute(thread: Thread, pool: PoolHandle, attribute: Int, data: Pointer) -> None:
    if attribute in _REUSE_POLICIES:
        return write_array(data, [pool.attributes.get(attribute, 1)], "i")
    values = {
        _RELEASE_THRESHOLD: pool.release_threshold,
        _RESERVED: pool.reserved.current,
        _RESERVED_HIGH: pool.reserved.highest,
        _USED: pool.used.current,
        _USED_HIGH: pool.used.highest,
    }
    require(attribute in values, "no such attribute")
    return write_array(data, [values[attribute]])


@hip.entry
def hipMemPoolSetAccess(thread: Thread, pool: PoolHandle, accesses: Pointer, count: Size) -> None:
    require(count <= len(thread.process.contexts), "too many devices", Status.InvalidDevice)
    for access in (hipMemAccessDesc * count).from_address(accesses):
        require(access.location.type == ON_DEVICE, "the location must be a device")
        device = thread.process.context(access.location.id).device
        require(access.flags != _NO_ACCESS, "ROCm takes no access away", Status.InvalidDevice)
        require(access.flags <= _READ_WRITE, "unknown flags")
        if device is not pool.device:
            pool.attributes[device] = access.flags
            pool.open_to(device)


def accessing_devices(thread: Thread, accesses: int, count: int) -> list[Device]:
    """Returns the devices to which an array of hipMemAccessDesc grants access."""
    require(accesses or not count, "the access descriptors are null")
    granted = (each for each in (hipMemAccessDesc * count).from_address(accesses) if each.flags)
    return [device_or_invalid(thread, each.location.id) for each in granted]


@hip.entry
def hipMemPoolGetAccess(
    thread: Thread, flags: OutInt, pool: PoolHandle, location: hipMemLocation
) -> None:
    require(location.type == ON_DEVICE, "the location must be a device")
    device = device_or_invalid(thread, location.id)
    flags.set(pool.attributes.get(device, _READ_WRITE if device is pool.device else _NO_ACCESS))


def _after_reset(device: Device) -> None:
    for pool in pools.objects():
        if pool.device is device:
            pools.discard(pool)


reset_hooks.append(_after_reset)

"""Choosing a device, its settings, and access between devices."""

from softwave.abi.parameters import (
    Address,
    Int,
    OutInt,
    OutSize,
    OutUnsigned,
    Size,
    Unsigned,
    read_array,
)
from softwave.api.hip.handles import DeviceId
from softwave.api.hip.process import PrimaryContext
from softwave.api.hip.status import HipError, Status, require
from softwave.api.hip.thread import Thread, hip
from softwave.arithmetic import align_up
from softwave.runtime.errors import NotCapturable

_RELEASES = {5: 50731921, 6: 60443484, 7: 70051831}  # major, minor and patch
_SCHEDULE_MASK, _MAP_HOST, _RESIZE_LOCAL_MEMORY = 0x7, 0x8, 0x10
_STACK_SIZE, _MALLOC_HEAP_SIZE = 0, 2
_FOUR_BYTE_BANKS = 1
_PCI_EXPRESS = 2


@hip.entry
def hipInit(thread: Thread, flags: Unsigned) -> None:
    require(flags == 0, "flags must be zero")
    thread.process.context(0)


@hip.entry
def hipRuntimeGetVersion(thread: Thread, version: OutInt) -> None:
    version.set(_RELEASES[thread.version])


@hip.entry
def hipDriverGetVersion(thread: Thread, version: OutInt) -> None:
    hipRuntimeGetVersion(thread, version)


@hip.entry
def hipGetDeviceCount(thread: Thread, count: OutInt) -> None:
    count.set(0)
    thread.process.context(0)
    count.set(len(thread.process.contexts))


@hip.entry
def hipGetDevice(thread: Thread, device: OutInt) -> None:
    device.set(thread.device.index)


@hip.entry
def hipSetDevice(thread: Thread, device: DeviceId) -> None:
    thread.context = device


@hip.entry
def hipSetValidDevices(thread: Thread, devices: Address, count: Int) -> None:
    require(0 <= count <= len(thread.process.contexts), "there are not so many devices")
    contexts = [thread.process.context(index) for index in read_array(devices, count, "i")]
    thread.context = contexts[0] if contexts else thread.process.context(0)


@hip.entry
def hipDeviceGet(thread: Thread, device: OutInt, ordinal: DeviceId) -> None:
    device.set(ordinal.device.index)


@hip.entry
def hipDeviceSynchronize(thread: Thread) -> None:
    for capture in thread.process.captures:
        if capture.active and capture.origin.device is thread.device:
            raise capture.spoil(NotCapturable("one of the device's streams is capturing"))
    context = thread.context
    context.device.synchronize()
    context.after_waiting()


@hip.entry
def hipDeviceReset(thread: Thread) -> None:
    thread.process.reset(thread.context)


@hip.entry
def hipSetDeviceFlags(thread: Thread, flags: Unsigned) -> None:
    known = _SCHEDULE_MASK | _MAP_HOST | _RESIZE_LOCAL_MEMORY
    require(not flags & ~known and (flags & _SCHEDULE_MASK).bit_count() <= 1, "unknown flags")
    thread.context.flags = flags & _SCHEDULE_MASK


@hip.entry
def hipGetDeviceFlags(thread: Thread, flags: OutUnsigned) -> None:
    flags.set(thread.context.flags)


def check_cache_config(config: int) -> None:
    require(0 <= config <= 3, "no such cache configuration")


def check_bank_config(config: int) -> None:
    require(0 <= config <= 2, "no such shared memory configuration")


@hip.entry
def hipDeviceSetCacheConfig(thread: Thread, config: Int) -> None:
    """Checks the hint and ignores it, as AMD's GPUs do."""
    check_cache_config(config)
    thread.refuse_during_capture()


@hip.entry
def hipDeviceGetCacheConfig(thread: Thread, config: OutInt) -> None:
    config.set(0)


@hip.entry
def hipDeviceSetSharedMemConfig(thread: Thread, config: Int) -> None:
    check_bank_config(config)
    thread.refuse_during_capture()


@hip.entry
def hipDeviceGetSharedMemConfig(thread: Thread, config: OutInt) -> None:
    config.set(_FOUR_BYTE_BANKS)


def _no_such_limit(limit: int) -> HipError:
    return HipError(Status.UnsupportedLimit, f"limit {limit} is not one of HIP's")


@hip.entry
def hipDeviceSetLimit(thread: Thread, limit: Int, value: Size) -> None:
    gpu = thread.device.gpu
    if limit == _STACK_SIZE:
        require(value <= gpu.max_scratch_bytes(gpu.wave_size), "the stack would be too large")
        thread.device.stack_bytes = align_up(value, 16)
    elif limit == _MALLOC_HEAP_SIZE:  # only a first size: the heap grows on demand
        require(value <= gpu.memory_bytes, "the heap would be too large")
        thread.context.heap_bytes = value
    else:
        raise _no_such_limit(limit)


@hip.entry
def hipDeviceGetLimit(thread: Thread, value: OutSize, limit: Int) -> None:
    if limit not in (_STACK_SIZE, _MALLOC_HEAP_SIZE):
        raise _no_such_limit(limit)
    value.set(thread.device.stack_bytes if limit == _STACK_SIZE else thread.context.heap_bytes)


@hip.entry
def hipDeviceCanAccessPeer(thread: Thread, can: OutInt, device: DeviceId, peer: DeviceId) -> None:
    can.set(device is not peer)


def _is_open(thread: Thread, peer: PrimaryContext) -> bool:
    require(peer is not thread.context, "a device is not its own peer", Status.InvalidDevice)
    return thread.device.index in peer.device.memory.opened_by


@hip.entry
def hipDeviceEnablePeerAccess(thread: Thread, peer: Int, flags: Unsigned) -> None:
    require(flags == 0, "flags must be zero")
    other = thread.process.context(peer)
    is_open = _is_open(thread, other)
    require(not is_open, "access is enabled already", Status.PeerAccessAlreadyEnabled)
    other.device.memory.open_to(thread.device.index)


@hip.entry
def hipDeviceDisablePeerAccess(thread: Thread, peer: DeviceId) -> None:
    require(_is_open(thread, peer), "access is not enabled", Status.PeerAccessNotEnabled)
    peer.device.memory.opened_by.discard(thread.device.index)


@hip.entry
def hipDeviceGetP2PAttribute(
    thread: Thread, value: OutInt, attribute: Int, device: DeviceId, peer: DeviceId
) -> None:
    require(device is not peer, "a device is not its own peer", Status.InvalidDevice)
    rank, access, atomics, arrays = _PCI_EXPRESS, 1, 1, 0
    require(0 <= attribute <= 3, "no such attribute")
    value.set((rank, access, atomics, arrays)[attribute])


@hip.entry
def hipExtGetLinkTypeAndHopCount(
    thread: Thread, device: Int, peer: Int, link: OutUnsigned, hops: OutUnsigned
) -> None:
    require(device != peer and min(device, peer) >= 0, "two different devices are needed")
    thread.process.context(max(device, peer))
    link.set(_PCI_EXPRESS)
    hops.set(1)


@hip.entry
def hipProfilerStart(thread: Thread) -> None:
    """Succeeds in ROCm too where no profiler is attached."""


@hip.entry
def hipProfilerStop(thread: Thread) -> None:
    pass

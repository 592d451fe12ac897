"""Choosing a device, its settings, and access between devices."""

from threading import get_ident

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
from softwave.api.hip.replays import remember_nothing, remember_wait
from softwave.api.hip.status import HipError, Status, require
from softwave.api.hip.thread import CAPTURE_GLOBAL, Thread, hip
from softwave.arithmetic import align_up
from softwave.release import HIP_VERSIONS
from softwave.runtime.errors import NotCapturable
from softwave.targets import Gpu

_SCHEDULE_MASK, _MAP_HOST, _RESIZE_LOCAL_MEMORY = 0x7, 0x8, 0x10
_STACK_SIZE, _MALLOC_HEAP_SIZE = 0, 2
_SCRATCH_MIN, _SCRATCH_MAX, _SCRATCH_CURRENT = range(0x1000, 0x1003)
_MOST_SCRATCH, _USUAL_SCRATCH = 4 << 30, 3 << 30  # for each die
_FOUR_BYTE_BANKS = 1
_PCI_EXPRESS = 2


@hip.entry
def hipInit(thread: Thread, flags: Unsigned) -> None:
    require(flags == 0, "flags must be zero")
    thread.process.context(0)


@hip.entry
def hipRuntimeGetVersion(thread: Thread, version: OutInt) -> None:
    major, minor, patch = map(int, HIP_VERSIONS[thread.version].split("."))
    version.set(major * 10_000_000 + minor * 100_000 + patch)


@hip.entry
def hipDriverGetVersion(thread: Thread, version: OutInt) -> None:
    hipRuntimeGetVersion(thread, version)


@hip.entry
def hipGetDeviceCount(thread: Thread, count: OutInt) -> None:
    count.set(0)
    thread.process.context(0)
    count.set(len(thread.process.contexts))


@hip.replayed("get_device").entry
def hipGetDevice(thread: Thread, device: OutInt) -> None:
    device.set(thread.device.index)


@hip.replayed("nothing").entry
def hipSetDevice(thread: Thread, device: DeviceId) -> None:
    if thread.state.has_missed and device is thread.context:
        remember_nothing(thread.state.key)
    thread.context, thread.has_set_device = device, True


@hip.entry
def hipSetValidDevices(thread: Thread, devices: Address, count: Int) -> None:
    require(thread.version >= 7, "ROCm 6 only declares this call", Status.NotSupported)
    require(0 <= count <= len(thread.process.contexts), "there are not so many devices")
    contexts = [thread.process.context(index) for index in read_array(devices, count, "i")]
    if contexts and not thread.has_set_device:
        thread.context = contexts[0]


@hip.entry
def hipDeviceGet(thread: Thread, device: OutInt, ordinal: DeviceId) -> None:
    device.set(ordinal.device.index)


@hip.replayed("wait_for_device").entry
def hipDeviceSynchronize(thread: Thread) -> None:
    if thread.version >= 6:
        thread.refuse_during_any_capture(NotCapturable)
    context = thread.context
    if thread.state.has_missed:
        remember_wait(thread.state.key, [context], lambda _: True)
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


def _refuse_hint_during_capture(thread: Thread) -> None:
    """Fails a call that ROCm 7 refuses beside a capture, though the capture may go on."""
    if thread.version >= 7 and any(
        capture.active and (capture.mode == CAPTURE_GLOBAL or capture.thread == get_ident())
        for capture in thread.process.captures
    ):
        raise NotCapturable("a stream capture is under way")


@hip.entry
def hipDeviceSetCacheConfig(thread: Thread, config: Int) -> None:
    """Checks the hint and ignores it, as AMD's GPUs do."""
    check_cache_config(config)
    _refuse_hint_during_capture(thread)


@hip.entry
def hipDeviceGetCacheConfig(thread: Thread, config: OutInt) -> None:
    config.set(0)


@hip.entry
def hipDeviceSetSharedMemConfig(thread: Thread, config: Int) -> None:
    check_bank_config(config)
    _refuse_hint_during_capture(thread)


@hip.entry
def hipDeviceGetSharedMemConfig(thread: Thread, config: OutInt) -> None:
    config.set(_FOUR_BYTE_BANKS)


def _check_limit(thread: Thread, limit: int) -> None:
    last = _SCRATCH_CURRENT if thread.version >= 7 else _MALLOC_HEAP_SIZE
    require(limit <= last, f"{limit} is no hipLimit_t")


def _unsupported_limit(limit: int) -> HipError:
    return HipError(Status.UnsupportedLimit, f"limit {limit} cannot be used so")


@hip.entry
def hipDeviceSetLimit(thread: Thread, limit: Int, value: Size) -> None:
    _check_limit(thread, limit)
    gpu = thread.device.gpu
    if limit == _STACK_SIZE:
        require(value <= _largest_stack(gpu), "the stack would be too large")
        thread.device.stack_bytes = align_up(value, 16)
    elif limit == _MALLOC_HEAP_SIZE:  # only a first size: the heap grows on demand
        require(value < gpu.memory_bytes, "the heap would be too large")
        thread.context.heap_bytes = value
    elif limit == _SCRATCH_CURRENT:
        require(value <= _MOST_SCRATCH * gpu.dies, "the GPU has not so much scratch")
        thread.context.scratch_limit = value
    else:
        raise _unsupported_limit(limit)


def _largest_stack(gpu: Gpu) -> int:
    """ROCm counts in units of 256 bytes a wave, and keeps 64 bytes a lane for the compiler."""
    units = (1 << (gpu.generation.max_scratch_bytes_per_wave // 256).bit_length()) - 1
    return units * 256 // gpu.wave_size - 64


@hip.entry
def hipDeviceGetLimit(thread: Thread, value: OutSize, limit: Int) -> None:
    _check_limit(thread, limit)
    context, dies = thread.context, thread.device.gpu.dies
    scratch = context.scratch_limit
    limits = {
        _STACK_SIZE: context.device.stack_bytes,
        _MALLOC_HEAP_SIZE: context.heap_bytes,
        _SCRATCH_MIN: 0,
        _SCRATCH_MAX: _MOST_SCRATCH * dies,
        _SCRATCH_CURRENT: _USUAL_SCRATCH * dies if scratch is None else scratch,
    }
    if limit not in limits:
        raise _unsupported_limit(limit)
    value.set(limits[limit])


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
    raise HipError(Status.NotSupported, "ROCm only declares this call")


hip.entry(hipProfilerStart, "hipProfilerStop")

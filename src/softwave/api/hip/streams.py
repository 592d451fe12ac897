"""Streams, and the host functions and memory flags that they can wait for."""

import ctypes
from typing import NamedTuple

from softwave.abi.parameters import (
    Address,
    Int,
    OutInt,
    OutPointer,
    OutSize,
    OutUnsigned,
    Pointer,
    Size,
    Unsigned,
    read_array,
    write_array,
)
from softwave.abi.waiting import Word, await_change
from softwave.api.hip.handles import (
    STREAM_PER_THREAD,
    EventHandle,
    StreamHandle,
    StreamOrInvalidHandle,
    find_stream,
    live_stream,
    streams,
)
from softwave.api.hip.status import Status, require
from softwave.api.hip.thread import Thread, hip
from softwave.arithmetic import ceil_div
from softwave.errors import KernelFault, UnsupportedError
from softwave.runtime.commands import HostCall, Write
from softwave.runtime.errors import NotCapturable
from softwave.runtime.packets import CallRole
from softwave.runtime.stream import Event, Stream, WaitEvent

_NON_BLOCKING = 1
_LOWEST_PRIORITY, _HIGHEST_PRIORITY = 1, -1
_WAIT_EXTERNAL = 1
_SYNCHRONIZATION_POLICY, _PRIORITY = 3, 8
_VALUE_PAUSE_NS = 100_000  # nothing announces a store to the value

_HOST_FUNCTION = ctypes.CFUNCTYPE(None, ctypes.c_void_p)
_CALLBACK = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_int, ctypes.c_void_p)


class HostFunction(NamedTuple):
    """A command that calls `void function(void *data)`."""

    function: int
    data: int

    def call(self) -> None:
        _HOST_FUNCTION(self.function)(self.data)

    def run(self, stream: Stream) -> None:
        stream.call(self.call, CallRole.PROGRAM)


@hip.entry
def hipStreamCreateWithPriority(
    thread: Thread, stream: OutPointer, flags: Unsigned, priority: Int
) -> None:
    require(flags <= _NON_BLOCKING, "unknown flags")
    priority = max(_HIGHEST_PRIORITY, min(priority, _LOWEST_PRIORITY))
    stream.set(streams.of(Stream(thread.device, blocking=not flags, priority=priority)))


@hip.entry
def hipStreamCreateWithFlags(thread: Thread, stream: OutPointer, flags: Unsigned) -> None:
    hipStreamCreateWithPriority(thread, stream, flags, 0)


@hip.entry
def hipStreamCreate(thread: Thread, stream: OutPointer) -> None:
    hipStreamCreateWithPriority(thread, stream, 0, 0)


@hip.entry
def hipExtStreamCreateWithCUMask(
    thread: Thread, stream: OutPointer, words: Unsigned, mask: Pointer
) -> None:
    """Creates a stream. The mask changes no result, so it is only remembered."""
    require(words, "the mask is empty")
    hipStreamCreate(thread, stream)
    bits = sum(word << 32 * n for n, word in enumerate(read_array(mask, words, "I")))
    streams[stream.get()].attributes["mask"] = bits


@hip.entry
def hipExtStreamGetCUMask(
    thread: Thread, stream: StreamHandle, words: Unsigned, mask: Pointer
) -> None:
    count = stream.device.gpu.multiprocessors
    require(32 * words >= count, "the mask is too short")
    every = (1 << count) - 1
    bits = stream.attributes.get("mask", 0) & every or every
    write_array(mask, [bits >> 32 * n & 0xFFFFFFFF for n in range(ceil_div(count, 32))], "I")


@hip.entry
def hipStreamDestroy(thread: Thread, stream: Address) -> None:
    require(stream > STREAM_PER_THREAD, "a default stream stays", Status.InvalidHandle)
    closing = streams[stream]
    streams.discard(closing)
    closing.close()


@hip.entry
def hipStreamSynchronize(thread: Thread, stream: StreamHandle) -> None:
    if not stream.null:
        thread.refuse_during_capture()
    stream.synchronize()
    thread.process.contexts[stream.device.index].after_waiting()


@hip.entry
def hipStreamQuery(thread: Thread, stream: StreamHandle) -> Status | None:
    return None if stream.idle() else Status.NotReady


@hip.entry
def hipStreamWaitEvent(
    thread: Thread, stream: StreamOrInvalidHandle, event: EventHandle, flags: Unsigned
) -> None:
    require(flags <= _WAIT_EXTERNAL, "unknown flags")
    if flags:
        stream.submit(WaitEvent(event))
    else:
        stream.wait(event)


@hip.entry
def hipStreamGetFlags(thread: Thread, stream: Address, flags: OutUnsigned) -> None:
    require(stream or thread.per_thread, "the null stream has no flags")
    flags.set(0 if find_stream(thread, stream).blocking else _NON_BLOCKING)


@hip.entry
def hipStreamGetPriority(thread: Thread, stream: StreamHandle, priority: OutInt) -> None:
    priority.set(stream.priority)


@hip.entry
def hipStreamGetDevice(thread: Thread, stream: StreamHandle, device: OutInt) -> None:
    device.set(stream.device.index)


@hip.query
def hipGetStreamDeviceId(thread: Thread, stream: Address) -> int:
    is_live = stream <= STREAM_PER_THREAD or live_stream(thread, stream)
    return find_stream(thread, stream).device.index if is_live else -1


@hip.entry
def hipStreamGetId(thread: Thread, stream: StreamHandle, identifier: OutSize) -> None:
    identifier.set(stream.number)


@hip.entry
def hipDeviceGetStreamPriorityRange(
    thread: Thread, lowest: OutInt | None, highest: OutInt | None
) -> None:
    for out, priority in ((lowest, _LOWEST_PRIORITY), (highest, _HIGHEST_PRIORITY)):
        if out:
            out.set(priority)


@hip.entry
def hipStreamSetAttribute(
    thread: Thread, stream: StreamHandle, attribute: Int, value: OutInt
) -> None:
    require(attribute == _SYNCHRONIZATION_POLICY and 1 <= value.get() <= 4, "it cannot be set")
    stream.attributes[attribute] = value.get()


@hip.entry
def hipStreamGetAttribute(
    thread: Thread, stream: StreamHandle, attribute: Int, value: OutInt
) -> None:
    require(attribute in (_SYNCHRONIZATION_POLICY, _PRIORITY), "no such attribute")
    policy = stream.attributes.get(attribute, 1)
    value.set(stream.priority if attribute == _PRIORITY else policy)


@hip.entry
def hipLaunchHostFunc(
    thread: Thread, stream: StreamHandle, function: Pointer, data: Address
) -> None:
    stream.submit(HostFunction(function, data))


@hip.entry
def hipStreamAddCallback(
    thread: Thread, stream: Address, callback: Pointer, data: Address, flags: Unsigned
) -> None:
    require(flags == 0, "flags must be zero")
    target = find_stream(thread, stream)
    if target.capture is not None:
        raise target.capture.spoil(NotCapturable("a callback cannot be captured"))
    earlier_work = Event(target.device)
    target.record(earlier_work)

    def call() -> None:
        try:
            earlier_work.synchronize()
            status = Status.Success
        except KernelFault as fault:
            status = thread.status_of("hipStreamAddCallback", fault)
        _CALLBACK(callback)(stream, status, data)

    target.submit(HostCall(call))


def _check_flag(thread: Thread, address: int, size: int) -> bool:
    """Checks the address of a value, and returns whether the host can read it."""
    found = thread.process.address_space.find(address)
    require(found and address + size <= found.end, "the value is not in memory from HIP")
    return bool(found and (found.on_host or thread.device.backend.device_memory_is_host_visible))


def _wait_for_value(
    thread: Thread, stream: Stream, address: int, size: int, value: int, test: int, mask: int
) -> None:
    tests = (
        lambda word: word & mask >= value,
        lambda word: word & mask == value,
        lambda word: word & mask & value,
        lambda word: ~(word | value) & mask,
    )
    require(test < len(tests), "unknown flags")
    if not _check_flag(thread, address, size):
        raise UnsupportedError(
            "on this back end, a stream can wait only for a value in host memory"
        )

    def wait() -> None:
        cell = (ctypes.c_uint32 if size == 4 else ctypes.c_uint64).from_address(address)
        while not tests[test](seen := cell.value):
            await_change([Word(cell, seen)], pause=_VALUE_PAUSE_NS)

    stream.submit(HostCall(wait, CallRole.VALUE_WAIT))


@hip.entry
def hipStreamWaitValue32(
    thread: Thread,
    stream: StreamHandle,
    at: Pointer,
    value: Unsigned,
    test: Unsigned,
    mask: Unsigned,
) -> None:
    _wait_for_value(thread, stream, at, 4, value, test, mask)


@hip.entry
def hipStreamWaitValue64(
    thread: Thread, stream: StreamHandle, at: Pointer, value: Size, test: Unsigned, mask: Size
) -> None:
    _wait_for_value(thread, stream, at, 8, value, test, mask)


@hip.entry
def hipStreamWriteValue32(
    thread: Thread, stream: StreamHandle, at: Pointer, value: Unsigned
) -> None:
    _check_flag(thread, at, 4)
    stream.submit(Write(at, value.to_bytes(4, "little")))


@hip.entry
def hipStreamWriteValue64(thread: Thread, stream: StreamHandle, at: Pointer, value: Size) -> None:
    _check_flag(thread, at, 8)
    stream.submit(Write(at, value.to_bytes(8, "little")))

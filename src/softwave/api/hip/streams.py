"""Streams, their attributes, and the host functions and events that they can wait for."""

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
    Unsigned,
    read_array,
    write_array,
)
from softwave.api.hip.handles import (
    STREAM_PER_THREAD,
    EventHandle,
    StreamHandle,
    StreamOrInvalidHandle,
    find_stream,
    live_stream,
    streams,
)
from softwave.api.hip.replays import remember_wait
from softwave.api.hip.status import HipError, Status, require
from softwave.api.hip.thread import CAPTURE_GLOBAL, CAPTURE_RELAXED, Thread, hip
from softwave.arithmetic import ceil_div
from softwave.errors import KernelFault
from softwave.progress import say_once
from softwave.runtime.commands import HostCall
from softwave.runtime.errors import ImplicitDependency, NotCapturable
from softwave.runtime.packets import CallRole
from softwave.runtime.stream import Command, Event, RecordEvent, Stream, WaitEvent, blocking_capture

_NON_BLOCKING = 1
_LOWEST_PRIORITY, _HIGHEST_PRIORITY = 1, -1
_WAIT_EXTERNAL = 1
_SYNCHRONIZATION_POLICY, _PRIORITY = 3, 8
_AUTOMATIC, _BLOCKING_SYNC = 1, 4  # the first and the last policy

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


def refuse_uncapturable(thread: Thread, stream: Stream) -> None:
    """Fails a call, such as a wait, that needs the stream to be running what it is given."""
    if stream.capture is not None:
        error = NotCapturable("the stream is capturing, or its capture has failed")
        raise stream.capture.spoil(error, stream) if thread.version >= 6 else error
    if thread.process.captures and not stream.null:
        # ROCm 5 ignores the thread's mode here, and ROCm 6 its thread-local one.
        counts = thread.version >= (6 if thread.capture_mode == CAPTURE_RELAXED else 7)
        thread.refuse_during_capture(thread.capture_mode if counts else CAPTURE_GLOBAL)


def submit_uncaptured(stream: Stream, command: Command, call: str) -> None:
    """Queues the command of a call that ROCm neither captures nor refuses."""
    if stream.capture is not None:
        say_once(f"warning: {call} is not captured, as in ROCm: it runs now, and not in the graph")
    stream.submit(command, capturable=False)


@hip.entry
def hipStreamCreateWithPriority(
    thread: Thread, stream: OutPointer, flags: Unsigned, priority: Int
) -> None:
    require(flags <= _NON_BLOCKING, "unknown flags")
    priority = max(_HIGHEST_PRIORITY, min(priority, _LOWEST_PRIORITY))
    created = Stream(thread.device, blocking=not flags, priority=priority)
    created.device.observers.notify("created", created.view, "stream")
    stream.set(streams.of(created))


@hip.entry
def hipStreamCreateWithFlags(thread: Thread, stream: OutPointer, flags: Unsigned) -> None:
    hipStreamCreateWithPriority(thread, stream, flags, 0)


@hip.entry
def hipStreamCreate(thread: Thread, stream: OutPointer) -> None:
    hipStreamCreateWithPriority(thread, stream, 0, 0)


@hip.entry
def hipExtStreamCreateWithCUMask(
    thread: Thread, stream: OutPointer | None, words: Unsigned, mask: Address
) -> None:
    """Creates a stream. The mask changes no result, so it is only remembered."""
    if stream is None:
        raise HipError(Status.InvalidHandle, "stream is null")
    require(words and mask, "the mask is empty")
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
    closing.device.observers.notify("destroyed", closing.view)
    closing.close()


@hip.replayed("wait_for_stream").entry
def hipStreamSynchronize(thread: Thread, stream: StreamHandle) -> None:
    refuse_uncapturable(thread, stream)
    context = thread.process.contexts[stream.device.index]
    if thread.state.has_missed:
        remember_wait(thread.state.key, [context], stream.is_waited_with, stream)
    stream.synchronize()
    context.after_waiting()


@hip.entry
def hipStreamQuery(thread: Thread, stream: StreamHandle) -> Status | None:
    refuse_uncapturable(thread, stream)
    return None if stream.idle() else thread.not_ready()


@hip.entry
def hipStreamWaitEvent(
    thread: Thread, stream: StreamOrInvalidHandle, event: EventHandle, flags: Unsigned
) -> None:
    require(flags <= (_WAIT_EXTERNAL if thread.version >= 6 else 0), "unknown flags")
    if flags:
        require(stream.capture, "an external wait needs a capture", Status.InvalidHandle)
        return stream.submit(WaitEvent(event))
    if event.capture is not None:
        require(not stream.null, "the null stream cannot enter a capture", Status.InvalidHandle)
    elif event.stream is not None and event.stream.is_capturing:
        reason = "the event was recorded before its stream began to capture"
        raise HipError(Status.StreamCaptureIsolation, reason)
    return stream.wait(event)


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
def hipStreamGetId(thread: Thread, stream: StreamOrInvalidHandle, identifier: OutSize) -> None:
    """Gives a number from 1 on. The devices' null streams have the first."""
    devices = len(thread.process.contexts)
    identifier.set(stream.device.index + 1 if stream.null else devices + stream.number)


@hip.entry
def hipDeviceGetStreamPriorityRange(
    thread: Thread, lowest: OutInt | None, highest: OutInt | None
) -> None:
    for out, priority in ((lowest, _LOWEST_PRIORITY), (highest, _HIGHEST_PRIORITY)):
        if out:
            out.set(priority)


@hip.entry
def hipStreamSetAttribute(
    thread: Thread, stream: StreamOrInvalidHandle, attribute: Int, value: OutInt
) -> None:
    refuse_uncapturable(thread, stream)
    require(attribute == _SYNCHRONIZATION_POLICY, "it cannot be set")
    require(_AUTOMATIC <= value.get() <= _BLOCKING_SYNC, "no such policy")
    stream.attributes[attribute] = value.get()


@hip.entry
def hipStreamGetAttribute(
    thread: Thread, stream: StreamOrInvalidHandle, attribute: Int, value: OutInt
) -> None:
    require(attribute in (_SYNCHRONIZATION_POLICY, _PRIORITY), "no such attribute")
    policy = stream.attributes.get(attribute, _AUTOMATIC)
    value.set(stream.priority if attribute == _PRIORITY else policy)


@hip.entry
def hipStreamCopyAttributes(
    thread: Thread, to: StreamOrInvalidHandle, source: StreamOrInvalidHandle
) -> None:
    """Copies the synchronisation policy. A priority cannot change."""
    policy = source.attributes.get(_SYNCHRONIZATION_POLICY, _AUTOMATIC)
    to.attributes[_SYNCHRONIZATION_POLICY] = policy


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
    if thread.version >= 7 and target.capture is not None:
        refuse_uncapturable(thread, target)
    if thread.version >= 7 and target.null and blocking_capture(target.device):
        thread.refuse_during_any_capture(ImplicitDependency)
    earlier_work = Event(target.device)
    target.submit(RecordEvent(earlier_work), capturable=False)

    def call() -> None:
        try:
            earlier_work.synchronize()
            status = Status.Success
        except KernelFault as fault:
            status = thread.status_of("hipStreamAddCallback", fault)
        _CALLBACK(callback)(stream, status, data)

    submit_uncaptured(target, HostCall(call), "hipStreamAddCallback")

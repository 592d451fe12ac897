"""The parameter types that several areas share."""

from collections.abc import Callable
from typing import Annotated

from softwave.abi.handles import Handles
from softwave.abi.parameters import CType, UnsignedTriple
from softwave.api.hip.process import PrimaryContext, reset_hooks
from softwave.api.hip.status import HipError, Status
from softwave.api.hip.thread import Thread
from softwave.runtime.device import Device
from softwave.runtime.stream import Event, Stream, null_stream

STREAM_LEGACY, STREAM_PER_THREAD = 1, 2


def refusal(kind: str, status: Status, if_null: Status | None = None) -> Callable[[int], HipError]:
    def refuse(handle: int) -> HipError:
        code = status if handle or if_null is None else if_null
        return HipError(code, f"{handle:#x} is not a live {kind}")

    return refuse


streams = Handles[Stream](refusal("stream", Status.ContextIsDestroyed, Status.InvalidHandle))
events = Handles[Event](refusal("event", Status.InvalidHandle))


def live_stream(thread: Thread, handle: int) -> Stream | None:
    """Returns the stream of a handle from hipStreamCreate, PyTorch or the Python API."""
    return streams.find(handle) or thread.process.platform.exported_streams.get(handle)


def find_stream(
    thread: Thread, handle: int, if_stale: Status = Status.ContextIsDestroyed
) -> Stream:
    if handle > STREAM_PER_THREAD:
        if (stream := live_stream(thread, handle)) is None:
            raise refusal("stream", if_stale)(handle)
        return stream
    if handle == STREAM_LEGACY:
        return null_stream(thread.device)
    return thread.own_stream() if handle else thread.default_stream()


def stream_or(status: Status) -> CType:
    """Returns a stream parameter's type, for calls with their own status for a stale handle."""

    def convert(thread: Thread, handle: int) -> Stream:
        return find_stream(thread, handle, status) if handle else thread.default_stream()

    return CType(convert=convert)


def _forget(device: Device) -> None:
    for stream in streams.objects():
        if stream.device is device:
            streams.discard(stream)


reset_hooks.append(_forget)

Dim3 = UnsignedTriple
StreamHandle = Annotated[Stream, CType(convert=find_stream)]
StreamOrInvalidHandle = Annotated[Stream, stream_or(Status.InvalidHandle)]
EventHandle = Annotated[Event, events.parameter]
DeviceId = Annotated[
    PrimaryContext,
    CType("int {0}", "i", convert=lambda thread, index: thread.process.context(index)),
]

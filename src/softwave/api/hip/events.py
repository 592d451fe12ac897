"""Events, which measure time by their device's clock."""

from softwave.abi.parameters import Address, OutFloat, OutPointer, Unsigned
from softwave.api.hip.handles import EventHandle, StreamHandle, events
from softwave.api.hip.status import Status, require
from softwave.api.hip.thread import Thread, hip
from softwave.runtime.stream import Event, RecordEvent

_BLOCKING_SYNC, _DISABLE_TIMING, _INTERPROCESS = 1, 2, 4
_RELEASE_SCOPES = 0xE0000000
_RECORD_EXTERNAL = 1


@hip.entry
def hipEventCreateWithFlags(thread: Thread, event: OutPointer, flags: Unsigned) -> None:
    known = _BLOCKING_SYNC | _DISABLE_TIMING | _INTERPROCESS | _RELEASE_SCOPES
    require(not flags & ~known and (flags & _RELEASE_SCOPES).bit_count() <= 1, "unknown flags")
    require(flags & _DISABLE_TIMING or not flags & _INTERPROCESS, "a shared event has no timing")
    event.set(events.of(Event(thread.device, timing=not flags & _DISABLE_TIMING)))


@hip.entry
def hipEventCreate(thread: Thread, event: OutPointer) -> None:
    hipEventCreateWithFlags(thread, event, 0)


@hip.entry
def hipEventDestroy(thread: Thread, event: Address) -> None:
    require(not event or events.find(event), "it is destroyed already", Status.ContextIsDestroyed)
    events.discard(events[event])


@hip.entry
def hipEventRecordWithFlags(
    thread: Thread, event: EventHandle, stream: StreamHandle, flags: Unsigned
) -> None:
    require(flags <= _RECORD_EXTERNAL, "unknown flags")
    require(event.device is stream.device, "the event is another device's", Status.InvalidHandle)
    if flags:
        stream.submit(RecordEvent(event))
    else:
        stream.record(event)


@hip.entry
def hipEventRecord(thread: Thread, event: EventHandle, stream: StreamHandle) -> None:
    hipEventRecordWithFlags(thread, event, stream, 0)


@hip.entry
def hipEventSynchronize(thread: Thread, event: EventHandle) -> None:
    event.synchronize()
    thread.process.contexts[event.device.index].after_waiting()


@hip.entry
def hipEventQuery(thread: Thread, event: EventHandle) -> Status | None:
    return None if event.reached() else Status.NotReady


@hip.entry
def hipEventElapsedTime(
    thread: Thread, milliseconds: OutFloat, start: EventHandle, stop: EventHandle
) -> Status | None:
    for event in (start, stop):
        require(event.timing, "the event has no timing", Status.InvalidHandle)
        require(event.marker, "the event was never recorded", Status.InvalidHandle)
    require(start.device is stop.device, "the events are of two devices", Status.InvalidHandle)
    if not (start.reached() and stop.reached()):
        return Status.NotReady
    milliseconds.set(stop.nanoseconds_since(start) / 1e6)
    return None

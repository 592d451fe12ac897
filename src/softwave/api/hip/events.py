"""Events, which measure time by their device's clock."""

from softwave.abi.parameters import Address, OutFloat, OutPointer, Unsigned
from softwave.api.hip.handles import EventHandle, StreamHandle, events
from softwave.api.hip.replays import remember_event, remember_stream, remember_wait
from softwave.api.hip.status import HipError, Status, require
from softwave.api.hip.streams import refuse_uncapturable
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
    if flags & _INTERPROCESS:
        from softwave.runtime.shared_event import SharedEvent

        return event.set(events.of(SharedEvent(thread.device)))
    created = Event(thread.device, timing=not flags & _DISABLE_TIMING)
    if created.device.existing_backend:  # so that even its first record is timely
        remember_event(thread, created)
    created.device.observers.notify("created", created, "event")
    return event.set(events.of(created))


@hip.entry
def hipEventCreate(thread: Thread, event: OutPointer) -> None:
    hipEventCreateWithFlags(thread, event, 0)


@hip.entry
def hipEventDestroy(thread: Thread, event: Address) -> None:
    require(not event or events.find(event), "it is destroyed already", Status.ContextIsDestroyed)
    events.discard(destroyed := events[event])
    destroyed.device.observers.notify("destroyed", destroyed)
    destroyed.take_back()


@hip.entry
def hipEventRecordWithFlags(
    thread: Thread, event: EventHandle, stream: StreamHandle, flags: Unsigned
) -> None:
    require(flags <= _RECORD_EXTERNAL, "unknown flags")
    if event.device is not stream.device:
        require(stream.is_capturing, "the event is another device's", Status.InvalidHandle)
    if flags and stream.is_capturing:
        stream.submit(RecordEvent(event))
    stream.record(event)


@hip.replayed("record_event").entry
def hipEventRecord(thread: Thread, event: EventHandle, stream: StreamHandle) -> None:
    remember_event(thread, event)
    if thread.state.lacks_stream:
        remember_stream(thread, thread.state.stream_key, stream)
    hipEventRecordWithFlags(thread, event, stream, 0)


def _refuse_during_capture(thread: Thread, event: Event, *, waits: bool) -> None:
    """Fails a query or a wait by the rules of the caller's release."""
    stream, release = event.stream, thread.version
    # ROCm 6 takes an event for captured if its stream has begun to capture since.
    is_captured = release == 6 or (release >= 7 and event.capture is not None)
    if is_captured and stream and stream.capture and stream.is_capturing:
        error = HipError(Status.CapturedEvent, "the event was recorded in a capturing stream")
        raise stream.capture.spoil(error, stream)
    if release >= 7:
        thread.refuse_during_capture()
    elif waits and stream:
        refuse_uncapturable(thread, stream)


@hip.replayed("wait_for_event").entry
def hipEventSynchronize(thread: Thread, event: EventHandle) -> None:
    if thread.process.captures:
        _refuse_during_capture(thread, event, waits=True)
    if thread.state.has_missed:
        remember_wait(thread.state.key, thread.process.contexts)
    event.synchronize()
    thread.process.contexts[event.device.index].after_waiting()


@hip.entry
def hipEventQuery(thread: Thread, event: EventHandle) -> Status | None:
    if thread.process.captures:
        _refuse_during_capture(thread, event, waits=False)
    return None if event.reached() else thread.not_ready()


@hip.replayed("elapsed_time").entry
def hipEventElapsedTime(
    thread: Thread, milliseconds: OutFloat, start: EventHandle, stop: EventHandle
) -> Status | None:
    for event in (start, stop):
        require(event.timing, "the event has no timing", Status.InvalidHandle)
        require(event.marker, "the event was never recorded", Status.InvalidHandle)
    require(start.device is stop.device, "the events are of two devices", Status.InvalidHandle)
    if not (start.reached() and stop.reached()):
        return thread.not_ready()
    milliseconds.set(stop.nanoseconds_since(start) / 1e6)
    return None

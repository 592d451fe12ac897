"""Prepares the replays of HIP's frequent calls, which native/hip_replays.c then serves.

Each function here serves a call that Python has checked, and says under which guards the same
call would get the same answer. All replays also need their thread to be enrolled (thread.py).
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING

from softwave.abi.replays import (
    GRID_DWORD,
    PARAMETER,
    Course,
    Key,
    Kind,
    LinearTransfer,
    Replay,
    remember,
)
from softwave.api.hip.handles import events
from softwave.backends.leases import WAITS
from softwave.lift.variant import GRID_OFFSET, PACKET
from softwave.runtime.commands import Copy, Fill
from softwave.runtime.services import repeatable

if TYPE_CHECKING:
    from softwave.api.hip.process import PrimaryContext
    from softwave.api.hip.thread import Thread
    from softwave.runtime.function import Launch
    from softwave.runtime.memory import Allocation
    from softwave.runtime.stream import Event, Stream
    from softwave.runtime.streams import StreamState

_MOST_SIGHTINGS = 1024


def remember_nothing(key: Key) -> None:
    """Notes that the call changes nothing when it is made again."""
    remember(key, Replay())


def remember_stream(thread: Thread, key: Key, stream: Stream) -> None:
    """Notes which stream a handle names."""
    if stream.device is thread.device:
        remember(key, Replay(), guards=[stream.guard])


def remember_event(thread: Thread, event: Event) -> None:
    if thread.state.is_enrolled and (guard := event.lend()):
        remember(Key(Kind.EVENT, 0, (events.of(event),)), Replay(), guards=[guard])


def remember_wait(
    key: Key,
    contexts: Iterable[PrimaryContext],
    covers: Callable[[StreamState], bool] = lambda _: False,
    stream: Stream | None = None,
) -> None:
    """Notes a wait for those streams of these devices that it covers, if that is all it does.

    It comes before the wait, as the program's timers run on until the call returns.
    """
    guards, covered = [WAITS.guard(), *([stream.guard] if stream else [])], []
    for context in contexts:
        streams = context.device.streams.replayable()
        if streams is None or context.has_memory_to_free:
            return
        covered += [each.guard for each in streams if covers(each)]
    remember(key, Replay(), guards=guards, streams=covered)


def remember_transfer(
    thread: Thread,
    addresses: bytes,
    stream: Stream,
    command: Copy | Fill,
    sides: Sequence[Allocation | None],
    courses: tuple[Course, Course],
) -> None:
    """Notes a copy or fill that has come twice under this guard for the addresses.

    The courses are those for an idle device and for a busy one.
    """
    size, *others = command.extent
    if others != [1, 1] or any(side and side.physical for side in sides):
        return
    if (sighting := hash((addresses, command))) not in thread.sightings:
        if len(thread.sightings) >= _MOST_SIGHTINGS:
            thread.sightings.clear()
        return thread.sightings.add(sighting)
    transfer = LinearTransfer(command.to.address, bytes=size, unit=1)
    if isinstance(command, Fill):
        transfer.unit = len(command.pattern)
        transfer.pattern = int.from_bytes((command.pattern * 4)[:4], "little")
    else:
        transfer.source = command.source.address
    ends = (transfer.to, transfer.source)[: len(sides)]
    if not stream.device.backend.is_one_transfer(ends, size, transfer.unit):
        return
    for index, side in enumerate(sides):
        transfer.pageable[index] = 0 if side else ends[index]
    transfer.if_idle, transfer.if_busy = courses
    guards, watched = [stream.guard, addresses], []
    if transfer.if_idle != transfer.if_busy:
        guards.append(WAITS.guard())
        if (streams := stream.device.streams.replayable()) is None:
            return
        watched = [each.guard for each in streams]
    remember(thread.state.key, Replay(transfer=transfer), guards=guards, streams=watched)


def remember_launch(key: Key, stream: Stream, launch: Launch, buffer_bytes: int | None) -> bool:
    """Notes a launch for any arguments, and any grid of whole workgroups that is not too large.

    The arguments come through pointers, or else as so many bytes of one buffer. Returns whether C
    can replay it.
    """
    function = launch.function
    guards: list[bytes] = []
    dispatch = repeatable(stream, function.hidden, launch.dispatch, guards)
    template = dispatch and stream.device.backend.launch_template(stream.queue, dispatch)
    if not template:
        return False
    replay = Replay()
    if function.needs_host or template.queue_guard:
        replay.stream = stream.native.identity
        guards += filter(None, (stream.guard, template.queue_guard))
    spans = [(each.offset, each.size) for each in function.parameters]
    if buffer_bytes is not None:
        spans = [(0, buffer_bytes)] if buffer_bytes else []
    block = launch.dispatch.block
    dwords = [(GRID_OFFSET + 4 * axis, axis, size) for axis, size in enumerate(block)]
    dwords += [(PACKET.size + at, axis, 1) for axis, at in function.hidden.block_counts()]
    replay.most_groups = tuple(map(min, function.most_groups(block), template.most_groups))
    remember(
        key,
        replay,
        guards=guards,
        plan=template.plan,
        block=template.block,
        parameters=[PARAMETER.pack(PACKET.size + offset, size) for offset, size in spans],
        grid_dwords=[GRID_DWORD.pack(*each) for each in dwords],
    )
    return True

"""Launches that need more than their arguments: printing, a heap, or a barrier for the grid."""

from __future__ import annotations

import struct
from math import prod
from typing import TYPE_CHECKING, NamedTuple

from softwave.lift.variant import GRID_BARRIERS, barriers_offset
from softwave.runtime.hidden_arguments import aperture_dwords
from softwave.runtime.memory import MemoryKind

if TYPE_CHECKING:
    from softwave.backends.interface import Dispatch
    from softwave.runtime.hidden_arguments import HiddenArguments
    from softwave.runtime.stream import Stream

# What ockl's grid barrier reads: a `GridPlace`, its own barrier, and the number of workgroups.
_GRID_SYNC = struct.Struct("<QIIQQQI4x")
_QUEUE_BYTES, _QUEUE_APERTURES = 256, 64  # of amd_queue_t


class GridPlace(NamedTuple):
    """Where a cooperative grid stands among those of a launch on several devices."""

    barrier: int  # the address of the one that they share
    rank: int
    grids: int
    earlier_workitems: int
    all_workitems: int


def launch_with_services(
    stream: Stream, hidden: HiddenArguments, dispatch: Dispatch, place: GridPlace | None = None
) -> None:
    with stream.device.clock.unnoticed():
        _launch(stream, hidden, dispatch, place)


def _launch(
    stream: Stream, hidden: HiddenArguments, dispatch: Dispatch, place: GridPlace | None
) -> None:
    values = {}
    if "queue_ptr" in hidden:
        values["queue_ptr"] = _queue_structure(stream)
    if "printf_buffer" in hidden:
        from softwave.runtime.printf import PrintfBuffer

        printed = PrintfBuffer(stream, dispatch.kernel.code_object)
        values["printf_buffer"] = printed.address
    if dispatch.cooperative:
        values["multigrid_sync_arg"] = _grid_barrier(stream, dispatch, place)
        dispatch = _with_hardware_barriers(stream, dispatch)

    if values:
        dispatch = dispatch._replace(arguments=hidden.filled(dispatch.arguments, values))
    listener = None
    if "hostcall_buffer" in hidden:
        from softwave.runtime.hostcall import listener_of

        listener = listener_of(stream.device)
    if listener and stream.observed:  # an observer may wait for the kernel as it is submitted
        listener.serve(stream)
    stream.queue.launch(dispatch)

    if listener:
        listener.serve(stream)
    if "printf_buffer" in hidden:
        stream.queue.call(printed.flush)


def repeatable(
    stream: Stream, hidden: HiddenArguments, dispatch: Dispatch, guards: list[bytes]
) -> Dispatch | None:
    """Returns a dispatch that has just been launched, if only queueing it again would repeat that.

    Adds the guards under which its services are kept up.
    """
    if dispatch.cooperative or "printf_buffer" in hidden:
        return None
    if "hostcall_buffer" in hidden:
        from softwave.runtime.hostcall import listener_of

        guards.append(listener_of(stream.device).serve_replays(stream))
    if "queue_ptr" in hidden:
        values = {"queue_ptr": _queue_buffer(stream)}
        dispatch = dispatch._replace(arguments=hidden.filled(dispatch.arguments, values))
    return dispatch


def _queue_buffer(stream: Stream) -> int:
    return stream.buffer("queue", _QUEUE_BYTES, MemoryKind.DEVICE)


def _queue_structure(stream: Stream) -> int:
    address = _queue_buffer(stream)
    stream.queue_write(address + _QUEUE_APERTURES, struct.pack("<II", *aperture_dwords()))
    return address


def _with_hardware_barriers(stream: Stream, dispatch: Dispatch) -> Dispatch:
    zeros = bytes(4 * GRID_BARRIERS)
    address = stream.buffer("hardware barriers", len(zeros), MemoryKind.DEVICE)
    stream.queue_write(address, zeros)
    arguments = dispatch.arguments.ljust(barriers_offset(dispatch.kernel), b"\0")
    return dispatch._replace(arguments=arguments + address.to_bytes(8, "little"))


def _grid_barrier(stream: Stream, dispatch: Dispatch, place: GridPlace | None) -> int:
    address = stream.buffer("grid barrier", _GRID_SYNC.size, MemoryKind.DEVICE)
    items = prod(dispatch.grid)
    place = place or GridPlace(0, 0, 1, 0, items)
    stream.queue_write(address, _GRID_SYNC.pack(*place, 0, items // prod(dispatch.block)))
    return address

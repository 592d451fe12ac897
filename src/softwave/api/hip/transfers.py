"""What every copy and fill shares: checking its ranges, and deciding whether the host waits."""

from collections.abc import Callable
from contextlib import nullcontext
from typing import Any, NamedTuple, TypeVar

from softwave.abi.entries import taking_parameters_of
from softwave.abi.replays import Course
from softwave.abi.structures import Structure
from softwave.api.hip.fat_binaries import find_allocation
from softwave.api.hip.handles import StreamHandle
from softwave.api.hip.replays import remember_transfer
from softwave.api.hip.status import BadPointer, Status, require
from softwave.api.hip.thread import Thread, hip
from softwave.backends.interface import Access, Dim3
from softwave.backends.leases import ADDRESSES
from softwave.progress import say_once
from softwave.runtime import host_memory
from softwave.runtime.commands import Box, Copy, Fill, Write
from softwave.runtime.errors import ImplicitDependency
from softwave.runtime.memory import Allocation
from softwave.runtime.stream import Event, Stream, null_stream

HOST_TO_HOST, HOST_TO_DEVICE, DEVICE_TO_HOST, DEVICE_TO_DEVICE, INFERRED = range(5)
SYNCHRONOUS = "synchronous"  # an allocation's attribute: synchronous calls always wait for it
PITCHED_EXTENT = "pitched extent"  # another: the width, height and depth that it was made for
WITHOUT_COMPUTE_UNITS = 1024
FINE_GRAINED = (1, 3)  # the flags of hipExtMallocWithFlags that make device memory so
_READ, _WRITE = Access.READ, Access.READ_WRITE  # as looking up a member is slow

Sides = tuple[Allocation | None, Allocation | None]

_Courses = tuple[Course, Course]  # if the device is idle, and if it is busy
_QUEUED = Course.QUEUE, Course.QUEUE
_AWAITED = Course.QUEUE_AND_WAIT, Course.QUEUE_AND_WAIT
_STAGED = Course.WAIT_UNNOTICED, Course.STAGE
# HIP does not wait for a synchronous call that touches only device memory. A card does it in
# microseconds though, which programs come to rely on. So the host waits here too, unless that would
# mean waiting for earlier work, or hide a race from the sanitizer.
_WITHIN_DEVICE = Course.WAIT_UNNOTICED, Course.QUEUE


class Directed(NamedTuple):
    copy: Copy
    kind: int = INFERRED
    is_peer_call: bool = False


Maker = TypeVar("Maker", bound=Callable[..., Directed | Fill])


def transfer_calls(
    name: str, check: Callable[[Thread, Directed], None] | None = None
) -> Callable[[Maker], Maker]:
    """Declares a call, and its `Async` twin, whose last parameter is a stream.

    `check` is for what ROCm asks of a copy only when it queues it, and not of a graph's node.
    """

    def declare(make: Maker) -> Maker:
        def now(thread: Thread, *rest: Any) -> None:
            thread.refuse_during_any_capture(ImplicitDependency)
            transfer = make(thread, *rest)
            if check and isinstance(transfer, Directed):
                check(thread, transfer)
            submit(thread, transfer, None)

        def queued(thread: Thread, *rest: Any) -> None:
            transfer, stream = make(thread, *rest[:-1]), rest[-1]
            if check and isinstance(transfer, Directed) and stream.capture is None:
                check(thread, transfer)
            submit(thread, transfer, stream)

        # A replay knows a call by its arguments, and would miss a change in what they point to.
        kinds = make.__annotations__.values()
        has_structure = any(isinstance(k, type) and issubclass(k, Structure) for k in kinds)
        api = hip if has_structure else hip.replayed("transfer")
        api.entry(taking_parameters_of(make, now), name)
        api.entry(taking_parameters_of(make, queued, stream=StreamHandle), f"{name}Async")
        return make

    return declare


def submit(thread: Thread, transfer: Directed | Fill, stream: Stream | None) -> None:
    """Queues a copy or fill. Without a stream, it follows the rules of the synchronous calls."""
    if thread.state.has_submitted:
        (stream or thread.default_stream()).wait_until_idle()
    elif isinstance(transfer, Fill):
        _submit_fill(thread, transfer, stream)
    else:
        _submit_copy(thread, transfer, stream)


def locate(thread: Thread, box: Box, extent: Dim3, access: Access) -> Allocation | None:
    """Returns the allocation in which the box begins, or None for the program's ordinary memory."""
    address, span = box.address, box.span(extent)
    require(address, "a pointer is null")
    found = find_allocation(thread.process, address)
    if found is None:
        space = thread.process.address_space
        is_reserved = space.reservations and space.reservation_at(address, span)
        if is_reserved or not host_memory.is_mapped(address, span):
            reason = f"the program has no {span:,} bytes of memory at {address:#x}"
            raise BadPointer(reason, address)
        if observers := thread.device.observers:
            observers.notify("takes_host_buffer", address, span, access is _WRITE)
    elif found.physical:
        _check_mappings(thread, found, address, span, access)
    elif (excess := address + span - found.end) > 0:
        raise BadPointer(f"{span:,} bytes overrun the allocation by {excess:,}", address)
    return found


def _check_mappings(
    thread: Thread, first: Allocation, address: int, span: int, access: Access
) -> None:
    """ROCm only holds a transfer against the reservation. The card faults on the rest."""
    space, end = thread.process.address_space, address + span
    reservation = space.reservation_at(address)
    if reservation and (excess := end - reservation.end) > 0:
        raise BadPointer(f"{span:,} bytes overrun the reservation by {excess:,}", address)
    mappings = space.adjoining(first, end)
    if mappings[-1].end < end:
        reason = f"nothing is mapped at {mappings[-1].end:#x}"
    elif closed := [each for each in mappings if max(each.rights.values(), default=0) < access]:
        verb = "read" if access is _READ else "write"
        reason = f"hipMemSetAccess has let no device {verb} the mapping at {closed[0].address:#x}"
    else:
        return
    say_once(f"a copy or fill would fault on a card: {reason}")
    fault = BadPointer(reason, address)
    fault.status = Status.IllegalAddress
    raise fault


def check_kind(kind: int) -> None:
    known = HOST_TO_HOST <= kind <= INFERRED or kind == WITHOUT_COMPUTE_UNITS
    require(known, f"{kind} is no hipMemcpyKind", Status.InvalidMemcpyDirection)


def check_copy(thread: Thread, copy: Copy, kind: int) -> Sides:
    """Returns the allocations on both sides. Like ROCm, it trusts pointers over the direction."""
    if not (copy.to.address and copy.source.address):
        raise BadPointer("a pointer is null")
    check_kind(kind)
    to = locate(thread, copy.to, copy.extent, _WRITE)
    source = locate(thread, copy.source, copy.extent, _READ)
    if not (to or source or thread.process.platform.xnack or kind in (HOST_TO_HOST, INFERRED)):
        reason = "neither pointer is to device memory"
        raise BadPointer(reason, copy.to.address, copy.source.address)
    return to, source


def check_node_kind(to: Allocation | None, source: Allocation | None, kind: int) -> None:
    """A graph's linear copy from or to ordinary memory must say so, or leave the direction open."""
    if (to is None) != (source is None):
        fitting = HOST_TO_DEVICE if to else DEVICE_TO_HOST
        require(kind in (fitting, INFERRED), "the kind does not fit the pointers")


def _submit_copy(thread: Thread, transfer: Directed, stream: Stream | None) -> None:
    copy, kind, _ = transfer
    if 0 in copy.extent:
        is_node = stream and stream.capture is not None and copy.extent == (0, 1, 1)
        return require(not is_node or thread.version < 7, "a graph has no empty copies")
    addresses = ADDRESSES.guard()
    to, source = check_copy(thread, copy, kind)
    used = stream or thread.default_stream()
    owners = {
        used.device.peers[side.device_index] for side in (to, source) if side and not side.on_host
    }
    # ROCm orders a copy of another device's memory with that device's null stream.
    is_capturing = any(capture.active for capture in thread.process.captures)
    others = () if is_capturing else owners - {used.device}
    for other in others:
        _follow(used, null_stream(other))
    if stream is not None and used.capture is not None:
        if thread.version >= 7 and copy.extent[1:] == (1, 1):
            check_node_kind(to, source, kind)
        used.submit(copy._replace(kind=kind))
    else:
        courses = _copy_courses(transfer, to, source, is_synchronous=stream is None)
        if thread.state.has_missed and not others:
            remember_transfer(thread, addresses, used, copy, (to, source), courses)
        _carry_out(used, copy, *courses)
    for other in others if used.device not in owners else ():
        _follow(null_stream(other), used)


def _copy_courses(
    transfer: Directed, to: Allocation | None, source: Allocation | None, *, is_synchronous: bool
) -> _Courses:
    copy = transfer.copy
    if is_synchronous:
        if not (to and source and _is_deferrable(to) and _is_deferrable(source)):
            return _AWAITED
        # Between two devices ROCm's hipMemcpy waits, and its hipMemcpyPeer does not.
        is_plain = copy.extent[1:] == (1, 1) and not transfer.is_peer_call
        return _AWAITED if is_plain and to.device_index != source.device_index else _WITHIN_DEVICE
    if to and source:
        is_on_host = to.on_host and source.on_host and to.device_index == source.device_index
        return _AWAITED if is_on_host else _QUEUED
    # The program may reuse or free ordinary memory as soon as the call returns.
    return _STAGED if to and copy.can_stage else _AWAITED


def _follow(stream: Stream, leader: Stream) -> None:
    earlier_work = Event(leader.device)
    leader.record(earlier_work)
    stream.wait(earlier_work)


def check_fill(thread: Thread, fill: Fill) -> Allocation | None:
    found = locate(thread, fill.to, fill.extent, _WRITE)
    if not (found or thread.process.platform.xnack):
        raise BadPointer(f"{fill.to.address:#x} is not in memory from HIP", fill.to.address)
    return found


def _submit_fill(thread: Thread, fill: Fill, stream: Stream | None) -> None:
    if 0 in fill.extent:
        return require(not stream or stream.capture is None, "a graph has no empty fills")
    addresses = ADDRESSES.guard()
    found = check_fill(thread, fill)
    courses = _QUEUED
    if stream is None:
        # ROCm waits for a fill that begins inside an allocation, or is of fine-grained memory.
        is_plain = found and found.address == fill.to.address and found.flags not in FINE_GRAINED
        courses = _WITHIN_DEVICE if is_plain and _is_deferrable(found) else _AWAITED
        stream = thread.default_stream()
    elif stream.capture is not None and fill.to.pitch and (unit := len(fill.pattern)) > 1:
        say_once("like ROCm 7.2, a captured hipMemsetD2D16Async or D2D32Async sets single bytes")
        fill = Fill(fill.to, fill.pattern[:1], (fill.extent[0] // unit, *fill.extent[1:]))
    if thread.state.has_missed:
        remember_transfer(thread, addresses, stream, fill, (found,), courses)
    return _carry_out(stream, fill, *courses)


def _is_deferrable(memory: Allocation | None) -> bool:
    """Returns whether a synchronous call that touches only such memory does not wait."""
    return bool(memory and not memory.on_host and not memory.attributes.get(SYNCHRONOUS))


def _carry_out(stream: Stream, command: Copy | Fill, if_idle: Course, if_busy: Course) -> None:
    device = stream.device
    # The sanitizer would take a wait for the program's own.
    is_idle = if_idle is if_busy or (device.streams.idle() and not device.observers.tracks_memory)
    course = if_idle if is_idle else if_busy
    if course is Course.STAGE:
        assert isinstance(command, Copy)
        data = host_memory.read(command.source.address, command.extent[0])
        return stream.submit(Write(command.to.address, data))
    stream.submit(command)
    if course is not Course.QUEUE:
        with nullcontext() if course is Course.QUEUE_AND_WAIT else device.clock.unnoticed():
            stream.wait_until_idle()
    return None

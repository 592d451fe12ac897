"""Reads AQL packets. One that is malformed raises."""

import struct
from collections.abc import Callable
from typing import NamedTuple

from softwave.abi.waiting import Word
from softwave.api.hsa.executables import function_at
from softwave.api.hsa.scheduler import Watch
from softwave.api.hsa.signals import Signal, awaiting_zero, comparison, signal_of
from softwave.api.hsa.status import HsaError, Status, require
from softwave.progress import say_once
from softwave.runtime import host_memory
from softwave.runtime.commands import Nothing
from softwave.runtime.device import Device
from softwave.runtime.function import Function, Launch
from softwave.runtime.hostcall import listener_of
from softwave.runtime.stream import Command

PACKET_BYTES = 64
_VENDOR_SPECIFIC, INVALID, _DISPATCH, _BARRIER_AND, _, _BARRIER_OR = range(6)
_BARRIER_VALUE = 2  # the format of a packet of AMD's own
_BARRIER_BIT, _NO_SCOPE = 1 << 8, 3
_HEADER = struct.Struct("<HH52xQ")
_DISPATCH_FIELDS = struct.Struct("<4x3H2x3IIIQQ16x")
_DEPENDENCIES = struct.Struct("<8x5Q16x")
_VALUE_FIELDS = struct.Struct("<8xQqqI28x")


class AqlPacket(NamedTuple):
    follows_earlier: bool  # it starts once all earlier packets of its queue have completed
    awaited: Watch  # what else it waits for
    command: Callable[[], Command]
    completion: Signal | None


def read_packet(device: Device, data: bytes) -> AqlPacket:
    header, setup, handle = _HEADER.unpack(data)
    kind, follows_earlier = header & 0xFF, bool(header & _BARRIER_BIT)
    scopes = (header >> 9 & 3, header >> 11 & 3)
    require(_NO_SCOPE not in scopes, "a fence's scope is 3", Status.INVALID_PACKET_FORMAT)
    if kind == _DISPATCH:
        packet = AqlPacket(
            follows_earlier, lambda: None, lambda: _launch(device, setup, data), None
        )
    elif kind in (_BARRIER_AND, _BARRIER_OR):
        packet = AqlPacket(follows_earlier, _barrier(kind, data), Nothing, None)
    elif kind == _VENDOR_SPECIFIC and setup & 0xFF == _BARRIER_VALUE:
        packet = AqlPacket(follows_earlier, _value_barrier(data), Nothing, None)
    else:
        raise HsaError(Status.INVALID_PACKET_FORMAT, f"a GPU runs no packet of type {kind}")
    return packet._replace(completion=signal_of(handle) if handle else None)


def _barrier(kind: int, data: bytes) -> Watch:
    signals = [signal_of(handle) for handle in _DEPENDENCIES.unpack(data) if handle]

    def until_one_is_zero() -> list[Word] | None:
        words = [signal.look() for signal in signals]
        return words if all(word.seen for word in words) else None

    return until_one_is_zero if kind == _BARRIER_OR else lambda: awaiting_zero(signals) or None


def _value_barrier(data: bytes) -> Watch:
    handle, bound, mask, condition = _VALUE_FIELDS.unpack(data)
    signal, passes = signal_of(handle) if handle else None, comparison(condition)

    def until_it_passes() -> list[Word] | None:
        word = signal.look() if signal else None
        return None if word is None or passes(word.seen & mask, bound) else [word]

    return until_it_passes


def _launch(device: Device, setup: int, data: bytes) -> Launch:
    x, y, z, width, height, depth, scratch, lds, code, address = _DISPATCH_FIELDS.unpack(data)
    block, grid, dimensions = (x, y, z), (width, height, depth), setup & 3
    require(dimensions, "it has no dimensions", Status.INCOMPATIBLE_ARGUMENTS)
    require(
        {*block[dimensions:], *grid[dimensions:]} <= {1},
        f"its sizes beyond dimension {dimensions} are not 1",
        Status.INCOMPATIBLE_ARGUMENTS,
    )
    function = function_at(device, code)
    name, descriptor = function.kernel.display_name, function.kernel.descriptor
    most_scratch = device.gpu.max_scratch_bytes(descriptor.wave_size)
    for field, size, least, most in (
        ("group_segment_size", lds, descriptor.lds_bytes, device.gpu.max_lds_bytes),
        ("private_segment_size", scratch, descriptor.scratch_bytes, most_scratch),
    ):
        reason = f"{field} is {size}, and must be from {least} to {most} for {name}"
        require(least <= size <= most, reason, Status.INVALID_ALLOCATION)
    dispatch = function.launch_workitems(grid, block, b"", lds - descriptor.lds_bytes).dispatch
    arguments = _arguments(function, address)
    return Launch(function, dispatch._replace(arguments=arguments, scratch_bytes=scratch))


def _arguments(function: Function, address: int) -> bytes:
    """Reads the kernarg segment. Of its hidden arguments, we fill only those for our services."""
    device, size = function.device, function.kernel.argument_bytes
    found = device.address_space.find(address)
    if found and not found.on_host:
        given = device.memory.read(address, min(size, found.end - address))
    else:
        given = host_memory.read_mapped(address, min(size, found.end - address) if found else size)
    require(
        len(given) >= function.argument_bytes,
        f"kernarg_address {address:#x} does not hold {function.argument_bytes} bytes of arguments",
        Status.MEMORY_APERTURE_VIOLATION,
    )
    services = {}
    if "hostcall_buffer" in function.hidden:
        services["hostcall_buffer"] = listener_of(device).address
    if "heap_v1" in function.hidden:
        services["heap_v1"] = listener_of(device).heap.address
    arguments = function.hidden.filled(given.ljust(size, b"\0"), services)
    if function.hidden.value(arguments, "group_size_x") == 0:
        say_once(
            f"warning: the hidden arguments of {function.kernel.display_name} are zero, and so are "
            "its blockDim and gridDim, as on a card: an HSA program must fill them in"
        )
    return arguments

"""What a translation is specialised for. Kept light, as a cached translation needs only this."""

from __future__ import annotations

import struct
from typing import TYPE_CHECKING, NamedTuple

from softwave.arithmetic import align_up
from softwave.ir.launch import LaunchFacts

if TYPE_CHECKING:
    from softwave.codeobject.code_object import Kernel

Dim3 = tuple[int, int, int]

# An HSA dispatch packet: header, dimensions, block, grid, segment sizes, code, arguments.
PACKET = struct.Struct("<6H5I32x")
BLOCK_OFFSET, GRID_OFFSET, SCRATCH_OFFSET, LDS_OFFSET = 4, 12, 24, 28
GRID_BARRIERS = 64  # a dword each
_PACKET_HEADER = 0x1402  # a kernel dispatch, with fences of system scope on both sides


class Variant(NamedTuple):
    block: Dim3 | None  # None where it is read from the packet, and groups may be partial
    facts: LaunchFacts


def packet(grid: Dim3, block: Dim3, scratch_bytes: int, lds_bytes: int) -> bytes:
    return PACKET.pack(_PACKET_HEADER, 3, *block, 0, *grid, scratch_bytes, lds_bytes)


def barriers_offset(kernel: Kernel) -> int:
    """Returns where, after its arguments, a cooperative launch has its barriers' address."""
    return align_up(kernel.argument_bytes, 8)


def variant_for(
    kernel: Kernel, block: Dim3 | None, argument_bytes: int, aligned: tuple[int, ...] = ()
) -> Variant:
    """Returns the variant for a workgroup size, with the dwords that repeat it as constants."""
    size = PACKET.size + argument_bytes
    if block is None:
        return Variant(None, LaunchFacts(size, (), aligned))
    halves = dict(zip(range(BLOCK_OFFSET, GRID_OFFSET, 2), (*block, 0), strict=True))
    for axis, extent in zip("xyz", block, strict=True):
        known = {f"hidden_group_size_{axis}": extent, f"hidden_remainder_{axis}": 0}
        for argument in kernel.arguments:
            if argument.kind in known:
                halves[PACKET.size + argument.offset] = known[argument.kind]
    constants = tuple(
        (offset, low | halves[offset + 2] << 16)
        for offset, low in sorted(halves.items())
        if offset % 4 == 0 and offset + 2 in halves
    )
    return Variant(block, LaunchFacts(size, constants, aligned))

"""Bounds checks for addresses that are not affine, for the whole wave at once.

Each global access caches the bounds of the reachable memory that it used last, as an inline cache
does. A hit costs one vector comparison, and leaves 32-bit offsets. A miss refills the entry
(native/bounds.c) and goes lane by lane. The entries lie in `struct group`, and are cleared
whenever any memory has stopped being reachable.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from softwave.backends.cpu.accesses import WaveAccess
from softwave.backends.cpu.waves import WaveEmitter, load_bounds
from softwave.backends.llvm.values import I32, NO_VALUE, PTR, LlvmValue, constant_vector

CONTIGUOUS_LANES = 16  # a row of the usual square workgroup


class LaneAddresses(NamedTuple):
    """Where each lane goes, in memory that is known to be reachable."""

    base: LlvmValue
    offsets: LlvmValue

    def run_starts(self, out: WaveEmitter) -> list[LlvmValue]:
        """Returns the address of the first of every `CONTIGUOUS_LANES`."""
        firsts = (out.extract(self.offsets, lane) for lane in range(0, out.width, CONTIGUOUS_LANES))
        return [out.offset(self.base, first) for first in firsts]


def of_active_lanes(access: WaveAccess, offsets: LlvmValue) -> LlvmValue:
    """Gives the inactive lanes the offset 0, which is always safe."""
    out = access.out
    return out.select(out.wide(access.node.active), offsets, out.binary("and", offsets, 0))


def are_below(out: WaveEmitter, offsets: LlvmValue, room: LlvmValue) -> LlvmValue:
    return out.in_all_lanes(out.test("ult", offsets, out.splat(room)))


def room_in_segment(access: WaveAccess, size_field: str) -> LlvmValue:
    """Returns the lowest offset in LDS or scratch at which the access does not fit."""
    out = access.out
    return out.intrinsic("usub.sat", out.field(size_field), I32.constant(access.size - 1))


def are_contiguous(access: WaveAccess, addresses: LaneAddresses) -> LlvmValue:
    """Tests whether all lanes are active and each run is in order.

    They mostly are, even where a division or a clamp has defeated the affine analysis.
    """
    out, lanes = access.out, range(access.out.width)
    expected = constant_vector(I32, (lane % CONTIGUOUS_LANES * access.size for lane in lanes))
    firsts = out.shuffle(addresses.offsets, [lane & -CONTIGUOUS_LANES for lane in lanes])
    in_order = out.test("eq", out.binary("sub", addresses.offsets, firsts), expected)
    return out.in_all_lanes(out.binary("and", in_order, out.wide(access.node.active)))


def within_cached_bounds(
    access: WaveAccess, move: Callable[[LaneAddresses], list[LlvmValue]]
) -> list[LlvmValue]:
    """Writes a global access, whose fast path is `move`."""
    out = access.out
    index, addresses = out.claim_bounds(), out.wide(access.node.address)
    start, room = load_bounds(out, index)
    offsets = of_active_lanes(access, out.binary("sub", addresses, out.splat(start)))

    def hit() -> list[LlvmValue]:
        narrow = out.cast("trunc", offsets, I32)
        return move(LaneAddresses(out.cast("inttoptr", start, PTR), narrow))

    def miss() -> list[LlvmValue]:
        out.pass_addresses(addresses)
        out.call_helper(NO_VALUE, "sw_refill_bounds", access.node, I32.constant(index))
        return access.lane_by_lane()

    return out.either(are_below(out, offsets, room), hit, miss)

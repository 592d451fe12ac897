"""Bounds checks for addresses that are not affine, for the whole wave at once.

Each global or flat access caches the bounds of the reachable memory that it used last, as an inline
cache does. Scalar code turns those into a range of the address's index (strides.py), so a hit costs
one vector comparison, and leaves 32-bit offsets. A miss refills the entry (native/bounds.c) and
goes lane by lane, which is also what reports a fault. The entries lie in `struct group`, and are
cleared whenever any memory has stopped being reachable.
"""

from __future__ import annotations

from collections.abc import Callable

from softwave.backends.cpu.accesses import WaveAccess, rematerialise_address
from softwave.backends.cpu.records import LaneAddresses
from softwave.backends.cpu.strides import IndexedAddress, indexed
from softwave.backends.cpu.waves import WAVE_SCRATCH, WaveEmitter, load_bounds
from softwave.backends.llvm.instructions import Arm
from softwave.backends.llvm.values import I32, I64, NO_VALUE, PTR, LlvmValue, constant_vector
from softwave.ir.attributes import Space

_WIDEST_ACCESS = 16  # which an entry's room leaves space for

Move = Callable[[LaneAddresses], list[LlvmValue]]


def within_bounds(access: WaveAccess, move: Move, slow: Arm) -> list[LlvmValue]:
    """Writes an access.

    `move` is given reachable addresses, for the inactive lanes too. `slow` finds the kernel's own
    addresses in the group.
    """
    if not access.space.is_local:
        return _within_cached_bounds(access, move, slow)
    out, is_lds = access.out, access.space is Space.LDS
    addresses, size = out.wide(access.node.address), out.field(f"{access.space.name.lower()}_bytes")
    last = out.binary("sub", size, access.size)
    safe = out.intrinsic("umin", addresses, out.splat(last))
    if not is_lds:
        safe = out.binary("and", safe, -access.unit)
    fits = access.in_active_lanes(out.test("eq", safe, addresses))
    fits = out.binary("and", fits, out.test("sge", last, 0))

    def hit() -> list[LlvmValue]:
        if is_lds:
            return move(LaneAddresses(out.field("lds"), safe, size))
        return move(_in_scratch(out, safe, size, access.unit))

    def miss() -> list[LlvmValue]:
        out.pass_addresses(addresses)
        return slow()

    return out.either(fits, hit, miss)


def _in_scratch(
    out: WaveEmitter, addresses: LlvmValue, size: LlvmValue, unit: int
) -> LaneAddresses:
    """Scratch is interleaved: a row is one dword of every lane."""
    rows = out.binary("mul", out.binary("and", addresses, -4), out.wave_size)
    offsets = out.binary("or", rows, constant_vector(I32, range(0, 4 * out.width, 4)))
    if unit < 4:
        offsets = out.binary("or", offsets, out.binary("and", addresses, 3))
    return LaneAddresses(WAVE_SCRATCH, offsets, out.binary("mul", size, out.wave_size))


def _divided_up(out: WaveEmitter, dividend: LlvmValue, divisor: int) -> LlvmValue:
    raised = out.binary("add", dividend, divisor - 1)
    if divisor.bit_count() == 1:
        return out.binary("ashr", raised, divisor.bit_length() - 1)
    return out.binary("sdiv", out.select(out.test("sgt", dividend, 0), raised, dividend), divisor)


def _base_of(out: WaveEmitter, address: IndexedAddress) -> LlvmValue:
    base = I64.constant(0)
    for term, factor in address.terms:
        base = out.binary("add", base, out.binary("mul", out.operand(term), factor))
    return base


def _within_cached_bounds(access: WaveAccess, move: Move, slow: Arm) -> list[LlvmValue]:
    """Finds the `first` index that is in bounds, and how many more are: `last`.

    That range is cut to the values which a 32-bit index can have, so that comparing its distance
    from `first` modulo 2 ** 32 is exact.
    """
    out, address = access.out, indexed(access.node.address)
    entry, stride, base = out.claim_bounds(), address.stride, _base_of(out, address)
    start, room = load_bounds(out, entry)
    index, is_narrow = out.wide(address.variable), address.variable.type.bits < 64
    lowest = -(1 << 31) if address.is_signed else 0

    first = _divided_up(out, out.binary("sub", start, base), stride)
    if is_narrow:
        first = out.intrinsic("smax", first, I64.constant(lowest))
    origin = out.binary("add", base, out.binary("mul", first, stride))
    skipped = out.binary("sub", origin, start)
    highest = out.binary("add", room, _WIDEST_ACCESS - access.reach)
    fits, left = out.test("ule", skipped, highest), out.binary("sub", highest, skipped)
    last = out.binary("udiv", left, stride)
    if is_narrow:
        indices_left = out.binary("sub", I64.constant(lowest + 0xFFFF_FFFF), first)
        fits = out.binary("and", fits, out.test("sge", indices_left, 0))
        last = out.intrinsic("umin", last, indices_left)
        index = out.cast("sext" if address.is_signed else "zext", index, I32)

    distance = out.binary("sub", index, out.splat(out.cast("trunc", first, index.type.element)))
    low = out.cast("trunc", distance, I32)
    safe = out.intrinsic("umin", low, out.splat(out.cast("trunc", last, I32)))
    if is_narrow:
        inside = out.test("eq", safe, low)
    else:
        high = access.bytes_at(distance, 4, I32)
        inside = out.test("eq", out.binary("or", out.binary("xor", safe, low), high), 0)

    def hit() -> list[LlvmValue]:
        end = out.cast("trunc", out.binary("add", left, access.reach), I32)
        offsets = out.binary("mul", safe, stride)
        return move(LaneAddresses(out.cast("inttoptr", origin, PTR), offsets, end, stride))

    def miss() -> list[LlvmValue]:
        out.pass_addresses(rematerialise_address(out, access.node))
        out.call_helper(NO_VALUE, "sw_refill_bounds", access.node, I32.constant(entry))
        return slow()

    return out.either(out.binary("and", fits, access.in_active_lanes(inside)), hit, miss)

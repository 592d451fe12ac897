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
from softwave.backends.llvm.values import (
    FALSE,
    I32,
    I64,
    NO_VALUE,
    PTR,
    TRUE,
    LlvmValue,
    constant_vector,
)
from softwave.ir.attributes import Space

WIDEST_ACCESS = 16  # which an entry's room leaves space for
_LONGEST_RUN = 16  # a row of the usual square workgroup

Move = Callable[[LaneAddresses], list[LlvmValue]]


def where_lanes_agree(
    access: WaveAccess, move: Callable[[LlvmValue], list[LlvmValue]], otherwise: Arm
) -> list[LlvmValue]:
    """Writes an access. `move` is given the active lanes' address, if it is one and in bounds."""
    out, node = access.out, access.node
    parts = None if access.space.is_local else indexed(node.address)
    indices = out.wide(parts.variable if parts else node.address)
    some_lanes = out.binary("or", out.bits_of(node.active), 1 << out.width - 1)
    address = out.extract(indices, out.intrinsic("cttz", some_lanes, TRUE))
    agree = access.in_active_lanes(out.test("eq", indices, out.splat(address)))

    def check() -> list[LlvmValue]:
        whole = address
        if parts:
            whole = out.cast("sext" if parts.is_signed else "zext", address, I64)
            whole = out.binary("add", out.binary("mul", whole, parts.stride), base_of(out, parts))
        fits = access.is_reachable(whole, max(access.size, access.element.bits // 8))
        if access.space is Space.SCRATCH:
            is_aligned = out.test("eq", out.binary("and", whole, access.unit - 1), 0)
            fits = out.binary("and", fits, is_aligned)
        return [fits, whole]

    unknown = (I64 if parts else I32).poison
    fits, whole = out.either(agree, check, lambda: [FALSE, unknown], hint="")
    return out.either(fits, lambda: move(whole), otherwise, hint="")


def runs_in_order(access: WaveAccess, addresses: LaneAddresses) -> tuple[LlvmValue, LlvmValue, int]:
    """Tests whether each run of lanes goes to consecutive elements, which are all reachable.

    It also returns the offset of each lane's run, and the length of a run.
    """
    out, run = access.out, min(access.out.width, _LONGEST_RUN)
    starts = addresses.starts(out, run, run * access.size)
    in_run = constant_vector(I32, (lane % run * access.size for lane in range(out.width)))
    expected = out.binary("add", starts, in_run)
    return access.in_active_lanes(out.test("eq", addresses.offsets, expected)), starts, run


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


def base_of(out: WaveEmitter, address: IndexedAddress) -> LlvmValue:
    """Returns the sum of its uniform terms."""
    base = I64.constant(0)
    for term, factor in address.terms:
        base = out.binary(
            "add", base, out.binary("mul", out.cast("zext", out.operand(term), I64), factor)
        )
    return base


def _within_cached_bounds(access: WaveAccess, move: Move, slow: Arm) -> list[LlvmValue]:
    """Finds the `first` index that is in bounds, and how many more are: `last`.

    That range is cut to the values which a 32-bit index can have, so that comparing its distance
    from `first` modulo 2 ** 32 is exact.
    """
    out, address = access.out, indexed(access.node.address)
    entry = out.claim_bounds(address.arguments)  # entries are few, so those into one array share
    stride, base = address.stride, base_of(out, address)
    start, room = load_bounds(out, entry)
    index, is_narrow = out.wide(address.variable), address.variable.type.bits < 64
    lowest = -(1 << 31) if address.is_signed else 0
    highest = lowest + 0xFFFF_FFFF - (access.reach - 1) // stride  # what is read ahead may not wrap

    first = _divided_up(out, out.binary("sub", start, base), stride)
    if is_narrow:
        first = out.intrinsic("smax", first, I64.constant(lowest))
    origin = out.binary("add", base, out.binary("mul", first, stride))
    skipped = out.binary("sub", origin, start)
    left = out.binary("sub", out.binary("add", room, WIDEST_ACCESS - access.reach), skipped)
    fits = out.test("sge", out.binary("or", left, skipped), 0)
    last = out.binary("udiv", left, stride)
    if is_narrow:
        indices_left = out.binary("sub", I64.constant(highest), first)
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

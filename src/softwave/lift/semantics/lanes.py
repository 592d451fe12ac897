"""Instructions that move data between lanes."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache

from softwave.ir.ops import Op
from softwave.ir.types import INT32
from softwave.isa.instruction import Instruction, Kind, Operand
from softwave.isa.properties import CrossLane
from softwave.lift.semantics.registry import instruction
from softwave.lift.values import BOOL, U32, Outlined, Value, select, wrap
from softwave.lift.wave import Wave


def _whole(wave: Wave, operand: Operand | None) -> Value:
    """Reads an operand, its inactive lanes included."""
    assert operand
    return wave.get(operand.register) if operand.kind is Kind.VECTOR else wave.read(operand)


def _of_active_lanes(wave: Wave, operand: Operand | None) -> Value:
    return select(wave.active, wave.read(operand), 0)


def _pattern(wave: Wave, source_of: Callable[[int], int]) -> Value:
    return wave.per_lane(U32, [source_of(lane) for lane in range(wave.size)])


def is_active(wave: Wave, source: Value) -> Value:
    """Returns for each lane whether the lane that it names in `source` is active."""
    if source.node.op is not Op.LANES or wave.active.known is not None:
        return wave.active.to(U32).apply(Op.PERMUTE, source) != 0
    bits = wave.per_lane(wave.mask_type, [1 << lane for lane in source.node.values])
    return wave.exec & bits != 0


@instruction("v_readfirstlane_b32")
def _read_first_lane(wave: Wave, inst: Instruction) -> None:
    """An empty EXEC selects lane 0."""
    first = wave.exec.apply(Op.CTTZ).to(U32) & wave.size - 1
    wave.write(inst.dst, _whole(wave, inst.src[0]).apply(Op.READ_LANE, first))


@instruction("v_readlane_b32")
def _read_lane(wave: Wave, inst: Instruction) -> None:
    lane = wave.read(inst.src[1]) & wave.size - 1
    wave.write(inst.dst, _whole(wave, inst.src[0]).apply(Op.READ_LANE, lane))


@instruction("v_writelane_b32")
def _write_lane(wave: Wave, inst: Instruction) -> None:
    assert inst.dst
    value, lane = wave.read(inst.src[0]), wave.read(inst.src[1]) & wave.size - 1
    wave.set(inst.dst.register, _whole(wave, inst.dst).apply(Op.WRITE_LANE, value, lane))


@instruction(
    "v_permlane16_b32", "v_permlanex16_b32", "v_permlane16_var_b32", "v_permlanex16_var_b32"
)
def _permute_rows(wave: Wave, inst: Instruction) -> None:
    crosses = inst.name.startswith("v_permlanex16")
    if "_var_" in inst.name:
        place = wave.read(inst.src[1]) & 15
    else:
        upper = wave.per_lane(BOOL, [lane >> 3 for lane in range(wave.size)])
        selectors = select(upper, wave.read(inst.src[2]), wave.read(inst.src[1]))
        place = selectors >> _pattern(wave, lambda lane: lane % 8 * 4) & 15
    source = _pattern(wave, lambda lane: lane & -16 ^ 16 * crosses) | place
    moved = _whole(wave, inst.src[0]).apply(Op.PERMUTE, source)
    reads_inactive, gives_zero = (inst.fields.get("op_sel", 0) >> bit & 1 for bit in (0, 1))
    if not reads_inactive:
        moved = select(is_active(wave, source), moved, 0 if gives_zero else wave.read(inst.dst))
    wave.write(inst.dst, moved)


@instruction("v_permlane64_b32")
def _swap_halves(wave: Wave, inst: Instruction) -> None:
    if wave.size == 64:
        source = _pattern(wave, lambda lane: lane ^ 32)
        wave.write(inst.dst, _whole(wave, inst.src[0]).apply(Op.PERMUTE, source))


def _swizzle_source(pattern: int, lane: int) -> int:
    half, place = lane & 32, lane & 31
    kept, forced, flipped = pattern & 31, pattern >> 5 & 31, pattern >> 10 & 31
    if pattern >= 0xE000:
        reversed_place = int(f"{place:05b}"[::-1], 2)
        return half | reversed_place >> kept.bit_count() | place & kept
    if pattern >= 0xC000:
        rotated = place + (-forced if pattern >> 10 & 1 else forced)
        return half | place & kept | rotated & ~kept & 31
    if pattern >= 0x8000:
        return lane & -4 | pattern >> 2 * (lane & 3) & 3
    return half | (place & kept | forced) ^ flipped


def swizzled_lane(wave: Wave, inst: Instruction) -> Value:
    """Returns the lane that each lane reads in `ds_swizzle`."""
    return _pattern(wave, lambda lane: _swizzle_source(inst.fields["offset"], lane))


@instruction("ds_swizzle_b32")
def _swizzle(wave: Wave, inst: Instruction) -> None:
    source = swizzled_lane(wave, inst)
    wave.write(inst.dst, _of_active_lanes(wave, inst.addr).apply(Op.PERMUTE, source))


def addressed_lane(wave: Wave, inst: Instruction) -> Value:
    """Returns the lane that each lane's address names in `ds_permute` or `ds_bpermute`."""
    reach = wave.size if wave.gpu.features.wave_wide_bpermute else 32
    place = wave.read(inst.addr) + inst.fields["offset"] >> 2 & reach - 1
    return place | _pattern(wave, lambda lane: lane & -reach)


@instruction("ds_bpermute_b32", "ds_bpermute_fi_b32")
def _pull(wave: Wave, inst: Instruction) -> None:
    source = addressed_lane(wave, inst)
    read = _whole if inst.properties.cross_lane is CrossLane.GATHER else _of_active_lanes
    wave.write(inst.dst, read(wave, inst.src[0]).apply(Op.PERMUTE, source))


@cache
def _scatterer(lanes: int) -> Outlined:
    def scatter(data: Value, target: Value) -> Value:
        lane, result = wrap(data.builder, data.builder.make(Op.LANE, INT32)), data.like(0)
        for sender in range(lanes):
            sent = data.apply(Op.READ_LANE, sender)
            result = select(lane == target.apply(Op.READ_LANE, sender), sent, result)
        return result

    return Outlined("scatter", (U32, U32), [U32], scatter, lanewise=False)


@instruction("ds_permute_b32")
def _push(wave: Wave, inst: Instruction) -> None:
    """Sends each lane's value to another. Of several lanes that send to one, the highest wins."""
    target = select(wave.active, addressed_lane(wave, inst), -1)
    wave.write(inst.dst, _scatterer(wave.size)(wave.read(inst.src[0]), target))

"""Instructions and modifiers that move data between lanes."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache

from softwave.ir.ops import Op
from softwave.ir.types import INT32
from softwave.isa.instruction import Instruction, Kind, Operand
from softwave.lift.registers import FIRST_VGPR, STAGED_VGPR, first_register, registers_of
from softwave.lift.semantics.registry import Refused, instruction
from softwave.lift.values import BOOL, U32, Outlined, Value, select, wrap
from softwave.lift.wave import Wave


def _whole(wave: Wave, operand: Operand | None) -> Value:
    """With the lanes that are inactive."""
    assert operand
    return wave.get(first_register(operand)) if operand.kind is Kind.VECTOR else wave.read(operand)


def _of_active_lanes(wave: Wave, operand: Operand | None) -> Value:
    return select(wave.active, wave.read(operand), 0)


def _pattern(wave: Wave, source_of: Callable[[int], int]) -> Value:
    return wave.per_lane(U32, [source_of(lane) for lane in range(wave.size)])


def _is_active(wave: Wave, source: Value) -> Value:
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
    wave.set(first_register(inst.dst), _whole(wave, inst.dst).apply(Op.WRITE_LANE, value, lane))


_ACROSS_ROWS: dict[int, Callable[[int], int]] = {
    0x130: lambda lane: lane + 1,
    0x134: lambda lane: (lane + 1) % 64,
    0x138: lambda lane: lane - 1,
    0x13C: lambda lane: (lane - 1) % 64,
    0x142: lambda lane: (lane & -16) - 1,
    0x143: lambda lane: (lane & -32) - 1,
}


def _dpp_source(control: int, lane: int) -> int | None:
    """None where the pattern reaches past the end of a row."""
    row, place, amount = lane & -16, lane & 15, control & 15
    if control < 0x100:
        return lane & -4 | control >> 2 * (lane & 3) & 3
    within_row = {
        0x100: place + amount,
        0x110: place - amount,
        0x120: place - amount & 15,
        0x140: (15 - place, place ^ 7)[amount] if amount < 2 else None,
        0x150: amount,
        0x160: place ^ amount,
    }.get(control & -16)
    if within_row is None:
        raise Refused(f"DPP control {control:#x} is not modelled")
    return row + within_row if 0 <= within_row < 16 else None


def stage_dpp(wave: Wave, inst: Instruction) -> tuple[Operand, Value]:
    """Moves the first source. Gives the register that holds it, and the lanes that are written."""
    fields, lanes = inst.fields, range(wave.size)
    sources: list[int | None]
    if "dpp8" in fields:
        sources = [lane & -8 | fields["dpp8"] >> 3 * (lane & 7) & 7 for lane in lanes]
    elif wave.gpu.features.dpp_wavefront_shifts and fields["dpp_ctrl"] in _ACROSS_ROWS:
        sources = [n if n in lanes else None for n in map(_ACROSS_ROWS[fields["dpp_ctrl"]], lanes)]
    else:
        sources = [_dpp_source(fields["dpp_ctrl"], lane) for lane in lanes]
    source = wave.per_lane(
        U32, [lane if each is None else each for lane, each in enumerate(sources)]
    )
    valid = wave.per_lane(BOOL, [each is not None for each in sources])
    if not fields.get("fi"):
        valid &= _is_active(wave, source)
    rows, banks = fields.get("row_mask", 15), fields.get("bank_mask", 15)
    written = wave.active & wave.per_lane(
        BOOL, [rows >> n // 16 & banks >> n // 4 % 4 for n in lanes]
    )
    gives_zero = fields.get("bound_ctrl", 1)
    for staged, register in enumerate(registers_of(inst.src[0]), FIRST_VGPR + STAGED_VGPR):
        moved = wave.get(register).apply(Op.PERMUTE, source)
        wave.set(staged, select(valid, moved, 0) if gives_zero else moved)
    return inst.src[0]._replace(value=STAGED_VGPR), written if gives_zero else written & valid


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
        moved = select(_is_active(wave, source), moved, 0 if gives_zero else wave.read(inst.dst))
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


@instruction("ds_swizzle_b32")
def _swizzle(wave: Wave, inst: Instruction) -> None:
    source = _pattern(wave, lambda lane: _swizzle_source(inst.fields["offset"], lane))
    wave.write(inst.dst, _of_active_lanes(wave, inst.addr).apply(Op.PERMUTE, source))


def addressed_lane(wave: Wave, inst: Instruction) -> Value:
    reach = wave.size if wave.gpu.features.wave_wide_bpermute else 32
    place = wave.read(inst.addr) + inst.fields["offset"] >> 2 & reach - 1
    return place | _pattern(wave, lambda lane: lane & -reach)


@instruction("ds_bpermute_b32", "ds_bpermute_fi_b32")
def _pull(wave: Wave, inst: Instruction) -> None:
    source = addressed_lane(wave, inst)
    read = _whole if "_fi_" in inst.name else _of_active_lanes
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
    """Of several lanes that send to one, the highest wins."""
    target = select(wave.active, addressed_lane(wave, inst), -1)
    wave.write(inst.dst, _scatterer(wave.size)(wave.read(inst.src[0]), target))

"""DPP: the first source comes from another lane, and some lanes may not be written."""

from __future__ import annotations

from collections.abc import Callable

from softwave.ir.ops import Op
from softwave.isa.instruction import Instruction
from softwave.lift.semantics.lanes import is_active
from softwave.lift.semantics.registry import Handler, Refused
from softwave.lift.values import BOOL, U32, select
from softwave.lift.wave import Wave

_ACROSS_ROWS: dict[int, Callable[[int], int]] = {
    0x130: lambda lane: lane + 1,
    0x134: lambda lane: (lane + 1) % 64,
    0x138: lambda lane: lane - 1,
    0x13C: lambda lane: (lane - 1) % 64,
    0x142: lambda lane: (lane & -16) - 1,
    0x143: lambda lane: (lane & -32) - 1,
}


def _dpp_source(control: int, lane: int) -> int | None:
    """Returns the lane that a lane reads, or None if the pattern reaches past its row's end."""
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


def run_permuted(wave: Wave, inst: Instruction, run: Handler) -> None:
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
        valid &= is_active(wave, source)
    rows, banks = fields.get("row_mask", 15), fields.get("bank_mask", 15)
    written = wave.active & wave.per_lane(
        BOOL, [rows >> n // 16 & banks >> n // 4 % 4 for n in lanes]
    )
    gives_zero = fields.get("bound_ctrl", 1)
    moved = [wave.get(register).apply(Op.PERMUTE, source) for register in inst.src[0].registers]
    if gives_zero:
        moved = [select(valid, each, 0) for each in moved]
    wave.narrowed = written if gives_zero else written & valid
    run(wave, inst._replace(src=(wave.temporary(moved, inst.src[0]), *inst.src[1:])))
    wave.narrowed = None

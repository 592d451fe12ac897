"""Branches, calls, barriers and ends. Where control goes next is the lifter's concern."""

from __future__ import annotations

from collections.abc import Callable

from softwave.ir.inputs import IMAGE, WAVE
from softwave.isa.instruction import Instruction, Kind
from softwave.lift.registers import JUMP_TARGET
from softwave.lift.semantics.registry import Refused, instruction, no_effect
from softwave.lift.values import BOOL, U32, U64, Value
from softwave.lift.wave import Wave

_WORKGROUP_BARRIER = -1

no_effect("s_branch", "s_barrier", "s_barrier_wait", "s_endpgm", "s_endpgm_saved", "s_trap")
no_effect("s_code_end", "v_illegal")


_CONDITIONS: dict[str, Callable[[Wave], Value]] = {
    "scc0": lambda wave: ~wave.scc,
    "scc1": lambda wave: wave.scc,
    "vccz": lambda wave: wave.read(wave.vcc_operand, wave.mask_type) == 0,
    "vccnz": lambda wave: wave.read(wave.vcc_operand, wave.mask_type) != 0,
    "execz": lambda wave: wave.exec == 0,
    "execnz": lambda wave: wave.exec != 0,
    **dict.fromkeys(  # no debugger is ever attached
        ("cdbgsys", "cdbguser", "cdbgsys_or_user", "cdbgsys_and_user"),
        lambda wave: wave.const(BOOL, 0),
    ),
}


@instruction(*(f"s_cbranch_{condition}" for condition in _CONDITIONS))
def _branch(wave: Wave, inst: Instruction) -> Value:
    return _CONDITIONS[inst.name.removeprefix("s_cbranch_")](wave)


@instruction("s_getpc_b64")
def _save_next_address(wave: Wave, inst: Instruction) -> None:
    wave.write(inst.dst, wave.input(IMAGE) + inst.next_address)


@instruction("s_setpc_b64", "s_swappc_b64", "s_call_b64")
def _jump(wave: Wave, inst: Instruction) -> None:
    target = wave.read(inst.src[0], U64) if inst.src else wave.input(IMAGE) + inst.branch_target
    for register, half in zip(JUMP_TARGET, target.pieces(U32), strict=True):
        wave.set(register, half)
    if inst.dst:
        _save_next_address(wave, inst)


@instruction("s_barrier_signal")
def _signal(wave: Wave, inst: Instruction) -> None:
    """The whole barrier takes place at s_barrier_wait."""
    if (inst.src[0].kind, inst.src[0].value) != (Kind.INTEGER, _WORKGROUP_BARRIER):
        raise Refused("only the workgroup's own barrier, -1, is modelled")


@instruction("s_barrier_signal_isfirst", approximate="a workgroup's first wave always comes first")
def _signal_and_tell(wave: Wave, inst: Instruction) -> None:
    _signal(wave, inst)
    wave.scc = wave.input(WAVE) == 0

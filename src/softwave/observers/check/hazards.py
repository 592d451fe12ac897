"""Finds registers that are read before their value has arrived.

The hardware does not wait by itself for loads, nor for matrix instructions. Compilers add the
waits, except in inline assembly. Where the rules have exceptions, the mildest one is applied.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

from softwave.isa.instruction import NULL, Instruction, Kind
from softwave.lift.control import Code, Flow
from softwave.lift.registers import FIRST_VGPR, registers_of

if TYPE_CHECKING:
    from softwave.targets import Gpu

_VECTOR_MEMORY = ("global_", "flat_", "scratch_", "buffer_", "tbuffer_")
_SCALAR_MEMORY = ("s_load_", "s_buffer_load_")
_VM, _LDS, _SCALAR, _MFMA, _WMMA = "vm", "lds", "scalar", "mfma", "wmma"
_WAITS = {
    "s_waitcnt_vmcnt": (_VM,),
    "s_waitcnt_lgkmcnt": (_LDS, _SCALAR),
    "s_wait_loadcnt": (_VM,),
    "s_wait_dscnt": (_LDS,),
    "s_wait_kmcnt": (_SCALAR,),
}
_MOST_COUNTED = 64
_MFMA_SHAPE = re.compile(r"v_s?mfmac?_(\w+?)_(\d+)x")


class Hazard(NamedTuple):
    kind: str
    source: int  # the instruction whose result is read
    advice: str


class _Pending(NamedTuple):
    counter: str
    distance: int  # for a load, how many were issued after it; otherwise minus the states to wait
    source: int


_State = dict[int, _Pending]


def find_hazards(code: Code, gpu: Gpu) -> dict[int, Hazard]:
    """By the address of the instruction that reads too early, on some path."""
    analysis = _Analysis(gpu)
    states: dict[int, _State] = {start: {} for start in code.runs}
    stale = set(states)
    while stale:
        stale.remove(start := min(stale))
        run, state = code.runs[start], dict(states[start])
        for inst in run.instructions:
            analysis.step(state, inst)
        for successor in run.successors() if run.flow is not Flow.CALL else ():
            known = states[successor]
            for register, pending in state.items():
                if register not in known or pending < known[register]:
                    known[register] = pending
                    stale.add(successor)
    return analysis.hazards


def _sources(inst: Instruction) -> Iterator[int]:
    for part in inst.halves or (inst,):
        yield from registers_of(*part.src, part.addr, part.base, part.soffset)
        if part.name.startswith(("v_fmac", "v_mac", "v_dot2acc")):
            yield from registers_of(part.dst)


def _register_name(register: int) -> str:
    if register < FIRST_VGPR:
        return f"s{register}"
    return f"v{register - FIRST_VGPR}" if register < 512 else f"a{register - 512}"


class _Analysis:
    def __init__(self, gpu: Gpu) -> None:
        self.hazards: dict[int, Hazard] = {}
        self._major = gpu.version[0]
        self._counts_stores = not gpu.features.vscnt
        self._mfma_rows_per_pass = gpu.features.mfma_rows_per_pass

    def step(self, state: _State, inst: Instruction) -> None:
        if state:
            self._check_sources(state, inst)
            self._advance(state, inst)
        for part in inst.halves or (inst,):
            for register in registers_of(part.dst, part.sdst):
                state.pop(register, None)
        is_kept = inst.dst and not (inst.dst.kind is Kind.SCALAR and inst.dst.value == NULL)
        if is_kept and (pending := self._result_of(inst)):
            state.update(dict.fromkeys(registers_of(inst.dst), pending))

    def _check_sources(self, state: _State, inst: Instruction) -> None:
        is_matrix = inst.name.startswith(("v_mfma", "v_smfmac", "v_wmma"))
        factors = set(registers_of(*inst.src[:2])) if is_matrix else set()
        for register in _sources(inst):
            if not (pending := state.get(register)):
                continue
            if pending.counter in (_MFMA, _WMMA):
                # A chain of accumulations needs no wait, and RDNA interlocks all but its factors.
                if register not in factors and (is_matrix or pending.counter == _WMMA):
                    continue
                wait = "v_nop" if pending.counter == _WMMA else f"s_nop {-pending.distance - 1}"
                if pending.distance < -16:
                    wait = f"s_nop 15` and `s_nop {-pending.distance - 17}"
                kind, advice = "matrix-hazard", f"put `{wait}` before"
            else:
                kind, advice = "missing-wait", f"put `{self._wait_for(pending)}` before"
            advice += f" the instruction that reads {_register_name(register)}"
            self.hazards[inst.address] = Hazard(kind, pending.source, advice)

    def _wait_for(self, pending: _Pending) -> str:
        if self._major >= 12:
            counter = {_VM: "loadcnt", _LDS: "dscnt", _SCALAR: "kmcnt"}[pending.counter]
            return f"s_wait_{counter} 0"
        return f"s_waitcnt {'vmcnt' if pending.counter == _VM else 'lgkmcnt'}(0)"

    def _advance(self, state: _State, inst: Instruction) -> None:
        limits, issued = self._limits(inst), self._counters_of(inst)
        states = (inst.fields["simm16"] & 15) + 1 if inst.name == "s_nop" else 1
        for register, pending in list(state.items()):
            counter, distance, source = pending
            if counter == _WMMA:
                done = inst.name.startswith("v_")
            elif counter == _MFMA:
                done = distance + states >= 0
                state[register] = _Pending(counter, distance + states, source)
            else:
                done = distance >= limits.get(counter, _MOST_COUNTED)
                if counter in issued:
                    state[register] = _Pending(counter, distance + 1, source)
            if done:
                del state[register]

    def _limits(self, inst: Instruction) -> dict[str, int]:
        """How many operations of each kind may still be outstanding after a wait."""
        if not inst.name.startswith("s_wait"):
            return {}
        bits = inst.fields.get("simm16", 0)
        if inst.name == "s_wait_idle" or (inst.name == "s_waitcnt" and self._major >= 12):
            return dict.fromkeys((_VM, _LDS, _SCALAR), 0)
        if inst.name == "s_wait_loadcnt_dscnt":
            return {_VM: bits >> 8 & 63, _LDS: bits & 63}
        if inst.name == "s_wait_storecnt_dscnt":
            return {_LDS: bits & 63}
        # On CDNA, `find_code` renames the waits that may be release fences.
        if inst.name != "s_waitcnt" and not (self._major == 9 and inst.name == "s_waitcnt_vscnt"):
            return dict.fromkeys(_WAITS.get(inst.name, ()), bits & 63)
        if self._major == 11:
            vm, lgkm = bits >> 10 & 63, bits >> 4 & 63
        else:
            vm, lgkm = bits & 15 | bits >> 14 << 4, bits >> 8 & (63 if self._major == 10 else 15)
        return {_VM: vm, _LDS: lgkm, _SCALAR: lgkm}

    def _counters_of(self, inst: Instruction) -> tuple[str, ...]:
        """Those that count it in order. Scalar loads return in any order."""
        if inst.name.startswith("ds_"):
            return (_LDS,)
        is_counted = self._counts_stores or inst.dst or "_lds" in inst.name or "_inv" in inst.name
        if inst.name.startswith(_VECTOR_MEMORY) and is_counted:
            return (_VM, _LDS) if inst.name.startswith("flat_") else (_VM,)
        return ()

    def _result_of(self, inst: Instruction) -> _Pending | None:
        if "d16" in inst.name:  # the other half of the register may be read meanwhile
            return None
        if inst.name.startswith(_SCALAR_MEMORY):
            return _Pending(_SCALAR, 0, inst.address)
        if counters := self._counters_of(inst):
            return _Pending(counters[0], 0, inst.address)
        if inst.name.startswith("v_wmma"):
            return _Pending(_WMMA, -1, inst.address)
        if shape := _MFMA_SHAPE.match(inst.name):
            rows = int(shape[2])
            if shape[1] == "f64":
                return _Pending(_MFMA, -6 if rows == 4 else -11, inst.address)
            passes = max(rows // self._mfma_rows_per_pass, 2)
            return _Pending(_MFMA, -passes - 2, inst.address)
        return None

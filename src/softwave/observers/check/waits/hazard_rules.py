"""Which pairs of instructions need wait states between them. The GPU's record says how many."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import cache
from typing import TYPE_CHECKING, NamedTuple

from softwave.isa.instruction import DWORD, Instruction, Kind, Special
from softwave.isa.properties import (
    CrossLane,
    Destination,
    Element,
    Implicit,
    Operation,
    Segment,
    Unit,
)
from softwave.isa.registers import EXEC_HI, EXEC_LO, M0, VCC_HI, VCC_LO
from softwave.isa.waits import VECTOR_NOP, VECTOR_SELF_MOVE, Counter, nops_for
from softwave.observers.check.waits.footprints import (
    HALVES,
    SGPRS,
    VECTOR_REGISTERS,
    halves_of,
    named_by,
)

if TYPE_CHECKING:
    from softwave.targets import Generation
    from softwave.targets.wait_states import WaitStates

_EXEC, _VCC = halves_of((EXEC_LO, EXEC_HI)), halves_of((VCC_LO, VCC_HI))
_M0 = halves_of((M0,))
_ZERO_FLAGS = {Special.VCCZ.value: _VCC, Special.EXECZ.value: _EXEC}
_MEMORY_UNITS = (Unit.VMEM, Unit.LDS, Unit.EXPORT)
_QUARTER_RATE, _MEMORY_LATENCY = 4, 16  # in wait states, at least

_Halves = Callable[[Instruction], int]


class Rule(NamedTuple):
    text: str  # what the second instruction does, with a place for the register
    first: _Halves  # the registers that an instruction puts at risk
    second: _Halves  # those that it must not meet at risk
    length: Callable[[Instruction], int]  # in wait states, given the first
    exactly: Callable[[Instruction, Instruction], int] | None = None  # if it may be less
    counts: Callable[[Instruction], int] = lambda inst: inst.wait_states  # in between
    padding: Callable[[int], list[str]] = nops_for
    kind: str = "hazard"


def _is_valu(inst: Instruction) -> bool:
    return inst.properties.unit is Unit.VALU


def _is(operation: Operation) -> Callable[[Instruction], bool]:
    return lambda inst: inst.properties.operation is operation


_is_trans, _is_dot = _is(Operation.TRANSCENDENTAL), _is(Operation.DOT)
_is_mfma, _is_wmma = _is(Operation.MFMA), _is(Operation.WMMA)


def _written(by: Callable[[Instruction], object], among: int = VECTOR_REGISTERS) -> _Halves:
    return lambda inst: halves_of(inst.defs()) & among if by(inst) else 0


def _read(by: Callable[[Instruction], object]) -> _Halves:
    return lambda inst: named_by(inst.sources()) if by(inst) else 0


def _all_of(halves: int, by: Callable[[Instruction], object]) -> _Halves:
    return lambda inst: halves if by(inst) else 0


def _hardware_register(inst: Instruction) -> int:
    """Gives each a bit beyond those of the wave's registers."""
    return 1 << HALVES + (inst.fields["simm16"] & 63)


def _set_register(inst: Instruction) -> int:
    is_setreg = inst.properties.operation is Operation.WRITE_HARDWARE_REGISTER
    return _hardware_register(inst) if is_setreg else 0


def _named_register(inst: Instruction) -> int:
    return _hardware_register(inst) if inst.hardware_register else 0


def _needs_m0_early(inst: Instruction) -> bool:
    properties = inst.properties
    is_counter = properties.segment is Segment.LDS and properties.operation is Operation.ATOMIC
    is_exempt = is_counter or properties.unit in (Unit.VALU, Unit.BRANCH)
    return Implicit.M0 in properties.reads & ~properties.writes and not is_exempt


def _wide_store_data(inst: Instruction) -> int:
    """A buffer store with its offset in an SGPR reads its data in time."""
    is_wide = inst.properties.unit is Unit.VMEM and inst.src and inst.src[0].dwords > 2
    is_exempt = inst.properties.segment is Segment.IMAGE or named_by([inst.soffset])
    return named_by(inst.src) if is_wide and not is_exempt else 0


def _accesses_lane(inst: Instruction) -> bool:
    return inst.properties.cross_lane is CrossLane.ONE_LANE


def _permutes(inst: Instruction) -> bool:
    return _is_valu(inst) and inst.properties.cross_lane is CrossLane.PATTERN


def _numbers(inst: Instruction) -> int:
    sources = inst.src[:-1] if inst.properties.takes_lane_mask else inst.src
    return named_by(sources) if inst.properties.unit in (Unit.VALU, Unit.MATRIX) else 0


def _zero_flags(inst: Instruction) -> int:
    specials = {each.value for each in inst.src if each.kind is Kind.SPECIAL and _is_valu(inst)}
    return sum(_ZERO_FLAGS.get(each, 0) for each in specials)


def _writes_part(inst: Instruction) -> bool:
    fields = inst.fields
    is_sdwa = "src0_sel" in fields and fields.get("dst_sel", DWORD) != DWORD
    is_byte = inst.properties.destination is Destination.TIED and fields.get("byte_sel")
    return _is_valu(inst) and bool(is_sdwa or is_byte or (inst.dst and inst.dst.high))


def _vector_registers(inst: Instruction) -> int:
    is_vector = _is_valu(inst) or inst.properties.unit in _MEMORY_UNITS
    return named_by([*inst.sources(), *inst.results()]) if is_vector else 0


def _continues_dot(first: Instruction, second: Instruction) -> bool:
    return first[:1] == second[:1] and not named_by([first.dst]) & named_by(second.src[:2])


def _factors(inst: Instruction) -> int:
    """Returns those of a matrix product, and the index of a sparse one."""
    matrix = inst.properties.matrix
    return named_by(inst.src[: 2 + matrix.sparse]) if matrix else 0


def _addend(inst: Instruction) -> int:
    matrix = inst.properties.matrix
    return named_by([inst.dst if matrix.sparse else inst.src[2]]) if matrix else 0


def _counts_if_vector(inst: Instruction) -> int:
    return int(inst.properties.unit in (Unit.VALU, Unit.MATRIX))


def _counts_unless_nop(inst: Instruction) -> int:
    return 0 if inst.properties.operation is Operation.NOP else _counts_if_vector(inst)


def _counts_after_store(inst: Instruction) -> int:
    is_done = inst.waits().get(inst.subtarget.counters.counting(Counter.STORE)) == 0
    return _MEMORY_LATENCY if is_done else inst.wait_states


def _rule(states: int, text: str, first: _Halves, second: _Halves) -> list[Rule]:
    return [Rule(text, first, second, lambda _: states)] if states else []


_valu_sgprs, _valu_vgprs = _written(_is_valu, SGPRS), _written(_is_valu)
_valu_exec = _written(_is_valu, _EXEC)
_BY_VALU = "too soon after a vector instruction has written it"
_AFTER_EXEC = "comes too soon after a vector instruction has written EXEC"


def _scalar_rules(needs: WaitStates) -> Iterator[Rule]:
    yield from _rule(
        needs.setreg_to_same_register,
        "a hardware register is used too soon after it has been set",
        _set_register,
        _named_register,
    )
    yield from _rule(
        needs.salu_m0_to_use,
        "M0 is used too soon after a scalar instruction has written it",
        _written(lambda inst: inst.properties.unit is Unit.SALU, _M0),
        _all_of(_M0, _needs_m0_early),
    )
    yield from _rule(
        needs.valu_sgpr_to_vmem,
        f"a vector memory instruction reads {{}} {_BY_VALU}",
        _valu_sgprs,
        _read(lambda inst: inst.properties.unit is Unit.VMEM),
    )
    yield from _rule(
        needs.valu_sgpr_to_lane_select,
        f"{{}} selects a lane {_BY_VALU}",
        _valu_sgprs,
        lambda inst: named_by(inst.src[1:]) if _accesses_lane(inst) else 0,
    )
    yield from _rule(needs.valu_sgpr_to_valu, f"{{}} is read {_BY_VALU}", _valu_sgprs, _numbers)
    yield from _rule(
        needs.valu_vcc_to_div_fmas,
        f"a step of a division reads VCC {_BY_VALU}",
        _valu_sgprs,
        _all_of(_VCC, lambda inst: _is_valu(inst) and Implicit.VCC in inst.properties.reads),
    )
    yield from _rule(
        needs.valu_mask_to_zero_flag, f"{{}} is tested for 0 {_BY_VALU}", _valu_sgprs, _zero_flags
    )


def _lane_rules(needs: WaitStates) -> Iterator[Rule]:
    yield from _rule(
        needs.valu_exec_to_dpp,
        f"a DPP instruction {_AFTER_EXEC}",
        _valu_exec,
        _all_of(_EXEC, lambda inst: inst.has_dpp),
    )
    yield from _rule(
        needs.valu_vgpr_to_dpp,
        f"a DPP instruction reads {{}} {_BY_VALU}",
        _valu_vgprs,
        lambda inst: named_by(inst.src[:1]) if inst.has_dpp else 0,
    )
    yield from _rule(
        needs.valu_exec_to_lane_access,
        f"an access to one lane {_AFTER_EXEC}",
        _valu_exec,
        _all_of(_EXEC, _accesses_lane),
    )
    yield from _rule(
        needs.valu_vgpr_to_lane_read,
        f"one lane of {{}} is read {_BY_VALU}",
        _valu_vgprs,
        lambda inst: named_by(inst.src[:1]) if _accesses_lane(inst) else 0,
    )
    for rule in _rule(
        needs.valu_exec_to_permlane,
        f"a permutation of lanes {_AFTER_EXEC}",
        _valu_exec,
        _all_of(_EXEC, _permutes),
    ):
        yield rule._replace(counts=_counts_unless_nop, padding=lambda _: [VECTOR_SELF_MOVE])


def _forwarding_rules(needs: WaitStates) -> Iterator[Rule]:
    for rule in _rule(
        needs.wide_store_to_overwrite,
        "{} is overwritten before a store of more than 8 bytes has read it",
        _wide_store_data,
        _valu_vgprs,
    ):
        yield rule._replace(counts=_counts_after_store)
    yield from _rule(
        needs.trans_to_valu,
        "{} is read too soon after a transcendental instruction has written it",
        _written(_is_trans),
        _read(lambda inst: _counts_if_vector(inst) and not _is_trans(inst)),
    )
    yield from _rule(
        needs.part_of_vgpr_to_valu,
        "{} is read too soon after SDWA or op_sel has placed a result in part of it",
        _written(_writes_part),
        _read(_counts_if_vector),
    )
    for rule in _rule(
        states := needs.dot_to_other_use,
        "{} is used too soon after a dot product has written it",
        _written(_is_dot),
        _vector_registers,
    ):
        yield rule._replace(exactly=lambda *pair: 0 if _continues_dot(*pair) else states)


def _wmma_rules(needs: WaitStates) -> Iterator[Rule]:
    text = "a WMMA takes {} as a factor before the last one has written it"
    for rule in _rule(needs.wmma_to_factor, text, _written(_is_wmma), _factors):
        yield rule._replace(counts=_counts_if_vector, padding=lambda _: [VECTOR_NOP])


class _Mfma(NamedTuple):
    """An MFMA, as far as its wait states go."""

    passes: int
    is_double: bool
    is_xdl: bool  # without a pipeline of that name, all count but those of doubles

    @property
    def result_latency(self) -> int:
        return self.passes + (3 if self.is_xdl or (self.is_double and self.passes == 8) else 2)


def _mfma_rules(needs: WaitStates) -> list[Rule]:
    has_xdl = needs.mfma_has_xdl

    def describe(inst: Instruction) -> _Mfma:
        matrix = inst.properties.matrix
        assert matrix
        if matrix.result is Element.F64:
            return _Mfma(max(matrix.m // 2, 4), is_double=True, is_xdl=False)
        is_xdl = not has_xdl or matrix.a is not Element.F32
        is_quick = has_xdl and is_xdl and matrix.blocks == 1
        return _Mfma(matrix.m // (4 if is_quick else 2), is_double=False, is_xdl=is_xdl)

    def longest(inst: Instruction) -> int:
        mfma = describe(inst)
        return (9 if mfma.passes == 4 else 18) if mfma.is_double else mfma.result_latency

    def until_use(first: Instruction, second: Instruction) -> int:
        """Memory instructions see doubles later than the VALU does."""
        is_memory = second.properties.unit in _MEMORY_UNITS
        if is_memory and named_by(second.sources()) & named_by([first.dst]):
            return longest(first)
        return describe(first).result_latency

    def until_addend(first: Instruction, second: Instruction) -> int:
        """A chain of sums in the very same registers is forwarded, unless its links are short."""
        a, b = describe(first), describe(second)
        if _addend(second) == named_by([first.dst]):
            if a.is_double and b.is_double and a.passes == b.passes == 4:
                return 4
            return 2 if has_xdl and a.passes == 2 else 0
        if b.is_xdl and not a.is_xdl:
            return 0
        if a.is_double:
            return 4 if a.passes == 4 else 9
        return a.passes + (a.is_xdl if has_xdl else b.is_double)

    def counts(inst: Instruction) -> int:
        """Handwritten kernels rely on the time that a slow instruction holds its pipeline."""
        if inst.properties.operation in (Operation.WIDE_MULTIPLY, Operation.TRANSCENDENTAL):
            return _QUARTER_RATE
        return describe(inst).passes if _is_mfma(inst) else inst.wait_states

    result, unwritten = _written(_is_mfma), "before an MFMA has written its result there"
    rules = [
        Rule(f"{{}} is used {unwritten}", result, _vector_registers, longest, until_use),
        Rule(f"{{}} is read as a factor {unwritten}", result, _factors, longest, until_use),
        Rule(f"{{}} is added to {unwritten}", result, _addend, longest, until_addend),
        Rule(
            "{} is overwritten before an MFMA has read its sums from it",
            lambda inst: _addend(inst) if _is_mfma(inst) and describe(inst).is_xdl else 0,
            _valu_vgprs,
            lambda inst: describe(inst).passes - 1,
        ),
        *_rule(
            needs.valu_exec_to_mfma, f"an MFMA {_AFTER_EXEC}", _valu_exec, _all_of(_EXEC, _is_mfma)
        ),
        *_rule(
            needs.valu_vgpr_to_mfma,
            f"an MFMA reads {{}} {_BY_VALU}",
            _written(lambda inst: _is_valu(inst) and not _is_dot(inst)),
            _read(_is_mfma),
        ),
    ]
    return [rule._replace(counts=counts) for rule in rules]


@cache
def rules_for(generation: Generation) -> list[Rule]:
    needs = generation.wait_states
    matrix = _mfma_rules(needs) if generation.features.mai_insts else _wmma_rules(needs)
    return [
        *_scalar_rules(needs),
        *_lane_rules(needs),
        *_forwarding_rules(needs),
        *(rule._replace(kind="matrix-hazard") for rule in matrix),
    ]

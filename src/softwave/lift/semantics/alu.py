"""Defines an arithmetic instruction by a function of its operands.

Reading, modifiers, clamping and the masked write are done here, for scalar and vector
instructions alike. In names, `{t}` stands for the first type of each signature in turn.
An accumulator needs no mention: a tied destination is passed as the last operand.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence

from softwave.ir.ops import Op
from softwave.isa.instruction import Instruction, Kind, Operand
from softwave.isa.properties import Destination
from softwave.lift.semantics.registry import instruction
from softwave.lift.values import F16, I64, U32, Number, Value, saturate
from softwave.lift.wave import Wave

Formula = Callable[..., Value]
# One type for all sources, or a type for each.
Signature = Number | Sequence[Number]


def each_form(names: str, signatures: Sequence[Signature]) -> Iterator[tuple[str, list[Number]]]:
    """Yields each of the space-separated names for each signature, with its sources' types."""
    for signature in signatures:
        types = [signature] * 3 if isinstance(signature, Number) else list(signature)
        for name in names.split():
            yield name.format(t=types[0].name), types


def operands_of(inst: Instruction) -> tuple[Operand, ...]:
    """Returns the sources, and after them a tied destination."""
    is_tied = inst.properties.destination is Destination.TIED
    return (*inst.src, inst.dst) if is_tied and inst.dst else inst.src


def read_all(wave: Wave, operands: Sequence[Operand], types: Sequence[Number]) -> list[Value]:
    def read(operand: Operand, number: Number) -> Value:
        # In an instruction on f16, every 16-bit operand has the inline constants of an f16.
        if operand.kind is Kind.FLOAT and number.bits == 16:
            return wave.read(operand, F16).view(number)
        return wave.read(operand, number)

    return list(map(read if types and types[0] is F16 else wave.read, operands, types))


def saturating(operation: Formula, values: Sequence[Value]) -> Value:
    return saturate(operation(*(value.to(I64) for value in values)), operation(*values).number)


def alu(
    names: str,
    signatures: Sequence[Signature],
    operation: Formula,
    *,
    saturates: bool = False,
    sets_scc: bool = False,
) -> None:
    """Defines instructions on integers or bits. SCC, if set, says whether the result is not 0."""
    for name, types in each_form(names, signatures):

        @instruction(name)
        def _(wave: Wave, inst: Instruction, types: list[Number] = types) -> None:
            values = read_all(wave, operands_of(inst), types)
            clamps = saturates and inst.fields.get("clamp")
            result = saturating(operation, values) if clamps else operation(*values)
            wave.write(inst.dst, result)
            if sets_scc:
                wave.scc = result != 0


def read_floats(wave: Wave, operands: Sequence[Operand], types: Sequence[Number]) -> list[Value]:
    values = read_all(wave, operands, types)
    return [wave.mode.operand(value) if value.number.is_float else value for value in values]


def write_float(wave: Wave, inst: Instruction, result: Value) -> None:
    is_float = result.number.is_float
    result = wave.mode.result(result, inst.fields) if is_float else result
    if result.node.varying and inst.dst and inst.dst.kind is Kind.SCALAR:  # it came from a routine
        result = result.raw.to(U32).apply(Op.READ_LANE, 0)
    wave.write(inst.dst, result)


def float_alu(
    names: str,
    signatures: Sequence[Signature],
    operation: Formula,
    *,
    approximate: str = "",
) -> None:
    """Defines instructions on floats. The operation takes the float mode before the operands."""
    for name, types in each_form(names, signatures):

        @instruction(name, approximate=approximate)
        def _(wave: Wave, inst: Instruction, types: list[Number] = types) -> None:
            values = read_floats(wave, operands_of(inst), types)
            write_float(wave, inst, operation(wave.mode, *values))

"""Comparisons, which write SCC, a lane mask or EXEC."""

from __future__ import annotations

import operator
from collections.abc import Sequence

from softwave.ir.attributes import FloatTest
from softwave.ir.ops import Op
from softwave.isa.instruction import Instruction
from softwave.isa.properties import Implicit, Unit
from softwave.lift.semantics.alu import Formula, Signature, each_form, read_all, read_floats
from softwave.lift.semantics.registry import instruction
from softwave.lift.semantics.scalar import immediate
from softwave.lift.values import (
    B32,
    B64,
    BOOL,
    F16,
    F32,
    F64,
    I16,
    I32,
    I64,
    U16,
    U32,
    U64,
    Number,
    Value,
    constant,
)
from softwave.lift.wave import Wave

_ORDERS: dict[str, Formula] = {
    name: getattr(operator, name) for name in ("lt", "eq", "le", "gt", "ne", "ge")
}
_FLOAT_PREDICATES = {
    "lt": FloatTest.OLT,
    "eq": FloatTest.OEQ,
    "le": FloatTest.OLE,
    "gt": FloatTest.OGT,
    "lg": FloatTest.ONE,
    "ge": FloatTest.OGE,
    "o": FloatTest.ORD,
    "nge": FloatTest.ULT,
    "nlg": FloatTest.UEQ,
    "ngt": FloatTest.ULE,
    "nle": FloatTest.UGT,
    "neq": FloatTest.UNE,
    "nlt": FloatTest.UGE,
    "u": FloatTest.UNO,
}


def _comparison(
    names: str, signatures: Sequence[Signature], test: Formula, flushes: bool = True
) -> None:
    read = read_floats if flushes else read_all
    for name, types in each_form(names, signatures):

        @instruction(name)
        def _(wave: Wave, inst: Instruction, types: list[Number] = types) -> None:
            holds, properties = test(*read(wave, inst.src, types)), inst.properties
            if properties.unit is Unit.SALU:
                wave.scc = holds
                return
            if inst.dst:
                wave.write_flag(inst.dst, holds)
            if properties.writes is Implicit.EXEC:
                wave.write_flag(wave.exec_operand, holds)


def _vector(stem: str) -> str:
    return f"v_cmp_{stem}_{{t}} v_cmpx_{stem}_{{t}}"


def _with_immediate(stem: str, number: Number, test: Formula) -> None:
    @instruction(f"s_cmpk_{stem}_{number.name}")
    def _(wave: Wave, inst: Instruction) -> None:
        wave.scc = test(wave.read(inst.dst, number), immediate(wave, inst, number))


def _in_classes(x: Value, classes: Value) -> Value:
    return x.apply(Op.FCLASS, classes.to(U32), to=BOOL)


for _stem, _test in _ORDERS.items():
    _comparison(_vector(_stem), (I16, U16, I32, U32, I64, U64), _test)
    _scalar_stem = _stem.replace("ne", "lg")
    _wide = [U64] if _stem in ("eq", "ne") else []
    _comparison(f"s_cmp_{_scalar_stem}_{{t}}", (I32, U32, *_wide), _test)
    _with_immediate(_scalar_stem, I32, _test)
    _with_immediate(_scalar_stem, U32, _test)
for _stem, _predicate in _FLOAT_PREDICATES.items():
    _test = lambda a, b, predicate=_predicate: a.compare(predicate, b)  # noqa: E731
    _comparison(_vector(_stem), (F16, F32, F64), _test)
    _comparison(f"s_cmp_{_stem}_{{t}}", (F16, F32), _test)
_ALL = (F16, F32, F64, I16, U16, I32, U32, I64, U64)
_comparison(_vector("f"), _ALL, lambda a, b: constant(a.builder, BOOL, 0))
_comparison(_vector("t"), _ALL, lambda a, b: constant(a.builder, BOOL, 1))
_comparison(_vector("class"), ((F16, U16), (F32, U32), (F64, U32)), _in_classes, flushes=False)
_comparison("s_bitcmp0_{t}", ((B32, U32), (B64, U32)), lambda x, n: ~(x >> n).bit(0))
_comparison("s_bitcmp1_{t}", ((B32, U32), (B64, U32)), lambda x, n: (x >> n).bit(0))

"""Small functions that load or store for one lane.

Where the lane may be idle they are predicated PTX, which spares a branch. An AMD GPU takes any
address, and an NVIDIA GPU only aligned ones: where alignment is unknown, it is tested.
"""

from __future__ import annotations

from enum import StrEnum
from typing import NamedTuple

from softwave.arithmetic import ceil_div
from softwave.backends.llvm.instructions import InstructionWriter
from softwave.backends.llvm.module import LIKELY, LlvmModule
from softwave.backends.llvm.values import (
    I1,
    I32,
    I64,
    NO_VALUE,
    TRUE,
    LlvmType,
    LlvmValue,
    array,
    integer,
    listed,
    pointer,
    structure,
    vector,
)

ACTIVE = I1.local("active")


class StateSpace(NamedTuple):
    """One of PTX's state spaces."""

    suffix: str
    number: int  # as an LLVM address space
    address_type: LlvmType


GENERIC, GLOBAL = StateSpace("", 0, I64), StateSpace(".global", 1, I64)
SHARED, LOCAL = StateSpace(".shared", 3, I32), StateSpace(".local", 5, I64)


class Strength(StrEnum):
    """Whose stores a load must come to see if it is repeated, as PTX spells it."""

    WEAK = ""
    WORKGROUP = ".relaxed.cta"  # it may still hit the multiprocessor's cache
    SYSTEM = ".volatile"


class LaneAccess(NamedTuple):
    """All that one such function depends on."""

    loads: bool
    space: StateSpace
    size: int
    piece: int  # bytes that move at once
    tested: bool  # whether the address may not be a multiple of `piece`
    strength: Strength = Strength.WEAK
    predicated: bool = True
    dword_aligned: bool = False  # what is known even so
    rare: bool = False  # so it is called, not inlined
    spread: int = 1  # how many dwords apart its dwords lie

    @property
    def _dwords(self) -> int:
        return ceil_div(self.size, 4)

    @property
    def _result(self) -> LlvmType:
        return array(self._dwords, I32) if self.loads else NO_VALUE

    def call(
        self, out: InstructionWriter, active: LlvmValue, address: LlvmValue, data: list[LlvmValue]
    ) -> list[LlvmValue]:
        """Returns the dwords of a load, which are 0 if the lane is not active."""
        flags = self.tested, self.predicated, self.dword_aligned, self.rare
        numbers = self.space.number, self.size, self.piece, self.spread, *map(int, flags)
        name = "_".join(["load" if self.loads else "store", self.strength.name, *map(str, numbers)])
        if name not in out.module:
            self._define(out.module, name)
        return out.members(out.call(self._result, name, active, address, *data))

    def _define(self, module: LlvmModule, name: str) -> None:
        out = InstructionWriter(module)
        address = self.space.address_type.local("address")
        data = [] if self.loads else [I32.local(f"data{index}") for index in range(self._dwords)]
        out.start("entry")
        if self.tested:
            loaded = self._move_if_aligned(out, address, data)
        else:
            loaded = self._move(out, ACTIVE, address, data)
        out.ret(out.aggregate(self._result, loaded) if self.loads else None)
        attributes = "noinline cold" if self.rare else "alwaysinline"
        parameters = [ACTIVE, address, *data]
        module.define(
            name, self._result, parameters, out.body, prefix="internal", attributes=attributes
        )

    def _move_if_aligned(
        self, out: InstructionWriter, address: LlvmValue, data: list[LlvmValue]
    ) -> list[LlvmValue]:
        aligned = out.test("eq", out.binary("and", address, self.piece - 1), 0)
        direct = self._replace(tested=False, predicated=True)
        loaded = direct._move(out, out.binary("and", aligned, ACTIVE), address, data)
        if self.dword_aligned:  # it is misaligned as often as not, so this takes no call
            others = out.binary("and", out.binary("xor", aligned, 1), ACTIVE)
            pieced = direct._replace(piece=4)._move(out, others, address, data)
            return [out.binary("or", *pair) for pair in zip(loaded, pieced, strict=True)]
        out.branch(out.select(ACTIVE, aligned, TRUE), "done", "misaligned", LIKELY)
        out.start("misaligned")
        smaller = (
            direct._replace(piece=4, tested=True) if self.piece > 4 else direct._replace(piece=1)
        )
        # Records of dwords are common, and so worth no call.
        pieced = smaller._replace(rare=smaller.piece == 1).call(out, TRUE, address, data)
        out.jump("done")
        out.start("done")
        pairs = zip(loaded, pieced, strict=True)
        return [out.phi((first, "entry"), (second, "misaligned")).value for first, second in pairs]

    def _move(
        self, out: InstructionWriter, active: LlvmValue, address: LlvmValue, data: list[LlvmValue]
    ) -> list[LlvmValue]:
        loaded: list[LlvmValue] = []
        for at in range(0, self.size, self.piece):
            values = data[at // 4 : ceil_div(at + self.piece, 4)]
            if at % 4:
                values = [out.binary("lshr", value, at % 4 * 8) for value in values]
            if self.predicated or self.strength:
                moved = self._instruction(out, active, address, at * self.spread, values)
            else:
                moved = self._plain(out, address, at * self.spread, values)
            if moved and at % 4:
                moved = [out.binary("or", loaded.pop(), out.binary("shl", moved[0], at % 4 * 8))]
            loaded += moved
        return loaded

    def _plain(
        self, out: InstructionWriter, address: LlvmValue, offset: int, data: list[LlvmValue]
    ) -> list[LlvmValue]:
        """Writes one of LLVM's own loads or stores, which it is free to optimise."""
        count = self.piece // 4
        type = vector(count, I32) if count > 1 else integer(8 * self.piece)
        place = out.offset(out.cast("inttoptr", address, pointer(self.space.number)), offset)
        if not self.loads:
            value = out.assemble(data) if count > 1 else out.cast("trunc", data[0], type)
            out.store(value, place, self.piece)
            return []
        loaded = out.cast("zext", out.load(type, place, self.piece), I32)
        return [out.extract(loaded, index) for index in range(max(count, 1))]

    def _instruction(
        self,
        out: InstructionWriter,
        active: LlvmValue,
        address: LlvmValue,
        offset: int,
        data: list[LlvmValue],
    ) -> list[LlvmValue]:
        """Writes one `ld` or `st`. Its operands are the dwords, the address and the predicate."""
        count = ceil_div(self.piece, 4)
        registers = [f"${index}" for index in range(count)]
        values, place = f"{{{listed(registers)}}}", f"[${count}+{offset}]"
        modifiers = self.strength + self.space.suffix
        modifiers += f".v{count}.u32" if count > 1 else f".u{8 * self.piece}"
        if self.loads:
            text = f"ld{modifiers} {values}, {place};"
        else:
            text = f"st{modifiers} {place}, {values};"
        inputs = [*data, address]
        constraints = ["=r" if self.loads else "r"] * count + ["r" if self.space is SHARED else "l"]
        if self.predicated:
            zeroing = "".join(f"mov.u32 {each}, 0; " for each in registers) if self.loads else ""
            text = f"{zeroing}@${count + 1} {text}"
            inputs.append(active)
            constraints.append("b")
        assembly = f'asm sideeffect "{text}", "{",".join(constraints)}"({listed(inputs)})'
        if not self.loads:
            out.do(f"call void {assembly}")
            return []
        result = structure(*[I32] * count) if count > 1 else I32
        loaded = out.emit(result, f"call {result} {assembly}")
        return out.members(loaded) if count > 1 else [loaded]

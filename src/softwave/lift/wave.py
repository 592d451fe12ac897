"""The state of a wave as an instruction's semantics sees it: operands, EXEC, MODE and memory."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from softwave.ir.attributes import Fence, Input, Space
from softwave.ir.builder import Builder
from softwave.ir.graph import Access, Atomic, Node
from softwave.ir.matching import is_const
from softwave.ir.ops import Op
from softwave.ir.passes.address_spaces import PRIVATE_APERTURE, SHARED_APERTURE
from softwave.ir.types import INT1, INT32, VOID
from softwave.isa.instruction import Instruction, Kind, Operand, Special
from softwave.isa.registers import EXEC_HI, EXEC_LO, M0, MODE, SCC, VCC_LO, File, Register
from softwave.lift.mode import Mode
from softwave.lift.registers import Registers
from softwave.lift.values import (
    BOOL,
    U16,
    U32,
    U64,
    UNSIGNED,
    Number,
    Value,
    constant,
    float_bits,
    join,
    wrap,
)

if TYPE_CHECKING:
    from softwave.codeobject.code_object import Kernel
    from softwave.targets import Gpu

_SELECT = Op.SELECT  # looking a member up is slow before Python 3.12
_APERTURE_EDGES = {
    Special.SHARED_BASE: (0, SHARED_APERTURE),
    Special.SHARED_LIMIT: (0xFFFF_FFFF, SHARED_APERTURE),
    Special.PRIVATE_BASE: (0, PRIVATE_APERTURE),
    Special.PRIVATE_LIMIT: (0xFFFF_FFFF, PRIVATE_APERTURE),
}


class Wave:
    """Reading a register gives the node that it holds; writing one replaces that node."""

    def __init__(self, builder: Builder, kernel: Kernel, gpu: Gpu) -> None:
        self.builder = builder
        self.kernel = kernel
        self.gpu = gpu
        self.size = kernel.descriptor.wave_size
        self.mask_type = UNSIGNED[self.size]
        self.exec_operand = Operand(Kind.SCALAR, EXEC_LO.number, dwords=self.size // 32)
        self.vcc_operand = Operand(Kind.SCALAR, VCC_LO.number, dwords=self.size // 32)
        self.pc = kernel.entry
        self.narrowed: Value | None = None  # the lanes that DPP lets this instruction write
        # An observer may supply the ticks, of the real-time clock or else of the shader's.
        self.modelled_clock: Callable[[bool], Node] | None = None
        self._temporaries: list[Register] = []
        self.enter(Registers(builder, {}))

    def enter(self, registers: Registers) -> None:
        """Begins a basic block."""
        self.registers = registers
        self._active: Value | None = None
        self._mode: Mode | None = None
        self.indexed_operands: int | None = None  # after s_set_gpr_idx_on, a bit for each

    def const(self, number: Number, value: float) -> Value:
        return constant(self.builder, number, value)

    def input(self, which: Input) -> Value:
        return wrap(self.builder, self.builder.make(Op.INPUT, which.type, attr=which))

    def per_lane(self, number: Number, values: Sequence[int]) -> Value:
        return Value(self.builder, self.builder.lanes(number.type, values), number)

    @property
    def lane(self) -> Value:
        return wrap(self.builder, self.builder.make(Op.LANE, INT32))

    @property
    def exec(self) -> Value:
        return self.read(self.exec_operand, self.mask_type)

    @property
    def active(self) -> Value:
        """This lane's bit of EXEC."""
        if self._active is None:
            self._active = self.exec.apply(Op.LANEBIT, to=BOOL)
        return self._active

    @property
    def enabled(self) -> Value:
        """Whether the current instruction writes this lane."""
        return self.active if self.narrowed is None else self.narrowed

    @property
    def scc(self) -> Value:
        return Value(self.builder, self.registers[SCC], BOOL)

    @scc.setter
    def scc(self, value: Value) -> None:
        self.registers[SCC] = value.node

    @property
    def mode(self) -> Mode:
        if self._mode is None:
            self._mode = Mode(self.get(MODE), self.gpu.features)
        return self._mode

    @property
    def lds_base(self) -> Value:
        """The LDS address in M0, which has as many bits as the GPU's LDS needs."""
        return self.get(M0).field(0, (self.gpu.max_lds_bytes - 1).bit_length())

    def get(self, register: Register) -> Value:
        """Reads every lane, also the inactive ones."""
        return Value(self.builder, self.registers[register], U32)

    def set(self, register: Register, value: Value) -> None:
        """Writes every lane, also the inactive ones."""
        if register in (EXEC_LO, EXEC_HI):
            self._active = None
        elif register == MODE:
            self._mode = None
        self.registers[register] = value.raw.node

    def dword(self, register: Register) -> Value:
        """Reads the active lanes, and so sees through a merge under the same EXEC."""
        node = self.registers[register]
        if node.op is _SELECT and register.is_vector:
            condition, if_true, _ = node.args
            if condition is self.active.node:
                node = if_true
        return Value(self.builder, node, U32)

    def set_dword(self, register: Register, value: Value) -> None:
        """Writes the enabled lanes of a vector register, or all of a scalar one."""
        if register.is_vector:
            new, old = value.raw.node, self.registers[register]
            self.registers[register] = self.builder.make(
                _SELECT, new.type, self.enabled.node, new, old
            )
        else:
            self.set(register, value)

    def dwords(self, operand: Operand | None) -> list[Value]:
        assert operand
        if registers := operand.registers:
            return list(map(self.dword, registers))
        return [self.word(operand, U32)] * operand.dwords

    def preserved(self, operand: Operand | None) -> list[Value]:
        """Reads a destination, only so that the half which is not written can stay."""
        return self.dwords(operand)

    def write_dwords(self, operand: Operand | None, values: Sequence[Value]) -> None:
        assert operand
        for register, value in zip(operand.registers, values, strict=False):  # null has none
            self.set_dword(register, value)

    def temporary(self, values: Sequence[Value], like: Operand | None = None) -> Operand:
        """Puts the values in vector registers that last until `release_temporaries`.

        The operand has the modifiers of `like`.
        """
        operand = (like or Operand(Kind.VECTOR))._replace(
            kind=Kind.VECTOR,
            vector_file=File.VECTOR_TEMPORARY,
            value=len(self._temporaries),
            dwords=len(values),
        )
        self._temporaries += operand.registers
        for register, value in zip(operand.registers, values, strict=True):
            self.set(register, value)
        return operand

    def release_temporaries(self) -> None:
        """Any that outlived their instruction would be merged at every join."""
        while self._temporaries:
            del self.registers.values[self._temporaries.pop()]

    def word(self, operand: Operand, number: Number) -> Value:
        """Returns the 32 or 64 bits from which a value of this type is taken."""
        wide = number.type.bits == 64
        if registers := operand.registers:
            low = self.dword(registers[0])
            return join(low, self.dword(registers[1])) if wide else low
        container = U64 if wide else U32
        match operand.kind:
            case Kind.SCALAR:  # null
                return self.const(container, 0)
            case Kind.INTEGER:
                return self.const(container, operand.value)
            case Kind.FLOAT:
                width = number.bits if number.is_float else container.bits
                return self.const(container, float_bits(operand.real, width))
            case Kind.LITERAL if wide and number.is_float:
                return self.const(U64, operand.value << 32)
            case Kind.LITERAL:
                sign = operand.value >> 31 << 32 if number.signed else 0
                return self.const(container, operand.value - sign)
        return self._special(Special(operand.value)).to(container)

    def _special(self, which: Special) -> Value:
        if which is Special.SCC:
            return self.scc
        if which in _APERTURE_EDGES:
            low, aperture = _APERTURE_EDGES[which]
            if self.builder.function.has_opaque_apertures:
                return join(self.const(U32, low), self.input(aperture))
            return self.const(U64, aperture.bits << 32 | low)
        mask = self.vcc_operand if which is Special.VCCZ else self.exec_operand
        return self.read(mask, self.mask_type) == 0

    def read(self, operand: Operand | None, number: Number = U32) -> Value:
        """Reads an operand and applies its modifiers, which only a float can have."""
        assert operand
        word = self.word(operand, number)
        if number is U32:
            return word
        value = word.piece(number, operand.high) if number.bits < 32 else word.view(number)
        if operand.abs and number.is_float:
            value = abs(value)
        return -value if operand.neg and number.is_float else value

    def write(self, operand: Operand | None, value: Value) -> None:
        assert operand
        if value.node.type.bits == 32:
            for register in operand.registers[:1]:  # null has none
                self.set_dword(register, value)
        elif value.number.bits == 64:
            self.write_dwords(operand, value.pieces(U32))
        elif value.number.bits == 16 and operand.kind is Kind.VECTOR:
            self.write_half(operand, value, operand.high)
        else:
            self.write_dwords(operand, [value.raw.to(U32)])

    def write_half(self, operand: Operand | None, value: Value, high: bool) -> None:
        kept = self.preserved(operand)[0] & (0xFFFF if high else 0xFFFF_0000)
        self.write_dwords(operand, [kept | value.view(U16).to(U32) << 16 * high])

    def read_flag(self, operand: Operand) -> Value:
        """Reads each active lane's bit of a lane mask."""
        bit = self.read(operand, self.mask_type).apply(Op.LANEBIT, to=BOOL).node
        if bit.op is Op.SELECT and bit.condition is self.active.node and is_const(bit.if_false, 0):
            bit = bit.if_true
        return Value(self.builder, bit, BOOL)

    def write_flag(self, operand: Operand | None, flag: Value) -> None:
        """Writes a lane mask, in which the lanes that are not enabled get 0."""
        bit = self.builder.select(self.enabled.node, flag.node, self.builder.const(INT1, 0))
        self.write(operand, Value(self.builder, bit, BOOL).apply(Op.BALLOT, to=self.mask_type))

    def fence(self, kind: Fence) -> None:
        self.builder.effect(Op.FENCE, VOID, attr=kind)

    def sleep(self, cycles: int) -> None:
        self.builder.effect(Op.SLEEP, VOID, attr=cycles)

    def access(
        self,
        inst: Instruction,
        space: Space,
        size: int,
        *,
        rare: bool = False,
        atomic: Atomic | None = None,
    ) -> Access:
        coherent = bool(inst.fields.get("glc") or inst.fields.get("dlc"))
        return Access(space, size, self.pc, coherent, rare, atomic)

    def load(
        self, access: Access, address: Value, lanes: Value, uniform: bool = False
    ) -> list[Value]:
        """Loads dwords, or one narrower value."""
        whole = self.builder.effect(
            Op.LOAD, VOID, address.node, lanes.node, attr=access, varying=not uniform
        )
        number = UNSIGNED[8 * min(access.size, 4)]
        return [self._part(whole, number, offset) for offset in range(0, access.size, 4)]

    def _part(self, whole: Node, number: Number, offset: int) -> Value:
        return wrap(self.builder, self.builder.make(Op.PART, number.type, whole, attr=offset))

    def store(self, access: Access, address: Value, lanes: Value, data: Sequence[Value]) -> None:
        """Stores dwords, or one narrower value."""
        nodes = [each.raw.node for each in (address, lanes, *data)]
        self.builder.effect(Op.STORE, VOID, *nodes, attr=access)

    def atomic(self, access: Access, address: Value, lanes: Value, data: Sequence[Value]) -> Value:
        nodes = [each.raw.node for each in (address, lanes, *data)]
        old = self.builder.effect(Op.ATOMIC, nodes[2].type, *nodes, attr=access, varying=True)
        return wrap(self.builder, old)

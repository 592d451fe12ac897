"""A decoded instruction, in the form that is the same for every generation and encoding."""

from __future__ import annotations

from collections.abc import Mapping
from enum import Enum, auto
from functools import cache
from typing import NamedTuple

from softwave.isa.encoding import Bits
from softwave.isa.opcodes import properties_of
from softwave.isa.properties import Destination, Flow, Implicit, Operation, Properties
from softwave.isa.registers import (
    EXEC_HI,
    EXEC_LO,
    M0,
    MODE,
    NULL,
    SCC,
    VCC_LO,
    File,
    Register,
    span,
)
from softwave.isa.waits import Counter, WaitCounters, limits_in

# Values of SDWA's fields.
BYTE_0, WORD_0, WORD_1, DWORD = 0, 4, 5, 6
UNUSED_PAD, UNUSED_SEXT, UNUSED_PRESERVE = range(3)

REALTIME_MESSAGE = 131
SLEEP_UNIT_CYCLES = 64
_BRANCH_DWORDS = Bits(15, 0, signed=True)
_DEBUG_TRAP = 3  # does nothing when no debugger is attached


class Kind(Enum):
    SCALAR = auto()  # `value` is the number of the first SGPR
    VECTOR = auto()  # `value` is the number of the first register in `vector_file`
    INTEGER = auto()  # an inline constant: `value` is -16 to 64
    FLOAT = auto()  # an inline constant: `real` holds it
    LITERAL = auto()  # `value` is the 32 bits that follow the instruction, unsigned
    SPECIAL = auto()  # a read-only source: `value` is a `Special`


# Looking a member up is slow before Python 3.12.
_VECTOR, _SCALAR, _SGPR, _TRAP = Kind.VECTOR, Kind.SCALAR, File.SGPR, Flow.TRAP


class Special(int, Enum):
    SHARED_BASE = 235
    SHARED_LIMIT = 236
    PRIVATE_BASE = 237
    PRIVATE_LIMIT = 238
    VCCZ = 251
    EXECZ = 252
    SCC = 253


class Operand(NamedTuple):
    """Registers or a constant, with the modifiers that apply to them."""

    kind: Kind
    value: int = 0
    real: float = 0.0
    dwords: int = 1  # registers spanned; a lane mask spans one in wave32 and two in wave64
    neg: bool = False  # in packed instructions: of the low result's input
    abs: bool = False
    high: bool = False  # bits 31:16, whether op_sel or a true16 `.h` register says so
    neg_high: bool = False  # packed instructions only: `neg_hi`
    high_for_high: bool = False  # packed instructions only: `op_sel_hi`
    signed: bool = False  # SDWA only: the selected part is sign-extended
    vector_file: File = File.VGPR

    @property
    def register(self) -> Register:
        """The first that it names."""
        return self.registers[0]

    @property
    def registers(self) -> tuple[Register, ...]:
        """The registers that this operand names. A constant and `null` name none."""
        if self.kind is _VECTOR:
            return span(self.vector_file, self.value, self.dwords)
        if self.kind is _SCALAR and self.value != NULL.number:
            return span(_SGPR, self.value, self.dwords)
        return ()


NULL_OPERAND = Operand(Kind.SCALAR, NULL.number)


class Subtarget(NamedTuple):
    """What an instruction's meaning depends on, beside its own bits."""

    wave_size: int
    counters: WaitCounters
    hardware_registers: Mapping[int, str]  # what s_getreg can name
    buffer_formats: tuple[str, ...]  # by the number that a buffer descriptor holds


class RegisterField(NamedTuple):
    """The bits of a hardware register that `s_getreg` or `s_setreg` names."""

    name: str
    low: int
    width: int

    @property
    def state(self) -> Implicit:
        """The registers of the wave that this one shows."""
        return _HARDWARE_STATE.get(self.name, Implicit.NONE)


_SPECIAL_SOURCES: dict[int, Implicit] = {
    **dict.fromkeys(Special, Implicit.NONE),
    Special.VCCZ: Implicit.VCC,
    Special.EXECZ: Implicit.EXEC,
    Special.SCC: Implicit.SCC,
}
_ON_HARDWARE_REGISTERS = (Operation.READ_HARDWARE_REGISTER, Operation.WRITE_HARDWARE_REGISTER)
_HARDWARE_STATE = {
    "MODE": Implicit.MODE,
    "STATUS": Implicit.SCC | Implicit.EXEC | Implicit.VCC,
    "STATE_PRIV": Implicit.SCC,
}


@cache
def _implicit_registers(implicit: Implicit, wave_size: int) -> tuple[Register, ...]:
    meanings = {
        Implicit.EXEC: span(*EXEC_LO, wave_size // 32),
        Implicit.VCC: span(*VCC_LO, wave_size // 32),
        Implicit.SCC: (SCC,),
        Implicit.M0: (M0,),
        Implicit.MODE: (MODE,),
        Implicit.EXEC_LO: (EXEC_LO,),
        Implicit.EXEC_HI: (EXEC_HI,),
    }
    return tuple(register for flag in implicit for register in meanings[flag])


@cache
def _writes_only_dst(name: str) -> bool:
    properties = properties_of(name)
    is_plain = properties.destination not in (Destination.READ, Destination.SWAPPED)
    return is_plain and not properties.writes and properties.operation not in _ON_HARDWARE_REGISTERS


class Instruction(NamedTuple):
    """One instruction, with its operands sorted by role.

    Operands have roles, and an operand that the instruction lacks (or has `off`) is None.

    ALU          dst, src in assembly order (an FMA's literal and an implicit VCC included; the
                 accumulator of `v_fmac` is not repeated). `sdst` is a VALU's carry or flag output.
                 A compare's mask is `dst` (None for `v_cmpx`). SOPK: the register is `dst`, also
                 where it is only read.
    scalar load  dst, base (pair or descriptor), soffset
    DS           dst, addr, src = (data0, data1)
    flat family  dst (None for an atomic without return), addr, base (saddr), src = (data,)
    buffer       dst (loads and returning atomics), addr, base (descriptor), soffset,
                 src = (data,) for stores and atomics
    dual issue   name `v_dual`; `halves` holds two instructions with their plain `v_*` names

    `fields` holds the rest under LLVM's names: simm16 (raw), offset (sign-extended where signed; on
    single-address DS all 16 bits), offset0, offset1, glc, slc, dlc, gds, offen, idxen, tfe, format,
    clamp, omod, op_sel (raw), dpp_ctrl, row_mask, bank_mask, bound_ctrl, fi, dpp8 (24 bits).

    Other generations decode to these names, roles and fields wherever the meaning is the same
    (see canonical.py), and add: src0_sel, src1_sel, dst_sel and dst_unused (SDWA), cbsz, abid and
    blgp (MFMA), byte_sel (fp8), and their own cache controls (scc, sc0, sc1, nt, th, scope).
    """

    name: str  # LLVM's gfx11 mnemonic, or else the native one, without _e32, _e64, _dpp or _sdwa
    address: int
    raw: bytes
    subtarget: Subtarget
    dst: Operand | None = None
    sdst: Operand | None = None
    src: tuple[Operand, ...] = ()
    addr: Operand | None = None
    base: Operand | None = None
    soffset: Operand | None = None
    fields: Mapping[str, int] = {}
    halves: tuple[Instruction, ...] = ()

    def moved_to(self, address: int) -> Instruction:
        """Returns the same instruction at another address."""
        halves = self.halves and tuple(half.moved_to(address) for half in self.halves)
        return tuple.__new__(Instruction, (self.name, address, *self[2:-1], halves))

    @property
    def next_address(self) -> int:
        return self.address + len(self.raw)

    @property
    def properties(self) -> Properties:
        """The opcode's properties. A dual-issue pair has few: ask its `parts`."""
        return properties_of(self.name)

    @property
    def parts(self) -> tuple[Instruction, ...]:
        """The two halves of a dual-issue pair, or else the instruction alone."""
        return self.halves or (self,)

    @property
    def flow(self) -> Flow:
        flow = properties_of(self.name).flow
        return Flow.NEXT if flow is _TRAP and self.fields["simm16"] == _DEBUG_TRAP else flow

    @property
    def branch_target(self) -> int:
        """Where a branch or call with an immediate goes."""
        return self.next_address + 4 * _BRANCH_DWORDS.read(self.fields["simm16"])

    @property
    def has_dpp(self) -> bool:
        return "dpp_ctrl" in self.fields or "dpp8" in self.fields

    def sources(self) -> list[Operand]:
        """Returns the operands that are read, a tied destination last."""
        if self.halves:
            return [operand for half in self.halves for operand in half.sources()]
        fields = self.fields
        is_read = self.properties.destination is not Destination.WRITTEN or (
            fields.get("dst_unused") == UNUSED_PRESERVE and fields["dst_sel"] != DWORD
        )
        others = (self.addr, self.base, self.soffset, self.dst if is_read else None)
        return [*self.src, *filter(None, others)]

    def results(self) -> list[Operand]:
        """Returns the operands that are written."""
        if self.halves:
            return [operand for half in self.halves for operand in half.results()]
        destination = self.properties.destination
        if destination is Destination.READ:
            return []
        other = self.src[0] if destination is Destination.SWAPPED else self.sdst
        return list(filter(None, (self.dst, other)))

    def uses(self) -> tuple[Register, ...]:
        """Returns each register that is read, once, with the implicit ones last.

        To leave some lanes or one half of a VGPR as they were is not to read it. An operand that
        M0 indexes counts as the register that it names.
        """
        sources = self.sources()
        implicit = [part.properties.reads for part in self.parts]
        implicit += [_SPECIAL_SOURCES[each.value] for each in sources if each.kind is Kind.SPECIAL]
        if field := self.hardware_register:
            implicit.append(field.state)
        return self._registers(sources, implicit)

    def defs(self) -> tuple[Register, ...]:
        """Returns each register that is written, even in part, with the implicit ones last."""
        properties = self.properties
        if self.dst and _writes_only_dst(self.name) and not self.sdst:  # as most do
            return self.dst.registers
        is_setreg = properties.operation is Operation.WRITE_HARDWARE_REGISTER
        field = self.hardware_register if is_setreg else None
        return self._registers(self.results(), [field.state if field else properties.writes])

    def _registers(self, operands: list[Operand], implicit: list[Implicit]) -> tuple[Register, ...]:
        found: tuple[Register, ...] = ()
        for operand in operands:
            found += operand.registers
        for each in implicit:
            found += _implicit_registers(each, self.subtarget.wave_size)
        return tuple(dict.fromkeys(found))

    @property
    def hardware_register(self) -> RegisterField | None:
        if self.properties.operation not in _ON_HARDWARE_REGISTERS:
            return None
        bits = self.fields["simm16"]
        name = self.subtarget.hardware_registers.get(bits & 63, str(bits & 63))
        return RegisterField(name, bits >> 6 & 31, (bits >> 11) + 1)

    @property
    def reads_clock(self) -> bool:
        match self.properties.operation:
            case Operation.CLOCK:
                return True
            case Operation.MESSAGE:
                return bool(self.dst) and self.fields["simm16"] == REALTIME_MESSAGE
            case Operation.READ_HARDWARE_REGISTER if field := self.hardware_register:
                return field.name.startswith("SHADER_CYCLES")
        return False

    @property
    def counters(self) -> tuple[Counter, ...]:
        """The wait counters that it raises, among those that its generation has."""
        counters = self.properties.counters
        if self.dst and Counter.STORE in counters:  # an atomic that returns is counted as a load
            counters = (Counter.LOAD, *counters[1:])
        return tuple(map(self.subtarget.counters.counting, counters))

    def waits(self) -> dict[Counter, int]:
        """Returns the most that each counter may be afterwards, for those that it waits on.

        The SGPR that `s_waitcnt_vmcnt` and its kin add to their count is taken as 0.
        """
        properties, counters = self.properties, self.subtarget.counters
        if properties.operation is Operation.WAIT_COUNTS:
            layout = properties.wait_layout or counters.waitcnt
            return limits_in(self.fields["simm16"], layout) if layout else counters.idle()
        return counters.idle() if properties.operation is Operation.WAIT_IDLE else {}

    @property
    def wait_states(self) -> int:
        """How many instructions it counts as, where a hazard needs some in between."""
        is_nop = self.properties.operation is Operation.NOP
        return (self.fields.get("simm16", 0) & 15) + 1 if is_nop else 1

    @property
    def sleep_cycles(self) -> int:
        """How long `s_sleep` asks to sleep. It is 0 where a register gives the time."""
        is_sleep = self.properties.operation is Operation.SLEEP
        return SLEEP_UNIT_CYCLES * (self.fields.get("simm16", 0) & 127) if is_sleep else 0

"""A decoded instruction, in the form that is the same for every generation and encoding."""

from __future__ import annotations

from dataclasses import dataclass, field
from enum import Enum, auto

# Scalar registers with names. Decoders map each generation's numbering onto this one.
VCC_LO, VCC_HI = 106, 107
TTMP0 = 108
NULL = 124
M0 = 125
EXEC_LO, EXEC_HI = 126, 127
FLAT_SCRATCH_LO, FLAT_SCRATCH_HI = 102, 103  # on CDNA; elsewhere these are ordinary SGPRs
FIRST_AGPR = 256  # AGPRs are numbered after the VGPRs


class Kind(Enum):
    SCALAR = auto()  # `value` is the first register, named ones included
    VECTOR = auto()  # `value` is the first VGPR or AGPR
    INTEGER = auto()  # an inline constant: `value` is -16 to 64
    FLOAT = auto()  # an inline constant: `real` holds it
    LITERAL = auto()  # `value` is the 32 bits that follow the instruction, unsigned
    SPECIAL = auto()  # a read-only source: `value` is a `Special`


class Special(int, Enum):
    SHARED_BASE = 235
    SHARED_LIMIT = 236
    PRIVATE_BASE = 237
    PRIVATE_LIMIT = 238
    VCCZ = 251
    EXECZ = 252
    SCC = 253


@dataclass(frozen=True, slots=True)
class Operand:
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


@dataclass(frozen=True, slots=True)
class Instruction:
    """Operands have roles, and an operand that the instruction lacks (or has `off`) is None.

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
    dst: Operand | None = None
    sdst: Operand | None = None
    src: tuple[Operand, ...] = ()
    addr: Operand | None = None
    base: Operand | None = None
    soffset: Operand | None = None
    fields: dict[str, int] = field(default_factory=dict)
    halves: tuple[Instruction, ...] = ()

    @property
    def next_address(self) -> int:
        return self.address + len(self.raw)

"""LLVM 22's own description of each AMDGPU opcode, as a reference for the tests.

The C API does not offer `MCInstrDesc`, so this reads the table that a disassembler's context points
to. The layouts are those of LLVM 22.1 on a 64-bit host: MCInstrInfo.h, MCInstrDesc.h, SIDefines.h.
"""

from __future__ import annotations

import ctypes
from enum import IntFlag
from typing import NamedTuple

from scripts.llvm_reference import LlvmDisassembler

_INSTR_INFO_WORD = 12  # of LLVMDisasmContext
_TIED_TO = 1  # in MCOperandInfo::Constraints


class Flags(IntFlag):
    """From MCID::Flag."""

    RETURN = 1 << 5
    CALL = 1 << 7
    BRANCH = 1 << 10
    MAY_LOAD = 1 << 19
    MAY_STORE = 1 << 20


class TargetFlags(IntFlag):
    """From SIInstrFlags."""

    SALU = 1 << 0
    VALU = 1 << 1
    TRANS = 1 << 16
    MUBUF = 1 << 17
    MTBUF = 1 << 18
    SMRD = 1 << 19
    FLAT = 1 << 24
    DS = 1 << 25
    VM_CNT = 1 << 32
    LGKM_CNT = 1 << 34
    FLAT_GLOBAL = 1 << 51
    MAI = 1 << 54
    DOT = 1 << 55
    FLAT_SCRATCH = 1 << 56
    ATOMIC_NO_RETURN = 1 << 57
    ATOMIC_RETURN = 1 << 58
    WMMA = 1 << 59
    SWMMAC = 1 << 63


class Descriptor(NamedTuple):
    flags: Flags
    target_flags: TargetFlags
    implicit_uses: frozenset[int]  # LLVM's register numbers
    implicit_defs: frozenset[int]
    has_tied_operand: bool


class _InstrInfo(ctypes.Structure):
    _fields_ = (
        ("last", ctypes.c_size_t),  # opcode 0's descriptor; the others lie below it
        ("name_offsets", ctypes.POINTER(ctypes.c_uint32)),
        ("names", ctypes.c_size_t),
        ("deprecations", ctypes.c_size_t * 2),
        ("count", ctypes.c_uint32),
    )


class _InstrDesc(ctypes.Structure):
    _fields_ = (
        *((name, ctypes.c_uint16) for name in ("opcode", "operands", "defs_and_size", "sched")),
        *((name, ctypes.c_uint8) for name in ("implicit_uses", "implicit_defs")),
        ("operand_offset", ctypes.c_uint16),
        ("implicit_offset", ctypes.c_uint32),
        *((name, ctypes.c_uint64) for name in ("flags", "target_flags")),
    )


class _OperandInfo(ctypes.Structure):
    _fields_ = tuple((name, ctypes.c_uint16) for name in ("register_class", "kind", "constraints"))


class LlvmDescriptors:
    """By TableGen's name for the opcode, such as V_FMAC_F32_e32."""

    def __init__(self, disassembler: LlvmDisassembler) -> None:
        context = ctypes.cast(disassembler.context, ctypes.POINTER(ctypes.c_size_t))
        self._info = info = _InstrInfo.from_address(context[_INSTR_INFO_WORD])
        self._opcodes = {
            ctypes.string_at(info.names + info.name_offsets[opcode]).decode(): opcode
            for opcode in range(info.count)
        }

    def __contains__(self, name: str) -> bool:
        return name in self._opcodes

    def __getitem__(self, name: str) -> Descriptor:
        opcode, size = self._opcodes[name], ctypes.sizeof(_InstrDesc)
        desc = _InstrDesc.from_address(self._info.last - opcode * size)
        assert desc.opcode == opcode, "this LLVM lays its tables out in another way"
        end = self._info.last + size  # offsets count from here
        implicit = ctypes.cast(end, ctypes.POINTER(ctypes.c_uint16))
        operands = ctypes.cast(end, ctypes.POINTER(_OperandInfo))
        first_def = desc.implicit_offset + desc.implicit_uses
        own = operands[desc.operand_offset : desc.operand_offset + desc.operands]
        return Descriptor(
            Flags(desc.flags),
            TargetFlags(desc.target_flags),
            frozenset(implicit[desc.implicit_offset : first_def]),
            frozenset(implicit[first_def : first_def + desc.implicit_defs]),
            any(operand.constraints & _TIED_TO for operand in own),
        )

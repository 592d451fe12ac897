"""Steps that give another generation's instruction the operands and fields of its gfx11 twin.

Names need no step: the opcode tables hold them.
"""

from __future__ import annotations

import re
from collections.abc import Callable

from softwave.isa.buffer_formats import BUFFER_FORMATS
from softwave.isa.instruction import DWORD, NULL_OPERAND, UNUSED_PAD, WORD_0, WORD_1, Instruction

_SCALAR_ACCESS = re.compile(r"s_(buffer_|scratch_)?(load|store|atomic)_|s_atc_|s_dcache_discard")
_MEMORY = ("flat_", "global_", "scratch_", "buffer_", "tbuffer_", "image_", "s_load", "s_buffer")
# The first type in a name is the result's.
_NARROW_RESULT = re.compile(r"v_(?!cmp|pk_|cvt_pk|m?q?sad|mac_|mad[am]k)[a-z_]+?_[fiub]16|v_sat")


def _with_fields(instruction: Instruction, **fields: int) -> Instruction:
    return instruction._replace(fields={**instruction.fields, **fields})


def complete_scalar_address(instruction: Instruction) -> Instruction:
    """CDNA's scalar accesses may lack the register offset, or the constant one."""
    if not _SCALAR_ACCESS.match(instruction.name):
        return instruction
    soffset = instruction.soffset or NULL_OPERAND
    return instruction._replace(soffset=soffset, fields={"offset": 0, **instruction.fields})


def swap_compared_data(instruction: Instruction) -> Instruction:
    """Before gfx11, the value to compare with came first."""
    if not instruction.name.startswith("ds_cmpstore"):
        return instruction
    return instruction._replace(src=instruction.src[::-1])


def clear_high_half(instruction: Instruction) -> Instruction:
    """On CDNA a 16-bit result clears bits 31:16, unless the opcode has op_sel or accumulates."""
    fields = instruction.fields
    if "op_sel" in fields or "dst_sel" in fields or not _NARROW_RESULT.match(instruction.name):
        return instruction
    return _with_fields(instruction, dst_sel=WORD_0, dst_unused=UNUSED_PAD)


def name_lds_transfer(instruction: Instruction) -> Instruction:
    """A load whose `lds` bit is set takes the name that gfx942 has for such loads."""
    if not instruction.fields.get("lds"):
        return instruction
    return instruction._replace(name=instruction.name.replace("_load_", "_load_lds_"))


def renumber_format(formats: tuple[str, ...]) -> Callable[[Instruction], Instruction]:
    """A format that gfx11 has dropped becomes the invalid one."""

    def step(instruction: Instruction) -> Instruction:
        if (number := instruction.fields.get("format")) is None:
            return instruction
        name = formats[number] if number < len(formats) else ""
        known = name in BUFFER_FORMATS
        return _with_fields(instruction, format=BUFFER_FORMATS.index(name) if known else 0)

    return step


def derive_cache_bits(instruction: Instruction) -> Instruction:
    """As on gfx11, glc makes an atomic return, and any other access bypass the first cache."""
    fields = instruction.fields
    if not instruction.name.startswith(_MEMORY):
        return instruction
    is_atomic = "_atomic_" in instruction.name
    if "policy" in fields:
        hint, scope = divmod(fields["policy"], 4)
        glc, slc = (hint & 1, hint >> 1 & 1) if is_atomic else (int(scope > 0), hint & 1)
        return _with_fields(instruction, th=hint, scope=scope, glc=glc, slc=slc, dlc=0)
    if "sc1" in fields:
        glc = fields.get("sc0", 0) | (0 if is_atomic else fields["sc1"])
        return _with_fields(instruction, glc=glc, slc=fields.get("nt", 0), dlc=0)
    return _with_fields(instruction, dlc=0) if "glc" in fields else instruction


def select_fp8_byte(instruction: Instruction) -> Instruction:
    """Each chip has its own way to name the byte that a conversion reads or writes."""
    fields = dict(instruction.fields)
    if instruction.name in ("v_cvt_sr_fp8_f32", "v_cvt_sr_bf8_f32"):
        fields.setdefault("byte_sel", fields.pop("op_sel", 0) >> 2)
    elif instruction.name in ("v_cvt_f32_fp8", "v_cvt_f32_bf8"):
        swapped = fields.pop("source_byte", 0)
        part = fields.pop("src0_sel", DWORD)
        first_byte = 2 if part == WORD_1 else part if part < WORD_0 else 0
        fields["byte_sel"] = first_byte | (swapped >> 1) | (swapped & 1) << 1
    else:
        return instruction
    return instruction._replace(fields=fields)


def negate_double_matrices(instruction: Instruction) -> Instruction:
    """gfx942's f64 MFMA uses the bits of blgp to negate its three sources."""
    if not instruction.name.startswith("v_mfma_f64"):
        return instruction
    signs = instruction.fields["blgp"]
    sources = (
        source._replace(neg=bool(signs >> i & 1)) for i, source in enumerate(instruction.src)
    )
    return _with_fields(instruction, blgp=0)._replace(src=tuple(sources))

"""The instruction formats of CDNA 2, in parts that CDNA 3 uses again."""

from __future__ import annotations

from functools import partial

from softwave.isa import canonical, immediates
from softwave.isa.buffer_formats import (
    GFX9_DESCRIPTOR_FORMATS,
    GFX9_FORMATS,
    GFX9_LAYOUTS,
    GFX9_NUMBERS,
)
from softwave.isa.dialect import Dialect
from softwave.isa.encoding import Bits, Encoding, Field, Pattern, bit
from softwave.isa.immediates import unless_zero
from softwave.isa.registers import M0
from softwave.isa.tables import before_gfx11, common
from softwave.isa.tables.common import VOP1, VOP2, VOPC, flags, prefix, source, vgpr
from softwave.isa.waits import MERGED_BEFORE_GFX12, Counter, WaitCounters, waitcnt_text

NO_SADDR = common.FLAT_SADDR.equals(127)
_DATA_FIELDS = ("vdst", "vdata", "data", "data0", "data1")
_PACKED = prefix(0x1A7, 9)


def _with_agprs(encoding: Encoding, position: int) -> Encoding:
    """One bit moves all of an access's data to the AGPRs."""
    fields = {
        name: field._replace(agpr_if=position) if name in _DATA_FIELDS else field
        for name, field in encoding.fields.items()
    }
    return encoding._replace(fields=fields)


def _scalar_memory(name: str, has_constant: int, has_register: int) -> Encoding:
    patterns = prefix(0x30, 6, bit(17).equals(has_constant), bit(14).equals(has_register))
    offset = {"offset": Bits(52, 32, signed=True)} if has_constant else {}
    encoding = common.scalar_memory(
        name, patterns, (offset if has_register else {}) | flags(glc=16)
    )
    if has_register:
        return encoding
    fields = {**encoding.fields, "soffset": Field("soffset", Bits(38, 32))}
    if has_constant:
        del fields["soffset"]
    return encoding._replace(fields=fields, immediates={**encoding.immediates, **offset})


def alu_encodings(*matrix_opcodes: Pattern) -> tuple[Encoding, ...]:
    matrix = Encoding(
        "mai",
        8,
        tuple(_PACKED[0] & opcodes for opcodes in matrix_opcodes),
        Bits(22, 16),
        {
            "vdst": vgpr("dst", 0)._replace(agpr_if=15),
            "src0": source(32)._replace(agpr_if=59),
            "src1": source(41)._replace(agpr_if=60),
            "src2": source(50)._replace(agpr_if=15),
        },
        modifiers={"cbsz": Bits(10, 8), "abid": Bits(14, 11), "blgp": Bits(63, 61)},
    )
    return (
        *common.SCALAR_ALU,
        *(common.sdwa(plain) for plain in (VOP1, VOPC, VOP2)),
        *(common.dpp16(VOP1), VOP1, common.dpp16(VOPC), VOPC, common.dpp16(VOP2), VOP2),
        matrix,
        common.VOP3P._replace(patterns=_PACKED),
        common.VOP3._replace(patterns=prefix(0x34, 6)),
    )


def memory_encodings(
    policy: tuple[str, str, str], scratch_modes: tuple[Pattern, ...], **flat_flags: int
) -> tuple[Encoding, ...]:
    """Returns the memory formats. `policy` names the three cache bits."""

    def cache_bits(*positions: int) -> dict[str, Bits]:
        return dict(zip(policy, map(bit, positions), strict=True))

    addressing = flags(idxen=13, offen=12) | {"offset": Bits(11, 0)}
    vector = (
        *common.flat_family(
            opcode=Bits(24, 18),
            segment=Bits(15, 14),
            fields=common.flat_fields(16, *flat_flags.values()),
            no_base=NO_SADDR,
            scratch_modes=scratch_modes,
            offset=Bits(12, 0),
            modifiers=cache_bits(16, 17, 25) | flags(**flat_flags),
        ),
        Encoding(
            "mubuf",
            8,
            prefix(0x38, 6),
            Bits(24, 18),
            common.buffer_fields((16,), 12, 13),
            modifiers=addressing | cache_bits(14, 17, 15) | flags(lds=16),
        ),
        Encoding(
            "mtbuf",
            8,
            prefix(0x3A, 6),
            Bits(18, 15),
            common.buffer_fields((), 12, 13),
            modifiers={"format": Bits(25, 19)} | addressing | cache_bits(14, 54, 53),
        ),
    )
    ds = common.DS._replace(opcode=Bits(24, 17), modifiers={**common.DS.modifiers, "gds": bit(16)})
    return (
        _scalar_memory("smem", 1, 1),
        _scalar_memory("smem_constant", 1, 0),
        _scalar_memory("smem_register", 0, 0),
        _scalar_memory("smem_soffset", 0, 1),
        _with_agprs(ds, 25),
        *(_with_agprs(encoding, 55) for encoding in vector),
    )


_IMAGE = Encoding(
    "mimg",
    8,
    prefix(0x3C, 6),
    Bits(24, 18),
    common.DESCRIPTOR
    | {"ssamp": Field("src", Bits(57, 53), scale=4)}
    | common.image_data(40, 13, 8, 9, 10, 11, 63)
    | common.image_addresses((32,)),
    modifiers={"dmask": Bits(11, 8)}
    | flags(unorm=12, glc=13, slc=25, scc=7, a16=15, lwe=17, da=14, d16=63),
)


def _indexed_operands(value: int) -> str:
    names = (name for n, name in enumerate(("SRC0", "SRC1", "SRC2", "DST")) if value >> n & 1)
    return hex(value) if value > 15 else f"gpr_idx({','.join(names)})"


def _buffer_format(value: int) -> str:
    """Each part is left out where it has its default."""
    number, layout = divmod(value, 16)
    parts = [f"BUF_DATA_FORMAT_{GFX9_LAYOUTS[layout]}"] if layout != 1 else []
    parts += [f"BUF_NUM_FORMAT_{GFX9_NUMBERS[number]}"] if number else []
    return f"format:[{','.join(parts)}]" if parts else ""


_DPP_CONTROLS = {
    0x130: "wave_shl:1", 0x134: "wave_rol:1", 0x138: "wave_shr:1", 0x13C: "wave_ror:1",
    0x142: "row_bcast:15", 0x143: "row_bcast:31",
    **{0x150 + lane: f"row_newbcast:{lane}" for lane in range(16)},
}  # fmt: skip
_HARDWARE_REGISTERS = before_gfx11.HARDWARE_REGISTERS | {4: "HW_ID"}
_FLAT_SCRATCH_CODE = 102
_LAST_SGPRS = ("flat_scratch_lo", "flat_scratch_hi", "xnack_mask_lo", "xnack_mask_hi")
_WAITCNT = before_gfx11.waitcnt_layout(Bits(11, 8))

DIALECT = Dialect(
    encodings=(
        *alu_encodings(bit(22).equals(1)),
        *memory_encodings(("glc", "slc", "scc"), (NO_SADDR,), lds=13),
        _with_agprs(_IMAGE, 16),
    ),
    immediate_styles=immediates.IMMEDIATE_STYLES
    | {
        "waitcnt": partial(waitcnt_text, _WAITCNT),
        "hwreg": immediates.hardware_register_style(_HARDWARE_REGISTERS),
        "message": before_gfx11.message_style({}),
        "gpr_idx": _indexed_operands,
    },
    modifier_styles=before_gfx11.SDWA_STYLES
    | {name: unless_zero(f"{name}:{{}}") for name in ("cbsz", "abid", "blgp")}
    | {"dpp_ctrl": immediates.dpp_style(_DPP_CONTROLS), "format": _buffer_format},
    hardware_registers=_HARDWARE_REGISTERS,
    buffer_formats=GFX9_DESCRIPTOR_FORMATS,
    counters=WaitCounters(MERGED_BEFORE_GFX12 | {Counter.STORE: Counter.LOAD}, _WAITCNT),
    to_canonical=(
        canonical.complete_scalar_address,
        canonical.swap_compared_data,
        canonical.name_lds_transfer,
        canonical.clear_high_half,
        canonical.derive_cache_bits,
        canonical.renumber_format(GFX9_FORMATS),
    ),
    scalar_codes={124: M0.number},
    reserved_codes=(125,),
    register_names=dict(enumerate(_LAST_SGPRS, _FLAT_SCRATCH_CODE)),
    aligns_vgprs=True,
)

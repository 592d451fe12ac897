"""The instruction formats of RDNA 3 and RDNA 3.5."""

from __future__ import annotations

from functools import partial

from softwave.isa import immediates
from softwave.isa.buffer_formats import BUFFER_FORMATS
from softwave.isa.dialect import Dialect
from softwave.isa.encoding import FIRST_VGPR_CODE, Bits, Encoding, Field, bit
from softwave.isa.registers import NULL
from softwave.isa.tables import common
from softwave.isa.tables.common import flags, prefix, source, vgpr
from softwave.isa.waits import MERGED_BEFORE_GFX12, Counter, WaitCounters, waitcnt_text


def with_dpp(*plains: Encoding) -> tuple[Encoding, ...]:
    return tuple(e for plain in plains for e in (common.dpp16(plain), common.dpp8(plain), plain))


def _dual_half(name: str, opcode: Bits, low: int, dst: Field) -> Encoding:
    fields = {"vdst": dst, "src0": source(low), "src1": vgpr("src", low + 9)}
    return Encoding(name, 8, prefix(0x32, 6), opcode, fields | common.LITERAL | common.VCC)


VOPD = _dual_half("vopd_x", Bits(25, 22), 0, vgpr("dst", 56))._replace(
    second_half=_dual_half(
        "vopd_y", Bits(21, 17), 32, Field("dst", Bits(55, 49), FIRST_VGPR_CODE, 2, odd_unless=56)
    )
)

_NO_SADDR = common.FLAT_SADDR.equals(NULL.number)
_CACHE_POLICY = flags(glc=14, slc=12, dlc=13)
_MUBUF = Encoding(
    "mubuf",
    8,
    prefix(0x38, 6),
    Bits(25, 18),
    common.buffer_fields((53,), 54, 55),
    modifiers=flags(idxen=55, offen=54) | {"offset": Bits(11, 0)} | _CACHE_POLICY | flags(tfe=53),
)
_MEMORY = (
    common.scalar_memory(
        "smem", prefix(0x3D, 6), {"offset": Bits(52, 32, signed=True)} | flags(glc=14, dlc=13)
    ),
    common.DS,
    *common.flat_family(
        opcode=Bits(24, 18),
        segment=Bits(17, 16),
        fields=common.flat_fields(14),
        no_base=_NO_SADDR,
        scratch_modes=(_NO_SADDR, bit(55).equals(0)),
        offset=Bits(12, 0),
        modifiers=flags(glc=14, slc=15, dlc=13),
    ),
    _MUBUF,
    _MUBUF._replace(
        name="mtbuf",
        patterns=prefix(0x3A, 6),
        opcode=Bits(18, 15),
        modifiers={"format": Bits(25, 19), **_MUBUF.modifiers},
    ),
)


def _image(name: str, size: int, *addresses: int) -> Encoding:
    return Encoding(
        name,
        size,
        prefix(0x3C, 6, bit(0).equals(len(addresses) > 1)),
        Bits(25, 18),
        common.DESCRIPTOR
        | {"ssamp": Field("src", Bits(62, 58), scale=4)}
        | common.image_data(40, 14, 8, 9, 10, 11, 17, 53)
        | common.image_addresses(addresses, 2, 3, 4, 16),
        modifiers={"dmask": Bits(11, 8), "dim": Bits(4, 2), "unorm": bit(7)}
        | _CACHE_POLICY
        | flags(r128=15, a16=16, tfe=53, lwe=54, d16=17),
    )


EXPORT = common.export("exp", (32, 40, 48, 56), flags(done=11, row_en=13))
VINTERP = Encoding(
    "vinterp",
    8,
    prefix(0xCD, 8),
    Bits(22, 16),
    {
        "vdst": vgpr("dst", 0, high=14),
        **{name: source(low, neg=61 + i, high=11 + i) for name, i, low in common.LONG_SOURCES},
    },
    modifiers={"clamp": bit(15), "op_sel": Bits(14, 11), "wait_exp": Bits(10, 8)},
)
LDSDIR = Encoding(
    "ldsdir",
    4,
    prefix(0xCE, 8),
    Bits(21, 20),
    {"vdst": vgpr("dst", 0)},
    immediates={"attr": Bits(15, 8)},
    modifiers={"wait_vdst": Bits(19, 16)},
)

_HARDWARE_REGISTERS = {
    1: "MODE", 2: "STATUS", 3: "TRAPSTS", 5: "GPR_ALLOC", 6: "LDS_ALLOC", 7: "IB_STS",
    15: "SH_MEM_BASES", 18: "PERF_SNAPSHOT_PC_LO", 19: "PERF_SNAPSHOT_PC_HI",
    20: "FLAT_SCR_LO", 21: "FLAT_SCR_HI", 23: "HW_ID1", 24: "HW_ID2",
    27: "PERF_SNAPSHOT_DATA", 29: "SHADER_CYCLES",
}  # fmt: skip
_RETURNING = ("GET_DOORBELL", "GET_DDID", "GET_TMA", "GET_REALTIME", "SAVE_WAVE", "GET_TBA")
MESSAGES = {1: "INTERRUPT", 2: "HS_TESSFACTOR", 3: "DEALLOC_VGPRS", 9: "GS_ALLOC_REQ"} | {
    number: f"RTN_{name}" for number, name in enumerate((*_RETURNING, "GET_TBA_TO_PC"), 128)
}
_WAITCNT = {Counter.LOAD: (Bits(15, 10),), Counter.EXPORT: (Bits(2, 0),), Counter.DS: (Bits(9, 4),)}

DIALECT = Dialect(
    encodings=(
        *common.SCALAR_ALU,
        *with_dpp(common.VOP1, common.VOPC, common.VOP2, common.VOP3, common.VOP3P),
        VOPD,
        *_MEMORY,
        _image("mimg", 8, 32),
        _image("mimg_nsa", 12, 32, 64, 72, 80, 88),
        EXPORT,
        VINTERP,
        LDSDIR,
    ),
    immediate_styles=immediates.IMMEDIATE_STYLES
    | {
        "waitcnt": partial(waitcnt_text, _WAITCNT),
        "hwreg": immediates.hardware_register_style(_HARDWARE_REGISTERS),
        "message": immediates.message_style(MESSAGES | {5: "STALL_WAVE_GEN", 6: "HALT_WAVES"}),
        "export": immediates.export_style({21: "dual_src_blend0", 22: "dual_src_blend1"}),
    },
    modifier_styles=immediates.MODIFIER_STYLES
    | {
        "dpp_ctrl": immediates.dpp_style(immediates.RDNA_DPP_CONTROLS),
        "format": immediates.buffer_format_style(BUFFER_FORMATS),
    },
    hardware_registers=_HARDWARE_REGISTERS,
    buffer_formats=BUFFER_FORMATS,
    counters=WaitCounters(MERGED_BEFORE_GFX12, _WAITCNT),
)

"""The instruction formats of RDNA 2."""

from __future__ import annotations

from functools import partial

from softwave.isa import canonical, immediates
from softwave.isa.buffer_formats import GFX10_FORMATS
from softwave.isa.dialect import Dialect
from softwave.isa.encoding import Bits, Encoding, Field, bit
from softwave.isa.registers import M0, NULL
from softwave.isa.tables import before_gfx11, common
from softwave.isa.tables.common import VOP1, VOP2, VOP3, VOPC, flags, prefix, vgpr
from softwave.isa.waits import MERGED_BEFORE_GFX12, WaitCounters, waitcnt_text

_NO_SADDR, _NO_ADDRESS = common.FLAT_SADDR.equals(125), common.FLAT_SADDR.equals(127)
_MUBUF = Encoding(
    "mubuf",
    8,
    prefix(0x38, 6),
    Bits(25, 18),
    common.buffer_fields((55, 16), 12, 13),
    modifiers=flags(idxen=13, offen=12)
    | {"offset": Bits(11, 0)}
    | flags(glc=14, slc=54, dlc=15, lds=16, tfe=55),
)


def _typed_buffer(name: str, top_opcode_bit: int) -> Encoding:
    modifiers = {key: bits for key, bits in _MUBUF.modifiers.items() if key != "lds"}
    return Encoding(
        name,
        8,
        prefix(0x3A, 6, bit(53).equals(top_opcode_bit)),
        Bits(18, 16),
        common.buffer_fields((55,), 12, 13),
        modifiers={"format": Bits(25, 19), **modifiers},
    )


def _image(name: str, top_opcode_bit: int, extra_dwords: int) -> Encoding:
    addresses = (32, *range(64, 64 + 32 * extra_dwords, 8))
    return Encoding(
        f"{name}_nsa{extra_dwords}" if extra_dwords else name,
        8 + 4 * extra_dwords,
        prefix(0x3C, 6, bit(0).equals(top_opcode_bit), Bits(2, 1).equals(extra_dwords)),
        Bits(24, 18),
        common.DESCRIPTOR
        | {"ssamp": Field("src", Bits(57, 53), scale=4)}
        | common.image_data(40, 13, 8, 9, 10, 11, 63, 16)
        | common.image_addresses(addresses, 3, 4, 5, 62),
        modifiers={"dmask": Bits(11, 8), "dim": Bits(5, 3)}
        | flags(unorm=12, glc=13, slc=25, dlc=7, r128=15, a16=62, tfe=16, lwe=17, d16=63),
    )


_EXPORT_FLAGS = flags(done=11, compr=10, vm=12)
_ENCODINGS = (
    *common.SCALAR_ALU,
    *(common.sdwa(plain) for plain in (VOP1, VOPC, VOP2)),
    *(common.dpp16(VOP1), common.dpp8(VOP1), VOP1),
    VOPC,
    *(common.dpp16(VOP2), common.dpp8(VOP2), VOP2),
    VOP3._replace(
        immediates={"attr": Bits(39, 32), "parameter": Bits(49, 41)},
        modifiers={"high": bit(40), **VOP3.modifiers},
    ),
    common.VOP3P,
    common.scalar_memory(
        "smem", prefix(0x3D, 6), {"offset": Bits(52, 32, signed=True)} | flags(glc=16, dlc=14)
    ),
    common.DS,
    *common.flat_family(
        opcode=Bits(24, 18),
        segment=Bits(15, 14),
        fields=common.flat_fields(16, 13),
        no_base=_NO_SADDR,
        scratch_modes=(_NO_SADDR, _NO_ADDRESS),
        offset=Bits(11, 0),
        modifiers=flags(glc=16, slc=17, dlc=12, lds=13),
    ),
    _MUBUF,
    _typed_buffer("mtbuf", 0),
    _typed_buffer("mtbuf_d16", 1),
    *(_image(name, top, n) for top, name in enumerate(("mimg", "mimg_high")) for n in range(4)),
    common.export("exp_compressed", (32, 32, 40, 40), _EXPORT_FLAGS, bit(10).equals(1)),
    common.export("exp", (32, 40, 48, 56), _EXPORT_FLAGS, bit(10).equals(0)),
    Encoding(
        "vintrp",
        4,
        prefix(0x32, 6),
        Bits(17, 16),
        {"vdst": vgpr("dst", 18), "src0": vgpr("src", 0)},
        {"attr": Bits(15, 8), "parameter": Bits(7, 0)},
    ),
)
_HARDWARE_REGISTERS = before_gfx11.HARDWARE_REGISTERS | {
    20: "FLAT_SCR_LO", 21: "FLAT_SCR_HI", 23: "HW_ID1", 24: "HW_ID2",
    25: "POPS_PACKER", 29: "SHADER_CYCLES",
}  # fmt: skip
_WAITCNT = before_gfx11.waitcnt_layout(Bits(13, 8))

DIALECT = Dialect(
    encodings=_ENCODINGS,
    immediate_styles=immediates.IMMEDIATE_STYLES
    | {
        "waitcnt": partial(waitcnt_text, _WAITCNT),
        "hwreg": immediates.hardware_register_style(_HARDWARE_REGISTERS),
        "message": before_gfx11.message_style({11: "GET_DDID"}),
        "export": immediates.export_style({9: "null"} | {32 + n: f"param{n}" for n in range(32)}),
        "long_attribute": lambda value: f"attr{value & 63}.{'xyzw'[value >> 6 & 3]}",
        "parameter": lambda n: ("p10", "p20", "p0")[n] if n < 3 else f"invalid_param_{n}",
    },
    modifier_styles=before_gfx11.SDWA_STYLES
    | {
        "dpp_ctrl": immediates.dpp_style(immediates.RDNA_DPP_CONTROLS),
        "format": immediates.buffer_format_style(GFX10_FORMATS),
    },
    hardware_registers=_HARDWARE_REGISTERS,
    buffer_formats=GFX10_FORMATS,
    counters=WaitCounters(MERGED_BEFORE_GFX12, _WAITCNT),
    to_canonical=(
        canonical.swap_compared_data,
        canonical.name_lds_transfer,
        canonical.renumber_format(GFX10_FORMATS),
    ),
    scalar_codes={124: M0.number, 125: NULL.number},
)

"""The instruction formats of RDNA 4. The ALUs' are RDNA 3's; those of memory are new."""

from __future__ import annotations

from functools import partial

from softwave.isa import canonical, immediates
from softwave.isa.encoding import Bits, Encoding, Field, bit
from softwave.isa.immediates import unless_zero
from softwave.isa.registers import NULL
from softwave.isa.tables import common, gfx11
from softwave.isa.tables.common import VOP1, VOP2, VOP3, VOP3P, VOPC, flags, prefix, sized, vgpr
from softwave.isa.waits import WaitCounters

_POLICY = {"policy": Bits(54, 50)}  # the scope, and above it the temporal hint
_RETURNS = 52
_SADDR = Bits(6, 0)
_DESCRIPTOR = {"srsrc": Field("base", Bits(47, 41))}
_OFFSET = Bits(95, 72, signed=True)

_SCALAR_OFFSET = {"offset": Bits(55, 32, signed=True)}
_SMEM = common.scalar_memory(
    "smem",
    prefix(0x3D, 6),
    _SCALAR_OFFSET | flags(scale_offset=56) | {"policy": Bits(24, 21)} | flags(nv=20),
)
_MEMORY = (
    _SMEM._replace(opcode=Bits(18, 13), immediates={**_SMEM.immediates, **_SCALAR_OFFSET}),
    common.DS,
    *common.flat_family(
        opcode=Bits(21, 14),
        segment=Bits(25, 24),
        fields={
            "vdst": sized(vgpr("dst", 32), _RETURNS),
            "addr": vgpr("addr", 64),
            "data": vgpr("src", 55),
            "saddr": Field("base", _SADDR),
        },
        no_base=_SADDR.equals(NULL.number),
        scratch_modes=(_SADDR.equals(NULL.number), bit(49).equals(0)),
        offset=_OFFSET,
        modifiers=flags(scale_offset=48) | _POLICY | flags(nv=7),
        size=12,
    ),
    Encoding(
        "vbuffer",
        12,
        prefix(0x31, 6),
        Bits(21, 14),
        _DESCRIPTOR
        | {
            "vdata": sized(vgpr("src", 32), 22)._replace(returned_if=_RETURNS),
            "vaddr": sized(vgpr("addr", 64), 62, 63, can_be_off=True),
            "soffset": Field("soffset", Bits(6, 0)),
        },
        modifiers={"format": Bits(61, 55)}
        | flags(idxen=63, offen=62)
        | {"offset": _OFFSET}
        | _POLICY
        | flags(nv=7, tfe=22),
    ),
)

_IMAGE_SHAPE = {"dmask": Bits(25, 22), "dim": Bits(2, 0)}
_GRAPHICS = (
    Encoding(
        "vimage",
        12,
        prefix(0x34, 6),
        Bits(21, 14),
        _DESCRIPTOR
        | common.image_data(32, _RETURNS, 22, 23, 24, 25, 5, 55)
        | common.image_addresses((64, 72, 80, 88, 56), 0, 1, 2, 6),
        modifiers=_IMAGE_SHAPE | _POLICY | flags(nv=7, r128=4, a16=6, tfe=55, d16=5),
    ),
    Encoding(
        "vsample",
        12,
        prefix(0x39, 6),
        Bits(21, 14),
        _DESCRIPTOR
        | {"ssamp": Field("src", Bits(61, 55))}
        | common.image_data(32, _RETURNS, 22, 23, 24, 25, 5, 3)
        | common.image_addresses((64, 72, 80, 88), 0, 1, 2, 6),
        modifiers=_IMAGE_SHAPE
        | flags(unorm=13)
        | _POLICY
        | flags(nv=7, r128=4, a16=6, tfe=3, lwe=40, d16=5),
    ),
    gfx11.EXPORT,
    gfx11.VINTERP._replace(opcode=Bits(20, 16)),
    gfx11.LDSDIR._replace(modifiers={"wait_va_vdst": Bits(19, 16), "wait_vm_vsrc": bit(23)}),
)

_SCOPES = ("", "scope:SCOPE_SE", "scope:SCOPE_DEV", "scope:SCOPE_SYS")
_DEVICE, _SYSTEM = 2, 3


def _policy(kind: str, value: int) -> str:
    hint, scope = divmod(value, 4)
    if kind == "ATOMIC":
        cascades = ("CASCADE_RT",) * 2 + ("CASCADE_NT",) * 2
        names = ("", "RETURN", "NT", "NT_RETURN", *(cascades if scope >= _DEVICE else ()))
        name = f"TH_ATOMIC_{names[hint] if hint < len(names) else hex(hint)}"
    else:
        third = "BYPASS" if scope == _SYSTEM else "LU" if kind == "LOAD" else "WB"
        names = ("", "NT", "HT", third, "NT_RT", "RT_NT", "NT_HT", "NT_WB")
        name = hex(hint) if (kind, hint) == ("LOAD", 7) else f"TH_{kind}_{names[hint]}"
    return f"{f'th:{name}' if hint else ''} {_SCOPES[scope]}".strip()


_OF_THE_WAVE = {
    1: "MODE", 2: "STATUS", 4: "STATE_PRIV", 5: "GPR_ALLOC", 6: "LDS_ALLOC",
    17: "EXCP_FLAG_PRIV", 18: "EXCP_FLAG_USER", 19: "TRAP_CTRL",
    20: "SCRATCH_BASE_LO", 21: "SCRATCH_BASE_HI", 23: "HW_ID1", 24: "HW_ID2",
    26: "SCHED_MODE", 31: "DVGPR_ALLOC_LO", 32: "DVGPR_ALLOC_HI",
}  # fmt: skip
_OTHER_REGISTERS = {7: "IB_STS", 29: "SHADER_CYCLES_LO", 30: "SHADER_CYCLES_HI"} | {
    number: f"PERF_SNAPSHOT_{part}"
    for number, part in ((10, "DATA"), (11, "PC_LO"), (12, "PC_HI"), (15, "DATA1"), (16, "DATA2"))
}

DIALECT = gfx11.DIALECT._replace(
    encodings=(
        *common.SCALAR_ALU,
        *gfx11.with_dpp(
            VOP1,
            VOPC,
            VOP2,
            VOP3._replace(
                modifiers={"source_byte": Bits(12, 11), "byte_sel": Bits(14, 13), **VOP3.modifiers}
            ),
            VOP3P._replace(modifiers={"index_key": Bits(12, 11), **VOP3P.modifiers}),
        ),
        gfx11.VOPD,
        *_MEMORY,
        *_GRAPHICS,
    ),
    immediate_styles={
        **gfx11.DIALECT.immediate_styles,
        "hwreg": immediates.hardware_register_style(
            _OTHER_REGISTERS | {number: f"WAVE_{name}" for number, name in _OF_THE_WAVE.items()}
        ),
        "message": immediates.message_style(gfx11.MESSAGES | {135: "RTN_GET_SE_AID_ID"}),
    },
    modifier_styles={
        **gfx11.DIALECT.modifier_styles,
        **{kind.lower(): partial(_policy, kind) for kind in ("LOAD", "STORE", "ATOMIC")},
        "source_byte": ("", "byte_sel:2", "byte_sel:1", "byte_sel:3").__getitem__,
        "byte_sel": unless_zero("byte_sel:{}"),
        "index_key": unless_zero("index_key:{}"),
        "wait_va_vdst": "wait_va_vdst:{}".format,
        "wait_vm_vsrc": "wait_vm_vsrc:{}".format,
    },
    # The bits of its STATUS are not those of the earlier one.
    hardware_registers=_OF_THE_WAVE | _OTHER_REGISTERS | {2: "WAVE_STATUS"},
    counters=WaitCounters(merged={}, waitcnt={}),
    to_canonical=(canonical.derive_cache_bits, canonical.select_fp8_byte),
)

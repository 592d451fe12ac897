"""Where the fields of each RDNA 3 and RDNA 3.5 instruction format lie."""

from __future__ import annotations

from softwave.isa.encoding import (
    FIRST_VGPR_CODE,
    LITERAL_CODE,
    Bits,
    Encoding,
    Field,
    Pattern,
    bit,
)
from softwave.isa.instruction import NULL, VCC_LO


def _prefix(value: int, width: int, *conditions: Pattern) -> tuple[Pattern]:
    pattern = Bits(31, 32 - width).equals(value)
    for condition in conditions:
        pattern &= condition
    return (pattern,)


def _vgpr(role: str, low: int, **modifiers: int) -> Field:
    return Field(role, Bits(low + 7, low), FIRST_VGPR_CODE, modifiers=modifiers)


def _source(low: int, **modifiers: int) -> Field:
    return Field("src", Bits(low + 8, low), modifiers=modifiers)


def _sized(field: Field, *conditions: Pattern | int, can_be_off: bool = False) -> Field:
    """A condition is a pattern, or the position of a bit that is set."""
    patterns = tuple(bit(c).equals(1) if isinstance(c, int) else c for c in conditions)
    return field._replace(sized_by=patterns, can_be_off=can_be_off)


_LITERAL = {"literal": Field("src", None, LITERAL_CODE)}
_VCC = {"vcc": Field("src", None, VCC_LO)}

_SDST = {"sdst": Field("dst", Bits(22, 16))}
_SSRC0 = {"ssrc0": Field("src", Bits(7, 0))}
_SSRCS = _SSRC0 | {"ssrc1": Field("src", Bits(15, 8))}
_SIMM16 = {"simm16": Bits(15, 0)}

_SCALAR = (
    Encoding("sop1", 4, _prefix(0x17D, 9), Bits(15, 8), _SDST | _SSRC0, {"simm16": Bits(7, 0)}),
    Encoding("sopc", 4, _prefix(0x17E, 9), Bits(22, 16), _SSRCS),
    Encoding("sopp", 4, _prefix(0x17F, 9), Bits(22, 16), immediates=_SIMM16),
    Encoding("sopk", 4, _prefix(0xB, 4), Bits(27, 23), _SDST | _LITERAL, _SIMM16),
    Encoding("sop2", 4, _prefix(2, 2), Bits(29, 23), _SDST | _SSRCS | _LITERAL),
    Encoding(
        "smem",
        8,
        _prefix(0x3D, 6),
        Bits(25, 18),
        {
            "sdata": Field("dst", Bits(12, 6)),
            "sbase": Field("base", Bits(5, 0), scale=2),
            "soffset": Field("soffset", Bits(63, 57)),
        },
        immediates={"probe": Bits(12, 6)},
        modifiers={"offset": Bits(52, 32, signed=True), "glc": bit(14), "dlc": bit(13)},
    ),
)


def _with_dpp(plain: Encoding) -> tuple[Encoding, ...]:
    """Three codes of src0 say that a further dword names the VGPR, and the lanes to read it in."""
    src0, at = plain.fields["src0"], 8 * plain.size
    assert src0.bits is not None
    escape = src0.bits
    fields8 = {**plain.fields, "src0": _vgpr("src", at, **src0.modifiers)}
    fields8.pop("literal", None)
    fields16 = dict(fields8)
    if not src0.modifiers:  # the short formats gain neg and abs
        for name, low in (("src0", at + 20), ("src1", at + 22)):
            if name in fields16:
                fields16[name] = fields16[name]._replace(modifiers={"neg": low, "abs": low + 1})
    controls16 = {
        "dpp_ctrl": Bits(at + 16, at + 8),
        "row_mask": Bits(at + 31, at + 28),
        "bank_mask": Bits(at + 27, at + 24),
        "bound_ctrl": bit(at + 19),
        "fi": bit(at + 18),
    }
    controls8 = {"dpp8": Bits(at + 31, at + 8), "fi": bit(escape.low + 1)}
    variants = (("dpp16", (250,), fields16, controls16), ("dpp8", (233, 234), fields8, controls8))
    return (
        *(
            plain._replace(
                name=f"{plain.name}_{name}",
                size=plain.size + 4,
                patterns=tuple(plain.patterns[0] & escape.equals(code) for code in codes),
                fields=fields,
                modifiers={**plain.modifiers, **controls},
            )
            for name, codes, fields, controls in variants
        ),
        plain,
    )


def _dual_half(name: str, opcode: Bits, low: int, dst: Field) -> Encoding:
    fields = {"vdst": dst, "src0": _source(low), "src1": _vgpr("src", low + 9)}
    return Encoding(name, 8, _prefix(0x32, 6), opcode, fields | _LITERAL | _VCC)


_SHORT_SOURCES = {"src0": _source(0), "src1": _vgpr("src", 9)}
_LONG_SOURCES = [(f"src{index}", index, 32 + 9 * index) for index in range(3)]

_VOP1 = Encoding(
    "vop1",
    4,
    _prefix(0x3F, 7),
    Bits(16, 9),
    {"vdst": _vgpr("dst", 17), "scalar_dst": Field("dst", Bits(24, 17)), "src0": _source(0)},
)
_VOPC = Encoding("vopc", 4, _prefix(0x3E, 7), Bits(24, 17), _SHORT_SOURCES | _VCC)
_VOP2 = Encoding(
    "vop2",
    4,
    _prefix(0, 1),
    Bits(30, 25),
    {"vdst": _vgpr("dst", 17)} | _SHORT_SOURCES | _VCC | _LITERAL,
)
_VOP3 = Encoding(
    "vop3",
    8,
    _prefix(0x35, 6),
    Bits(25, 16),
    {
        "vdst": _vgpr("dst", 0, high=14),
        "scalar_dst": Field("dst", Bits(7, 0)),
        "sdst": Field("sdst", Bits(14, 8)),
        **{name: _source(low, neg=61 + i, abs=8 + i, high=11 + i) for name, i, low in _LONG_SOURCES},
    },
    modifiers={"op_sel": Bits(14, 11), "clamp": bit(15), "omod": Bits(60, 59)},
)
_VOP3P = Encoding(
    "vop3p",
    8,
    _prefix(0xCC, 8),
    Bits(22, 16),
    {
        "vdst": _vgpr("dst", 0),
        # The mixed-precision instructions use the bits of neg_hi as abs.
        **{
            name: _source(
                low, neg=61 + i, abs=8 + i, high=11 + i, neg_high=8 + i, high_for_high=(59, 60, 14)[i]
            )
            for name, i, low in _LONG_SOURCES
        },
    },
    modifiers={"op_sel": Bits(13, 11), "clamp": bit(15)},
)
_VOPD = _dual_half("vopd_x", Bits(25, 22), 0, _vgpr("dst", 56))._replace(
    second_half=_dual_half(
        "vopd_y", Bits(21, 17), 32, Field("dst", Bits(55, 49), FIRST_VGPR_CODE, 2, odd_unless=56)
    )
)
_VECTOR = (
    *_with_dpp(_VOP1),
    *_with_dpp(_VOPC),
    *_with_dpp(_VOP2),
    *_with_dpp(_VOP3),
    *_with_dpp(_VOP3P),
    _VOPD,
)


def _flat(name: str, segment: int, address: Field, saddr: Field | None) -> Encoding:
    fields = {"vdst": _sized(_vgpr("dst", 56), 14), "addr": address, "data": _vgpr("src", 40)}
    return Encoding(
        name,
        8,
        _prefix(0x37, 6, Bits(17, 16).equals(segment)),
        Bits(24, 18),
        fields | ({"saddr": saddr} if saddr else {}),
        modifiers={
            "offset": Bits(12, 0, signed=saddr is not None),
            "glc": bit(14),
            "slc": bit(15),
            "dlc": bit(13),
        },
    )


_NO_SADDR = Bits(54, 48).equals(NULL)
_SADDR = _sized(Field("base", Bits(54, 48)), _NO_SADDR, can_be_off=True)
_CACHE_POLICY = {"glc": bit(14), "slc": bit(12), "dlc": bit(13)}
_DESCRIPTOR = {"srsrc": Field("base", Bits(52, 48), scale=4)}
_BUFFER_FIELDS = _DESCRIPTOR | {
    "vdata": _sized(_vgpr("src", 40), 53),
    "vaddr": _sized(_vgpr("addr", 32), 54, 55, can_be_off=True),
    "soffset": Field("soffset", Bits(63, 56)),
}
_BUFFER_MODIFIERS = (
    {"idxen": bit(55), "offen": bit(54), "offset": Bits(11, 0)} | _CACHE_POLICY | {"tfe": bit(53)}
)

_MEMORY = (
    Encoding(
        "ds",
        8,
        _prefix(0x36, 6),
        Bits(25, 18),
        {
            "vdst": _vgpr("dst", 56),
            "addr": _vgpr("addr", 32),
            "data0": _vgpr("src", 40),
            "data1": _vgpr("src", 48),
        },
        modifiers={
            "offset": Bits(15, 0),
            "offset0": Bits(7, 0),
            "offset1": Bits(15, 8),
            "gds": bit(17),
        },
    ),
    _flat("flat", 0, _vgpr("addr", 32), None),
    _flat("scratch", 1, _sized(_vgpr("addr", 32), 55, can_be_off=True), _SADDR),
    _flat("global", 2, _sized(_vgpr("addr", 32), _NO_SADDR), _SADDR),
    Encoding("mubuf", 8, _prefix(0x38, 6), Bits(25, 18), _BUFFER_FIELDS, {}, _BUFFER_MODIFIERS),
    Encoding(
        "mtbuf",
        8,
        _prefix(0x3A, 6),
        Bits(18, 15),
        _BUFFER_FIELDS,
        modifiers={"format": Bits(25, 19)} | _BUFFER_MODIFIERS,
    ),
)


def _image(name: str, size: int, addresses: dict[str, int]) -> Encoding:
    dim_and_a16, dmask_d16_and_tfe = (2, 3, 4, 16), (8, 9, 10, 11, 17, 53)
    return Encoding(
        name,
        size,
        _prefix(0x3C, 6, bit(0).equals(len(addresses) > 1)),
        Bits(25, 18),
        {
            "vdata": _sized(_vgpr("src", 40), *dmask_d16_and_tfe),
            **{key: _sized(_vgpr("src", low), *dim_and_a16) for key, low in addresses.items()},
            **_DESCRIPTOR,
            "ssamp": Field("src", Bits(62, 58), scale=4),
        },
        modifiers={"dmask": Bits(11, 8), "dim": Bits(4, 2), "unorm": bit(7)}
        | _CACHE_POLICY
        | {"r128": bit(15), "a16": bit(16), "tfe": bit(53), "lwe": bit(54), "d16": bit(17)},
    )


_GRAPHICS = (
    _image("mimg", 8, {"vaddr": 32}),
    _image("mimg_nsa", 12, {f"nsa{i}": low for i, low in enumerate((32, 64, 72, 80, 88))}),
    Encoding(
        "exp",
        8,
        _prefix(0x3E, 6),
        Bits(31, 31),  # there is one opcode
        {f"src{i}": _sized(_vgpr("src", 32 + 8 * i), i, can_be_off=True) for i in range(4)},
        immediates={"target": Bits(9, 4)},
        modifiers={"done": bit(11), "row_en": bit(13)},
    ),
    Encoding(
        "vinterp",
        8,
        _prefix(0xCD, 8),
        Bits(22, 16),
        {
            "vdst": _vgpr("dst", 0, high=14),
            **{name: _source(low, neg=61 + i, high=11 + i) for name, i, low in _LONG_SOURCES},
        },
        modifiers={"clamp": bit(15), "op_sel": Bits(14, 11), "wait_exp": Bits(10, 8)},
    ),
    Encoding(
        "ldsdir",
        4,
        _prefix(0xCE, 8),
        Bits(21, 20),
        {"vdst": _vgpr("dst", 0)},
        immediates={"attr": Bits(15, 8)},
        modifiers={"wait_vdst": Bits(19, 16)},
    ),
)

# A word has the first encoding whose pattern it matches.
ENCODINGS: tuple[Encoding, ...] = (*_SCALAR, *_VECTOR, *_MEMORY, *_GRAPHICS)

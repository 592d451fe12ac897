"""The formats that generations share, and the parts from which each builds its own."""

from __future__ import annotations

from collections.abc import Mapping

from softwave.isa.encoding import FIRST_VGPR_CODE, LITERAL_CODE, Bits, Encoding, Field, Pattern, bit
from softwave.isa.registers import VCC_LO


def prefix(value: int, width: int, *conditions: Pattern) -> tuple[Pattern]:
    pattern = Bits(31, 32 - width).equals(value)
    for condition in conditions:
        pattern &= condition
    return (pattern,)


def vgpr(role: str, low: int, **modifiers: int) -> Field:
    return Field(role, Bits(low + 7, low), FIRST_VGPR_CODE, modifiers=modifiers)


def source(low: int, **modifiers: int) -> Field:
    return Field("src", Bits(low + 8, low), modifiers=modifiers)


def sized(field: Field, *conditions: Pattern | int, can_be_off: bool = False) -> Field:
    """Makes a field's size depend on conditions: patterns, or positions of bits that are set."""
    patterns = tuple(bit(c).equals(1) if isinstance(c, int) else c for c in conditions)
    return field._replace(sized_by=patterns, can_be_off=can_be_off)


def flags(**positions: int) -> dict[str, Bits]:
    return {name: bit(position) for name, position in positions.items()}


LITERAL = {"literal": Field("src", None, LITERAL_CODE)}
VCC = {"vcc": Field("src", None, VCC_LO.number)}

_SDST = {"sdst": Field("dst", Bits(22, 16))}
_SSRC0 = {"ssrc0": Field("src", Bits(7, 0))}
_SSRCS = _SSRC0 | {"ssrc1": Field("src", Bits(15, 8))}
_SIMM16 = {"simm16": Bits(15, 0)}

SCALAR_ALU = (
    Encoding("sop1", 4, prefix(0x17D, 9), Bits(15, 8), _SDST | _SSRC0, {"simm16": Bits(7, 0)}),
    Encoding("sopc", 4, prefix(0x17E, 9), Bits(22, 16), _SSRCS, {"simm16": Bits(15, 8)}),
    Encoding("sopp", 4, prefix(0x17F, 9), Bits(22, 16), immediates=_SIMM16),
    Encoding("sopk", 4, prefix(0xB, 4), Bits(27, 23), _SDST | LITERAL, _SIMM16),
    Encoding("sop2", 4, prefix(2, 2), Bits(29, 23), _SDST | _SSRCS | LITERAL),
)


def scalar_memory(name: str, patterns: tuple[Pattern], modifiers: Mapping[str, Bits]) -> Encoding:
    fields = {
        "sdata": Field("src", Bits(12, 6), returned_if=16),
        "sbase": Field("base", Bits(5, 0), scale=2),
        "soffset": Field("soffset", Bits(63, 57)),
    }
    return Encoding(name, 8, patterns, Bits(25, 18), fields, {"probe": Bits(12, 6)}, modifiers)


_VDST = {"vdst": vgpr("dst", 17)}
_SHORT_SOURCES = {"src0": source(0), "src1": vgpr("src", 9)}
LONG_SOURCES = [(f"src{index}", index, 32 + 9 * index) for index in range(3)]

VOP1 = Encoding(
    "vop1",
    4,
    prefix(0x3F, 7),
    Bits(16, 9),
    _VDST | {"scalar_dst": Field("dst", Bits(24, 17)), "src0": source(0)},
)
VOPC = Encoding("vopc", 4, prefix(0x3E, 7), Bits(24, 17), _SHORT_SOURCES | VCC)
VOP2 = Encoding("vop2", 4, prefix(0, 1), Bits(30, 25), _VDST | _SHORT_SOURCES | VCC | LITERAL)
VOP3 = Encoding(
    "vop3",
    8,
    prefix(0x35, 6),
    Bits(25, 16),
    {
        "vdst": vgpr("dst", 0, high=14),
        "scalar_dst": Field("dst", Bits(7, 0)),
        "sdst": Field("sdst", Bits(14, 8)),
        **{name: source(low, neg=61 + i, abs=8 + i, high=11 + i) for name, i, low in LONG_SOURCES},
    },
    modifiers={"op_sel": Bits(14, 11), "clamp": bit(15), "omod": Bits(60, 59)},
)


def _packed_source(index: int, low: int) -> Field:
    """The mixed-precision instructions use the bits of neg_hi as abs."""
    signs = {"neg": 61 + index, "abs": 8 + index, "high": 11 + index, "neg_high": 8 + index}
    return source(low, **signs, high_for_high=(59, 60, 14)[index])


VOP3P = Encoding(
    "vop3p",
    8,
    prefix(0xCC, 8),
    Bits(22, 16),
    {"vdst": vgpr("dst", 0), **{name: _packed_source(i, low) for name, i, low in LONG_SOURCES}},
    modifiers={"op_sel": Bits(13, 11), "clamp": bit(15)},
)


def _extended(
    plain: Encoding,
    suffix: str,
    codes: tuple[int, ...],
    fields: Mapping[str, Field],
    controls: Mapping[str, Bits],
) -> Encoding:
    """Some codes of src0 say that a further dword names the operand, and how to read it."""
    escape = plain.fields["src0"].bits
    assert escape is not None
    return plain._replace(
        name=f"{plain.name}_{suffix}",
        size=plain.size + 4,
        patterns=tuple(plain.patterns[0] & escape.equals(code) for code in codes),
        fields={
            name: field
            for name, field in (dict(plain.fields) | dict(fields)).items()
            if name != "literal"
        },
        modifiers={**plain.modifiers, **controls},
    )


def dpp16(plain: Encoding) -> Encoding:
    at, modifiers = 8 * plain.size, plain.fields["src0"].modifiers
    fields = {**plain.fields, "src0": vgpr("src", at, **modifiers)}
    if not modifiers:  # the short formats gain neg and abs
        for name, low in (("src0", at + 20), ("src1", at + 22)):
            if name in fields:
                fields[name] = fields[name]._replace(modifiers={"neg": low, "abs": low + 1})
    controls = {
        "dpp_ctrl": Bits(at + 16, at + 8),
        "row_mask": Bits(at + 31, at + 28),
        "bank_mask": Bits(at + 27, at + 24),
        **flags(bound_ctrl=at + 19, fi=at + 18),
    }
    return _extended(plain, "dpp16", (250,), fields, controls)


def dpp8(plain: Encoding) -> Encoding:
    at, src0 = 8 * plain.size, plain.fields["src0"]
    assert src0.bits is not None
    controls = {"dpp8": Bits(at + 31, at + 8), "fi": bit(src0.bits.low + 1)}
    fields = {"src0": vgpr("src", at, **src0.modifiers)}
    return _extended(plain, "dpp8", (233, 234), fields, controls)


def _sdwa_source(low: int, at: int) -> Field:
    register = vgpr("src", low, signed=at + 3, neg=at + 4, abs=at + 5)
    return register._replace(instead=(bit(at + 7).equals(1), Field("src", register.bits)))


def sdwa(plain: Encoding) -> Encoding:
    fields = {"src0": _sdwa_source(32, 48)}
    controls = {"clamp": bit(45), "omod": Bits(47, 46)}
    controls |= {"dst_sel": Bits(42, 40, largest=6), "dst_unused": Bits(44, 43, largest=2)}
    if plain is VOPC:  # these bits name the mask's register instead
        fields["sdst"] = Field("dst", Bits(46, 40), instead=(bit(47).equals(0), VCC["vcc"]))
        controls = {}
    controls["src0_sel"] = Bits(50, 48, largest=6)
    if "src1" in plain.fields:
        fields["src1"] = _sdwa_source(9, 56)
        controls["src1_sel"] = Bits(58, 56, largest=6)
    return _extended(plain, "sdwa", (249,), fields, controls)


DS = Encoding(
    "ds",
    8,
    prefix(0x36, 6),
    Bits(25, 18),
    {
        "vdst": vgpr("dst", 56),
        "addr": vgpr("addr", 32),
        "data0": vgpr("src", 40),
        "data1": vgpr("src", 48),
    },
    modifiers={
        "offset": Bits(15, 0),
        "offset0": Bits(7, 0),
        "offset1": Bits(15, 8),
        "gds": bit(17),
    },
)

DESCRIPTOR = {"srsrc": Field("base", Bits(52, 48), scale=4)}


def buffer_fields(data_sized_by: tuple[int, ...], offen: int, idxen: int) -> dict[str, Field]:
    return DESCRIPTOR | {
        "vdata": sized(vgpr("src", 40), *data_sized_by)._replace(returned_if=14),
        "vaddr": sized(vgpr("addr", 32), offen, idxen, can_be_off=True),
        "soffset": Field("soffset", Bits(63, 56)),
    }


def flat_family(
    opcode: Bits,
    segment: Bits,
    fields: Mapping[str, Field],
    no_base: Pattern,
    scratch_modes: tuple[Pattern, ...],
    offset: Bits,
    modifiers: Mapping[str, Bits],
    size: int = 8,
) -> tuple[Encoding, ...]:
    """Returns flat, scratch and global. `scratch_modes` say which parts a scratch address has."""

    def member(name: str, number: int, conditions: tuple[Pattern, ...]) -> Encoding:
        own = {key: field for key, field in fields.items() if conditions or key != "saddr"}
        for key in ("addr", "saddr") if conditions else ():
            own[key] = sized(own[key], *conditions, can_be_off=True)
        patterns = prefix(0x37 if size == 8 else 0x3B, 6, segment.equals(number))
        own_offset = offset._replace(signed=offset.signed or bool(conditions))
        return Encoding(name, size, patterns, opcode, own, {}, {"offset": own_offset, **modifiers})

    return (
        member("flat", 0, ()),
        member("scratch", 1, scratch_modes),
        member("global", 2, (no_base,)),
    )


FLAT_SADDR = Bits(54, 48)


def flat_fields(*result_sized_by: int) -> dict[str, Field]:
    return {
        "vdst": sized(vgpr("dst", 56), *result_sized_by),
        "addr": vgpr("addr", 32),
        "data": vgpr("src", 40),
        "saddr": Field("base", FLAT_SADDR),
    }


def export(
    name: str, lows: tuple[int, ...], modifiers: dict[str, Bits], *when: Pattern
) -> Encoding:
    fields = {f"src{i}": sized(vgpr("src", low), i, can_be_off=True) for i, low in enumerate(lows)}
    only_opcode = Bits(31, 31)
    return Encoding(
        name, 8, prefix(0x3E, 6, *when), only_opcode, fields, {"target": Bits(9, 4)}, modifiers
    )


def image_addresses(lows: tuple[int, ...], *dim_and_a16: int) -> dict[str, Field]:
    """Returns an image's address fields: one tuple of registers, or a list of them (NSA)."""
    names = ["vaddr"] if len(lows) == 1 else [f"nsa{index}" for index in range(len(lows))]
    return {
        name: sized(vgpr("src", low), *dim_and_a16) for name, low in zip(names, lows, strict=True)
    }


def image_data(low: int, returned_if: int, *dmask_d16_and_tfe: int) -> dict[str, Field]:
    return {"vdata": sized(vgpr("src", low), *dmask_d16_and_tfe)._replace(returned_if=returned_if)}

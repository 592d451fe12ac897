"""How LLVM writes the numbers inside an instruction: counters, messages, lane patterns, formats."""

from __future__ import annotations

from collections.abc import Callable, Mapping

from softwave.isa.encoding import Bits

Style = Callable[[int], str]

_DEPENDENCY_COUNTERS = {
    "depctr_hold_cnt": Bits(7, 7),
    "depctr_sa_sdst": Bits(0, 0),
    "depctr_va_vdst": Bits(15, 12),
    "depctr_va_sdst": Bits(11, 9),
    "depctr_va_ssrc": Bits(8, 8),
    "depctr_va_vcc": Bits(1, 1),
    "depctr_vm_vsrc": Bits(4, 2),
}
_DELAYS = (
    "NO_DEP",
    *(f"VALU_DEP_{n}" for n in range(1, 5)),
    *(f"TRANS32_DEP_{n}" for n in range(1, 4)),
    "FMA_ACCUM_CYCLE_1",
    *(f"SALU_CYCLE_{n}" for n in range(1, 4)),
)
_SKIPS = ("SAME", "NEXT", *(f"SKIP_{n}" for n in range(1, 5)))
_MICROCODE_VERSIONS = {0: "GFX7", 4: "GFX10", 6: "GFX11", 9: "GFX12"}
_MICROCODE_BITS = {13: "W64", 14: "W32", 15: "MDP"}
RDNA_DPP_CONTROLS = {
    first + lane: f"{name}:{lane}"
    for first, name in ((0x150, "row_share"), (0x160, "row_xmask"))
    for lane in range(16)
}
_IMAGE_DIMENSIONS = ("1D", "2D", "3D", "CUBE", "1D_ARRAY", "2D_ARRAY", "2D_MSAA", "2D_MSAA_ARRAY")


def _dependency_counters(value: int) -> str:
    """A counter at its maximum waits for nothing, and is left out unless all are."""
    counters = _DEPENDENCY_COUNTERS
    if value & ~sum(bits.mask for bits in counters.values()):
        return hex(value)
    waiting = [name for name, bits in counters.items() if ~value & bits.mask]
    return " ".join(f"{name}({counters[name].read(value)})" for name in waiting or counters)


def _delay(value: int) -> str:
    parts = (
        ("instid0", value & 15, _DELAYS, "instid"),
        ("instskip", value >> 4 & 7, _SKIPS, "instskip"),
        ("instid1", value >> 7 & 15, _DELAYS, "instid"),
    )
    texts = (
        f"{name}({words[n] if n < len(words) else f'/* invalid {kind} value */'})"
        for name, n, words, kind in parts
        if n
    )
    return " | ".join(texts) or "0"


def _version(value: int) -> str:
    if value & 0x1F00:
        return hex(value)
    number = value & 0xFF
    name = _MICROCODE_VERSIONS.get(number)
    text = f"UC_VERSION_{name}" if name else str(number)
    for position, flag in _MICROCODE_BITS.items():
        if value >> position & 1:
            text = f"{f'({text})' if '|' in text else text}|UC_VERSION_{flag}_BIT"
    return text


def _lanes(value: int, count: int, bits: int) -> str:
    return ",".join(str(value >> bits * lane & (1 << bits) - 1) for lane in range(count))


def _swizzle(value: int) -> str:
    if value >= 0xE000:
        return f"swizzle(FFT,{value & 31})"
    if value >= 0xC000:
        return f"swizzle(ROTATE,{value >> 10 & 1},{value >> 5 & 31})"
    if value >> 8 == 0x80:
        return f"swizzle(QUAD_PERM,{_lanes(value, 4, 2)})"
    if value >= 0x8000:
        return str(value)
    keep, force, flip = value & 31, value >> 5 & 31, value >> 10 & 31
    if (keep, force) == (31, 0) and flip.bit_count() == 1:
        return f"swizzle(SWAP,{flip})"
    if (keep, force) == (31, 0) and flip and (flip + 1).bit_count() == 1:
        return f"swizzle(REVERSE,{flip + 1})"
    group = 32 - keep
    if group > 1 and group.bit_count() == 1 and force < group and not flip:
        return f"swizzle(BROADCAST,{group},{force})"
    from_zero, from_one = force ^ flip, (keep | force) ^ flip
    letters = ("0pi1"[(from_zero >> n & 1) * 2 + (from_one >> n & 1)] for n in range(4, -1, -1))
    return f'swizzle(BITMASK_PERM,"{"".join(letters)}")'


def hardware_register_style(names: Mapping[int, str]) -> Style:
    def write(value: int) -> str:
        number, offset, width = value & 63, value >> 6 & 31, (value >> 11) + 1
        name = f"HW_REG_{names[number]}" if number in names else number
        return f"hwreg({name}{'' if (offset, width) == (0, 32) else f', {offset}, {width}'})"

    return write


def message_style(names: Mapping[int, str]) -> Style:
    def write(value: int) -> str:
        if value & 0xFF in names:
            return f"sendmsg(MSG_{names[value & 0xFF]})"
        return f"sendmsg({value}, 0, 0)" if value <= 0xFF else str(value)

    return write


def export_style(names: Mapping[int, str]) -> Style:
    targets = {n: f"mrt{n}" for n in range(8)} | {12 + n: f"pos{n}" for n in range(5)}
    targets |= {8: "mrtz", 20: "prim", **names}
    return lambda value: targets.get(value, f"invalid_target_{value}")


def dpp_style(controls: Mapping[int, str]) -> Style:
    """Returns the style of dpp_ctrl. `controls` are those beyond what every generation has."""
    names = {0x140: "row_mirror", 0x141: "row_half_mirror", **controls}
    for first, name in ((0x100, "row_shl"), (0x110, "row_shr"), (0x120, "row_ror")):
        names |= {first + count: f"{name}:{count}" for count in range(1, 16)}

    def write(value: int) -> str:
        if value <= 0xFF:
            return f"quad_perm:[{_lanes(value, 4, 2)}]"
        return names.get(value, "/* Invalid dpp_ctrl value */")

    return write


def buffer_format_style(formats: tuple[str, ...]) -> Style:
    def write(value: int) -> str:
        if value == 1:  # the default
            return ""
        return f"format:[BUF_FMT_{formats[value]}]" if value < len(formats) else f"format:{value}"

    return write


def unless_zero(template: str) -> Style:
    return lambda value: template.format(value) if value else ""


# Ways to write an immediate operand, to which each dialect adds.
# An empty text leaves the operand out.
IMMEDIATE_STYLES: dict[str, Style] = {
    "decimal": str,
    "hex": hex,
    "small": lambda value: str(value) if value <= 64 else hex(value),
    "depctr": _dependency_counters,
    "delay": _delay,
    "version": _version,
    "attribute": lambda value: f"attr{value >> 2}.{'xyzw'[value & 3]}",
    "optional": unless_zero("{}"),
}

# Ways to write a modifier, by its style or else its name.
MODIFIER_STYLES: dict[str, Style] = {
    "offset": unless_zero("offset:{}"),
    "offset0": unless_zero("offset0:{}"),
    "offset1": unless_zero("offset1:{}"),
    "hex_offset": unless_zero("offset:{:#x}"),
    "swizzle": lambda value: f"offset:{_swizzle(value)}" if value else "",
    "omod": ("", "mul:2", "mul:4", "div:2").__getitem__,
    "row_mask": "row_mask:{:#x}".format,
    "bank_mask": "bank_mask:{:#x}".format,
    "bound_ctrl": unless_zero("bound_ctrl:1"),
    "fi": unless_zero("fi:1"),
    "dpp8": lambda value: f"dpp8:[{_lanes(value, 8, 3)}]",
    "dmask": unless_zero("dmask:{:#x}"),
    "dim": lambda value: f"dim:SQ_RSRC_IMG_{_IMAGE_DIMENSIONS[value]}",
    "full_offset": "offset:{:#x}".format,
    "wait_exp": "wait_exp:{}".format,
    "wait_vdst": "wait_vdst:{}".format,
}

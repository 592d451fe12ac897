"""How LLVM writes the numbers inside an instruction: counters, messages, lane patterns, formats."""

from __future__ import annotations

from collections.abc import Callable

from softwave.isa.encoding import Bits

_WAIT_COUNTERS = {"vmcnt": Bits(15, 10), "expcnt": Bits(2, 0), "lgkmcnt": Bits(9, 4)}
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
_HARDWARE_REGISTERS = {
    1: "MODE",
    2: "STATUS",
    3: "TRAPSTS",
    5: "GPR_ALLOC",
    6: "LDS_ALLOC",
    7: "IB_STS",
    15: "SH_MEM_BASES",
    18: "PERF_SNAPSHOT_PC_LO",
    19: "PERF_SNAPSHOT_PC_HI",
    20: "FLAT_SCR_LO",
    21: "FLAT_SCR_HI",
    23: "HW_ID1",
    24: "HW_ID2",
    27: "PERF_SNAPSHOT_DATA",
    29: "SHADER_CYCLES",
}
_MESSAGES = {
    1: "INTERRUPT",
    2: "HS_TESSFACTOR",
    3: "DEALLOC_VGPRS",
    5: "STALL_WAVE_GEN",
    6: "HALT_WAVES",
    9: "GS_ALLOC_REQ",
    128: "RTN_GET_DOORBELL",
    129: "RTN_GET_DDID",
    130: "RTN_GET_TMA",
    131: "RTN_GET_REALTIME",
    132: "RTN_SAVE_WAVE",
    133: "RTN_GET_TBA",
    134: "RTN_GET_TBA_TO_PC",
}
_MICROCODE_VERSIONS = {0: "GFX7", 4: "GFX10", 6: "GFX11", 9: "GFX12"}
_MICROCODE_BITS = {13: "W64", 14: "W32", 15: "MDP"}
_EXPORT_TARGETS = {
    **{n: f"mrt{n}" for n in range(8)},
    8: "mrtz",
    **{12 + n: f"pos{n}" for n in range(5)},
    20: "prim",
    21: "dual_src_blend0",
    22: "dual_src_blend1",
}
_IMAGE_DIMENSIONS = ("1D", "2D", "3D", "CUBE", "1D_ARRAY", "2D_ARRAY", "2D_MSAA", "2D_MSAA_ARRAY")
_ROW_OPERATIONS = {
    0x10: "row_shl",
    0x11: "row_shr",
    0x12: "row_ror",
    0x15: "row_share",
    0x16: "row_xmask",
}
_ROW_MIRRORS = {0x140: "row_mirror", 0x141: "row_half_mirror"}

_INTEGERS = ("UNORM", "SNORM", "USCALED", "SSCALED", "UINT", "SINT")
_ALL, _WIDE = (*_INTEGERS, "FLOAT"), ("UINT", "SINT", "FLOAT")
# A typed buffer access's `format` indexes this: bits of each component, then their number format.
BUFFER_FORMATS = (
    "INVALID",
    *(
        f"{layout}_{number}"
        for layout, numbers in (
            ("8", _INTEGERS),
            ("16", _ALL),
            ("8_8", _INTEGERS),
            ("32", _WIDE),
            ("16_16", _ALL),
            ("10_11_11", ("FLOAT",)),
            ("11_11_10", ("FLOAT",)),
            ("10_10_10_2", ("UNORM", "SNORM", "UINT", "SINT")),
            ("2_10_10_10", _INTEGERS),
            ("8_8_8_8", _INTEGERS),
            ("32_32", _WIDE),
            ("16_16_16_16", _ALL),
            ("32_32_32", _WIDE),
            ("32_32_32_32", _WIDE),
        )
        for number in numbers
    ),
)


def _counters(counters: dict[str, Bits], value: int) -> str:
    """A counter at its maximum waits for nothing, and is left out unless all are."""
    waiting = [name for name, bits in counters.items() if ~value & bits.mask]
    return " ".join(f"{name}({counters[name].read(value)})" for name in waiting or counters)


def _dependency_counters(value: int) -> str:
    unused = value & ~sum(bits.mask for bits in _DEPENDENCY_COUNTERS.values())
    return hex(value) if unused else _counters(_DEPENDENCY_COUNTERS, value)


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


def _hardware_register(value: int) -> str:
    number, offset, width = value & 63, value >> 6 & 31, (value >> 11) + 1
    name = f"HW_REG_{_HARDWARE_REGISTERS[number]}" if number in _HARDWARE_REGISTERS else number
    return f"hwreg({name})" if (offset, width) == (0, 32) else f"hwreg({name}, {offset}, {width})"


def _message(value: int) -> str:
    if value & 0xFF in _MESSAGES:
        return f"sendmsg(MSG_{_MESSAGES[value & 0xFF]})"
    return f"sendmsg({value}, 0, 0)" if value <= 0xFF else str(value)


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


def _dpp_control(value: int) -> str:
    if value <= 0xFF:
        return f"quad_perm:[{_lanes(value, 4, 2)}]"
    if value >> 4 in _ROW_OPERATIONS and (value & 15 or value >= 0x150):
        return f"{_ROW_OPERATIONS[value >> 4]}:{value & 15}"
    return _ROW_MIRRORS.get(value, "/* Invalid dpp_ctrl value */")


def _buffer_format(value: int) -> str:
    if value == 1:  # the default
        return ""
    known = value < len(BUFFER_FORMATS)
    return f"format:[BUF_FMT_{BUFFER_FORMATS[value]}]" if known else f"format:{value}"


def _unless_zero(template: str) -> Callable[[int], str]:
    return lambda value: template.format(value) if value else ""


# Ways to write an immediate operand. An empty text leaves the operand out.
IMMEDIATE_STYLES: dict[str, Callable[[int], str]] = {
    "decimal": str,
    "hex": hex,
    "small": lambda value: str(value) if value <= 64 else hex(value),
    "waitcnt": lambda value: _counters(_WAIT_COUNTERS, value),
    "depctr": _dependency_counters,
    "delay": _delay,
    "hwreg": _hardware_register,
    "message": _message,
    "version": _version,
    "attribute": lambda value: f"attr{value >> 2}.{'xyzw'[value & 3]}",
    "export": lambda value: _EXPORT_TARGETS.get(value, f"invalid_target_{value}"),
    "optional": _unless_zero("{}"),
}

# Ways to write a modifier, by its style or else its name. Any other is a flag: its name, if set.
_MODIFIER_STYLES: dict[str, Callable[[int], str]] = {
    "offset": _unless_zero("offset:{}"),
    "offset0": _unless_zero("offset0:{}"),
    "offset1": _unless_zero("offset1:{}"),
    "hex_offset": _unless_zero("offset:{:#x}"),
    "swizzle": lambda value: f"offset:{_swizzle(value)}" if value else "",
    "format": _buffer_format,
    "omod": ("", "mul:2", "mul:4", "div:2").__getitem__,
    "dpp_ctrl": _dpp_control,
    "row_mask": "row_mask:{:#x}".format,
    "bank_mask": "bank_mask:{:#x}".format,
    "bound_ctrl": _unless_zero("bound_ctrl:1"),
    "fi": _unless_zero("fi:1"),
    "dpp8": lambda value: f"dpp8:[{_lanes(value, 8, 3)}]",
    "dmask": _unless_zero("dmask:{:#x}"),
    "dim": lambda value: f"dim:SQ_RSRC_IMG_{_IMAGE_DIMENSIONS[value]}",
    "wait_exp": "wait_exp:{}".format,
    "wait_vdst": "wait_vdst:{}".format,
}
OFFSET_STYLES = ("hex_offset", "swizzle")


def modifier_text(style: str, value: int) -> str:
    if style in _MODIFIER_STYLES:
        return _MODIFIER_STYLES[style](value)
    return style if value else ""

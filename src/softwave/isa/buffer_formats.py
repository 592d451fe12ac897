"""The formats of typed buffer accesses: the bits of each component, then their number format."""

_INTEGERS = ("UNORM", "SNORM", "USCALED", "SSCALED", "UINT", "SINT")
_ALL, _WIDE = (*_INTEGERS, "FLOAT"), ("UINT", "SINT", "FLOAT")
_LAYOUTS: dict[str, tuple[str, ...]] = {
    "8": _INTEGERS,
    "16": _ALL,
    "8_8": _INTEGERS,
    "32": _WIDE,
    "16_16": _ALL,
    "10_11_11": _ALL,
    "11_11_10": _ALL,
    "10_10_10_2": _INTEGERS,
    "2_10_10_10": _INTEGERS,
    "8_8_8_8": _INTEGERS,
    "32_32": _WIDE,
    "16_16_16_16": _ALL,
    "32_32_32": _WIDE,
    "32_32_32_32": _WIDE,
}
_FEWER_SINCE_GFX11 = {
    "10_11_11": ("FLOAT",),
    "11_11_10": ("FLOAT",),
    "10_10_10_2": ("UNORM", "SNORM", "UINT", "SINT"),
}


def _listed(layouts: dict[str, tuple[str, ...]]) -> tuple[str, ...]:
    return ("INVALID", *(f"{bits}_{kind}" for bits, kinds in layouts.items() for kind in kinds))


BUFFER_FORMATS = _listed(_LAYOUTS | _FEWER_SINCE_GFX11)  # a decoded `format` indexes this
GFX10_FORMATS = _listed(_LAYOUTS)
# CDNA gives the two apart: the layout in four bits, and above them the number format.
GFX9_LAYOUTS = ("INVALID", *_LAYOUTS, "RESERVED_15")
GFX9_NUMBERS = (*_INTEGERS, "RESERVED_6", "FLOAT")
GFX9_FORMATS = tuple(f"{bits}_{kind}" for kind in GFX9_NUMBERS for bits in GFX9_LAYOUTS)
# A descriptor has them the other way round.
GFX9_DESCRIPTOR_FORMATS = tuple(
    f"{bits}_{kind}" if bits in _LAYOUTS else "INVALID"
    for bits in GFX9_LAYOUTS
    for kind in GFX9_NUMBERS
)

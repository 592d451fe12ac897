"""The instruction formats of CDNA 3, as they differ from CDNA 2's."""

from __future__ import annotations

from softwave.isa import canonical, immediates
from softwave.isa.encoding import Bits, bit
from softwave.isa.tables import gfx90a

_SNAPSHOTS = (f"SQ_PERF_SNAPSHOT_{part}" for part in ("DATA", "DATA1", "PC_LO", "PC_HI"))
_HARDWARE_REGISTERS = {
    **gfx90a.DIALECT.hardware_registers,
    **dict(enumerate(("XCC_ID", *_SNAPSHOTS), 20)),
}


def _signs(value: int) -> str:
    return f"neg:[{value & 1},{value >> 1 & 1},{value >> 2}]" if value else ""


DIALECT = gfx90a.DIALECT._replace(
    encodings=(
        *gfx90a.alu_encodings(bit(22).equals(1), Bits(22, 17).equals(0x1F)),
        *gfx90a.memory_encodings(("sc0", "nt", "sc1"), (gfx90a.NO_SADDR, bit(13).equals(0))),
    ),
    immediate_styles={
        **gfx90a.DIALECT.immediate_styles,
        "hwreg": immediates.hardware_register_style(_HARDWARE_REGISTERS),
    },
    modifier_styles={**gfx90a.DIALECT.modifier_styles, "signs": _signs},
    hardware_registers=_HARDWARE_REGISTERS,
    to_canonical=(
        *gfx90a.DIALECT.to_canonical,
        canonical.select_fp8_byte,
        canonical.negate_double_matrices,
    ),
)

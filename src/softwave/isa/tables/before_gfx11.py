"""What RDNA 2 and CDNA write alike, and later generations do not."""

from __future__ import annotations

from collections.abc import Mapping

from softwave.isa.encoding import Bits
from softwave.isa.immediates import MODIFIER_STYLES, Style
from softwave.isa.waits import Counter, WaitLayout

HARDWARE_REGISTERS = {
    1: "MODE", 2: "STATUS", 3: "TRAPSTS", 5: "GPR_ALLOC", 6: "LDS_ALLOC", 7: "IB_STS",
    15: "SH_MEM_BASES", 16: "TBA_LO", 17: "TBA_HI", 18: "TMA_LO", 19: "TMA_HI",
}  # fmt: skip
_MESSAGES = {
    1: "INTERRUPT", 4: "SAVEWAVE", 5: "STALL_WAVE_GEN", 6: "HALT_WAVES", 7: "ORDERED_PS_DONE",
    8: "EARLY_PRIM_DEALLOC", 9: "GS_ALLOC_REQ", 10: "GET_DOORBELL", 0x03: "GS_DONE, GS_OP_NOP",
    0x1F: "SYSMSG, SYSMSG_OP_ECC_ERR_INTERRUPT",
    0x2F: "SYSMSG, SYSMSG_OP_REG_RD",
    0x4F: "SYSMSG, SYSMSG_OP_TTRACE_PC",
} | {
    stream << 8 | operation << 4 | number: f"{message}, GS_OP_{name}, {stream}"
    for number, message in ((2, "GS"), (3, "GS_DONE"))
    for operation, name in enumerate(("CUT", "EMIT", "EMIT_CUT"), 1)
    for stream in range(4)
}  # fmt: skip
_PARTS = ("BYTE_0", "BYTE_1", "BYTE_2", "BYTE_3", "WORD_0", "WORD_1", "DWORD")


def message_style(more_names: Mapping[int, str]) -> Style:
    names = {**_MESSAGES, **more_names}

    def write(value: int) -> str:
        if name := names.get(value & 0x37F):
            return f"sendmsg(MSG_{name})"
        if value & ~0x37F:
            return str(value)
        return f"sendmsg({value & 15}, {value >> 4 & 7}, {value >> 8})"

    return write


def waitcnt_layout(lgkmcnt: Bits) -> WaitLayout:
    vmcnt = Bits(3, 0), Bits(15, 14)
    return {Counter.LOAD: vmcnt, Counter.EXPORT: (Bits(6, 4),), Counter.DS: (lgkmcnt,)}


def _choice(name: str, words: tuple[str, ...]) -> Style:
    return lambda value: f"{name}:{words[value]}"


SDWA_STYLES = MODIFIER_STYLES | {
    "dst_unused": _choice("dst_unused", ("UNUSED_PAD", "UNUSED_SEXT", "UNUSED_PRESERVE")),
    **{name: _choice(name, _PARTS) for name in ("dst_sel", "src0_sel", "src1_sel")},
}

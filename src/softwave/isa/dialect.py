"""All that the decoder and the disassembler know of one generation, but for its opcodes."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from softwave.isa.encoding import Encoding
    from softwave.isa.immediates import Style
    from softwave.isa.instruction import Instruction
    from softwave.isa.waits import WaitCounters


class Dialect(NamedTuple):
    encodings: tuple[Encoding, ...]  # a word has the first whose pattern it matches
    immediate_styles: Mapping[str, Style]
    modifier_styles: Mapping[str, Style]
    hardware_registers: Mapping[int, str]  # what s_getreg can name
    buffer_formats: tuple[str, ...]  # by the number that a buffer descriptor holds
    counters: WaitCounters
    to_canonical: tuple[Callable[[Instruction], Instruction], ...] = ()
    scalar_codes: Mapping[int, int] = {}  # codes that differ from registers.py's numbering
    reserved_codes: tuple[int, ...] = ()
    register_names: Mapping[int, str] = {}  # what takes the place of the last SGPRs
    aligns_vgprs: bool = False  # a tuple starts at an even register

    def modifier_text(self, style: str, value: int) -> str:
        """A modifier without a style is a flag: its name, if it is set."""
        if style in self.modifier_styles:
            return self.modifier_styles[style](value)
        return style if value else ""

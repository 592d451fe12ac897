"""The registers of a wave. A register is a file and a number, the same in every generation."""

from __future__ import annotations

from enum import IntEnum, auto
from functools import cache
from typing import NamedTuple


class File(IntEnum):
    SGPR = auto()  # with VCC, the TTMPs, M0 and EXEC, numbered as RDNA 3's operands number them
    STATUS = auto()  # SCC and MODE
    SCALAR_TEMPORARY = auto()  # no hardware has the temporaries: they are the lifter's own
    VGPR = auto()
    AGPR = auto()
    VECTOR_TEMPORARY = auto()


class Register(NamedTuple):
    file: File
    number: int

    @property
    def is_vector(self) -> bool:
        return self.file in _VECTOR_FILES

    def __str__(self) -> str:
        """The name that assembly has for it."""
        return _NAMES.get(self) or f"{_PREFIXES[self.file]}{self.number}"


@cache
def span(file: File, first: int, count: int) -> tuple[Register, ...]:
    """Returns `count` consecutive registers."""
    return tuple(Register(file, number) for number in range(first, first + count))


VCC_LO, VCC_HI = span(File.SGPR, 106, 2)
TTMPS = span(File.SGPR, 108, 16)
NULL = Register(File.SGPR, 124)  # reads as 0, and drops what is written
M0 = Register(File.SGPR, 125)
EXEC_LO, EXEC_HI = span(File.SGPR, 126, 2)
SCC, MODE = span(File.STATUS, 0, 2)

_VECTOR_FILES = frozenset({File.VGPR, File.AGPR, File.VECTOR_TEMPORARY})
_PREFIXES = {
    File.SGPR: "s",
    File.SCALAR_TEMPORARY: "stmp",
    File.VGPR: "v",
    File.AGPR: "a",
    File.VECTOR_TEMPORARY: "vtmp",
}
_NAMES = {
    **{register: f"ttmp{number}" for number, register in enumerate(TTMPS)},
    VCC_LO: "vcc_lo",
    VCC_HI: "vcc_hi",
    NULL: "null",
    M0: "m0",
    EXEC_LO: "exec_lo",
    EXEC_HI: "exec_hi",
    SCC: "scc",
    MODE: "mode",
}

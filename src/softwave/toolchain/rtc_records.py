"""What hiprtc asks of the compiler, and what it gets back."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

BITCODE_MAGIC = b"BC\xc0\xde"


class RuntimeRequest(NamedTuple):
    source: bytes
    name: str
    headers: Mapping[str, bytes]
    options: Sequence[str]
    name_expressions: Sequence[str]


class RuntimeProgram(NamedTuple):
    code: bytes
    """A code object, or LLVM bitcode if the options had -fgpu-rdc."""
    log: str
    lowered_names: Mapping[str, str]
    """The symbol that each name expression stands for."""

    @property
    def is_bitcode(self) -> bool:
        return self.code.startswith(BITCODE_MAGIC)

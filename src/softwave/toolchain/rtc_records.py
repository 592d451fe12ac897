"""What hiprtc asks of the compiler, and what it gets back."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

BITCODE_MAGIC = b"BC\xc0\xde"


@dataclass(frozen=True)
class RuntimeRequest:
    source: bytes
    name: str
    headers: Mapping[str, bytes]
    options: Sequence[str]
    name_expressions: Sequence[str]


@dataclass(frozen=True)
class RuntimeProgram:
    code: bytes
    """A code object, or LLVM bitcode if the options had -fgpu-rdc."""
    log: str
    lowered_names: Mapping[str, str]
    """The symbol that each name expression stands for."""

    @property
    def is_bitcode(self) -> bool:
        return self.code.startswith(BITCODE_MAGIC)

"""What hiprtc asks of the compiler, and what it gets back."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from softwave.release import HIP_VERSIONS

BITCODE_MAGIC = b"BC\xc0\xde"
CURRENT_RELEASE = max(HIP_VERSIONS)


class RuntimeRequest(NamedTuple):
    source: bytes
    name: str
    headers: Mapping[str, bytes]
    options: Sequence[str]
    name_expressions: Sequence[str]
    release: int
    """The major version of the hiprtc that the caller is linked to."""


class RuntimeProgram(NamedTuple):
    code: bytes
    """A code object, or LLVM bitcode if the options had -fgpu-rdc."""
    log: str
    lowered_names: Mapping[str, str]
    """The symbol that each name expression stands for."""

    @property
    def is_bitcode(self) -> bool:
        return self.code.startswith(BITCODE_MAGIC)

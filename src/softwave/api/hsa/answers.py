"""How the `get_info` and `iterate` calls hand back what they know."""

import functools
import struct
from collections.abc import Iterable, Mapping

from softwave.abi.parameters import Out
from softwave.api.hsa.status import require
from softwave.runtime import host_memory
from softwave.runtime.host_memory import HostBuffer

Answers = Mapping[int, int | bytes]
"""By attribute. An int takes 32 bits, and a bool takes 8."""


def answer(answers: Answers, attribute: int, address: int) -> None:
    require(attribute in answers, f"there is no attribute {attribute:#x}")
    value = answers[attribute]
    if isinstance(value, int):
        value = value.to_bytes(1 if isinstance(value, bool) else 4, "little")
    host_memory.write(address, value)


def wide(value: int) -> bytes:
    return struct.pack("Q", value)


def padded(text: str, size: int = 64) -> bytes:
    return text.encode()[: size - 1].ljust(size, b"\0")


@functools.cache
def _lasting_list(values: tuple[int, ...]) -> HostBuffer:
    return HostBuffer(b"".join(map(wide, (*values, 0))))


def listing(result: Out, values: Iterable[int]) -> None:
    """Hands a list to hsa.c, which calls the program back: Python cannot be re-entered."""
    result.set(_lasting_list(tuple(values)).address)

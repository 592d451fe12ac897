"""What our compiler driver knows and machine code hides, kept in a section beside the code.

A note names an access by its rank among the memory instructions of its function. Each object file
has one zlib stream of JSON in the section, and the linker puts those end to end.
"""

from __future__ import annotations

import json
import re
import zlib
from collections.abc import Iterator, Mapping
from functools import lru_cache
from typing import TYPE_CHECKING, NamedTuple

from softwave.codeobject.elf import ElfFile
from softwave.codeobject.reading import reader_of

if TYPE_CHECKING:
    from softwave.codeobject.image import Image

_SECTION = ".softwave.1"
_LARGEST_NOTES = 256 << 20
_MEMORY_INSTRUCTION = re.compile(r"(?i)ds_|(global|flat|scratch|t?buffer)_(load|store|atomic)")

# The bounds of an LDS array or of a kernel's local variables, and a source line for an
# instruction that has none.
Part = tuple[int, int, tuple[str, int] | None]


class AccessNote(NamedTuple):
    """What the source says of one memory instruction. The default is a plain access."""

    synchronises: bool = False  # atomic or volatile
    releases: bool | None = None  # True at device scope, False within the workgroup
    is_assembly: bool = False
    parts: tuple[Part, ...] = ()  # one for each address of the instruction, the lower first
    is_volatile: bool = False  # and not atomic


class FunctionNote(NamedTuple):
    # Of its memory instructions. None if all of them are plain, so that ranks do not matter.
    count: int | None  # type: ignore[assignment]
    accesses: dict[int, AccessNote]  # only those of which there is something to say
    fences: dict[int, bool]  # by the access that follows; True at device scope
    # Ranked likewise: wherever the compiler must load again, as after a fence that only acquires.
    clobbers: tuple[int, ...] = ()


def is_memory_instruction(name: str) -> bool:
    """Whether an instruction has a rank. Takes its mnemonic, or its opcode's name in LLVM."""
    return bool(_MEMORY_INSTRUCTION.match(name))


def with_notes(data: bytes, notes: Mapping[str, FunctionNote]) -> bytes:
    """Returns an object file with the section added."""
    content = zlib.compress(json.dumps(notes, separators=(",", ":")).encode())
    return ElfFile(reader_of(data)).with_section(_SECTION, content)


def has_notes(code_object: Image) -> bool:
    return code_object.elf.named(_SECTION) is not None


@lru_cache(maxsize=8)
def read_notes(code_object: Image) -> dict[str, FunctionNote]:
    """Returns the notes by mangled name: none if another compiler built it, or they are damaged."""
    elf = code_object.elf
    if (section := elf.named(_SECTION)) is None:
        return {}
    try:
        return {
            name: FunctionNote(
                count,
                {int(rank): AccessNote(*access) for rank, access in accesses.items()},
                {int(rank): scope for rank, scope in fences.items()},
                *map(tuple, clobbers),
            )
            for text in _expanded(elf.contents(section))
            for name, (count, accesses, fences, *clobbers) in json.loads(text).items()
        }
    except (zlib.error, ValueError, TypeError, AttributeError):
        return {}


def _expanded(streams: bytes) -> Iterator[bytes]:
    room = _LARGEST_NOTES
    while streams and room:
        stream = zlib.decompressobj()
        yield (text := stream.decompress(streams, room))
        streams, room = stream.unused_data, room - len(text)

"""What our compiler driver knows and machine code hides, kept in a section beside the code.

A note names an access by its rank among the memory instructions of its function. Each object file
has one zlib stream of JSON in the section, and the linker puts those end to end. Records are
stored as lists, so a new field goes at the end of its record, with a default that means "unknown".
"""

from __future__ import annotations

import json
import re
import zlib
from collections.abc import Callable, Iterator, Mapping
from enum import IntEnum
from functools import lru_cache
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

from softwave.codeobject.elf import ElfFile
from softwave.codeobject.reading import reader_of

if TYPE_CHECKING:
    from softwave.codeobject.image import Image

ALLOCATOR = "__ockl_dm_alloc"  # behind `malloc` and `new` in a kernel

_T = TypeVar("_T")
_SECTION = ".softwave.1"
_LARGEST_NOTES = 256 << 20
_MEMORY_INSTRUCTION = re.compile(r"(?i)ds_|(global|flat|scratch|t?buffer)_(load|store|atomic)")
_FAMILY = re.compile(
    r"(?i)(?P<scalar_loads>s_load_)|(?P<calls>si_call$|s_swappc_)"
    r"|(?P<comparisons>[sv]_cmp_(?:eq|ne|lg)_[ui](?:16|32))|(?P<indexed_moves>[sv]_movrel[sd]_b)"
)

Line = tuple[str, int]
# The bounds of an array in LDS or in a kernel's frame, and a line for an instruction that has none.
Part = tuple[int, int, Line | None]
# What a pointer derives from: "%name" is a local variable, "@symbol" a `__shared__`, `__constant__`
# or `__device__` one, and a number is a parameter of the function.
Origin = str | int


class Scope(IntEnum):
    """How far an atomic or a fence reaches."""

    THREAD = 0
    WAVE = 1
    GROUP = 2
    DEVICE = 3
    SYSTEM = 4


class AccessNote(NamedTuple):
    """What the source says of one memory instruction. The default is a plain access."""

    synchronises: bool = False  # atomic or volatile
    releases: bool | None = None  # True at device scope, False within the workgroup
    is_assembly: bool = False
    parts: tuple[Part, ...] = ()  # one for each address of the instruction, the lower first
    is_volatile: bool = False  # and not atomic
    scope: int | None = None  # of an atomic
    origins: tuple[Origin, ...] = ()  # all that it may address, where `parts` cannot say
    # Its line and those of its callers. The line table gives a whole clause the first one's.
    lines: tuple[Line, ...] = ()


class Variable(NamedTuple):
    """A variable in LDS or in a function's frame."""

    start: int
    size: int | None  # None for dynamic LDS, which the launch sizes
    shape: tuple[int, ...] = ()  # of an array
    is_per_thread: bool = False  # a local one that was moved to LDS, where each thread has a copy


class IndexNote(NamedTuple):
    """Says that an instruction's operand indexes a local array which is kept in registers."""

    length: int
    offset: int = 0  # the element is (operand + offset) / scale
    scale: int = 1


class ArrayNotes(NamedTuple):
    """A function's variables, and the instructions beside its accesses that bear on their bounds.

    Those are ranked within their family, as `family_of` names it.
    """

    variables: dict[str, Variable]  # by origin
    frame_register: int | None  # the SGPR at which the frame starts. A kernel's starts at 0
    counts: dict[str, int]  # for each family of which something is said
    scalar_loads: dict[int, AccessNote]
    comparisons: dict[int, IndexNote]
    indexed_moves: dict[int, IndexNote]
    callees: tuple[str, ...]  # of each call. Empty for one through a pointer
    tail_callees: tuple[str, ...]
    arguments: dict[int, dict[int, tuple[Origin, ...]]]  # by call and parameter, where known


class FunctionNote(NamedTuple):
    # Of its memory instructions. None if all of them are plain, so that ranks do not matter.
    count: int | None  # type: ignore[assignment]
    accesses: dict[int, AccessNote]  # only those of which there is something to say
    fences: dict[int, bool]  # by the access that follows; True at device scope
    # Ranked likewise: wherever the compiler must load again, as after a fence that only acquires.
    clobbers: tuple[int, ...] = ()
    fence_scopes: dict[int, Scope] | None = None  # the widest of `fences`, but for assembly
    wave_barriers: tuple[int, ...] | None = None  # wherever the compiler may move no access across
    waits: tuple[int, ...] = ()  # those that the source asks for
    arrays: ArrayNotes | None = None
    takes_any_size: bool = False  # of `ALLOCATOR`: it is not specialised for its callers


def is_memory_instruction(name: str) -> bool:
    """Whether an instruction has a rank. Takes its mnemonic, or its opcode's name in LLVM."""
    return bool(_MEMORY_INSTRUCTION.match(name))


def family_of(name: str) -> str | None:
    """Returns the family in which `ArrayNotes` ranks a mnemonic, or an opcode of LLVM's."""
    found = _FAMILY.match(name)
    return found and found.lastgroup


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
            name: _function_note(FunctionNote(*fields))
            for text in _expanded(elf.contents(section))
            for name, fields in json.loads(text).items()
        }
    except (zlib.error, ValueError, TypeError, AttributeError):
        return {}


def _ranked(entries: Any, make: Callable[[Any], _T]) -> dict[int, _T]:
    """JSON's keys are strings."""
    return {int(rank): make(entry) for rank, entry in entries.items()}


def _function_note(raw: FunctionNote) -> FunctionNote:
    """Gives the lists that JSON has made their types."""
    return FunctionNote(
        raw.count,
        _ranked(raw.accesses, lambda each: AccessNote(*each)),
        _ranked(raw.fences, bool),
        tuple(raw.clobbers),
        raw.fence_scopes and _ranked(raw.fence_scopes, Scope),
        None if raw.wave_barriers is None else tuple(raw.wave_barriers),
        tuple(raw.waits),
        raw.arrays and _array_notes(ArrayNotes(*raw.arrays)),
        raw.takes_any_size,
    )


def _array_notes(raw: ArrayNotes) -> ArrayNotes:
    return raw._replace(
        variables={origin: Variable(*each) for origin, each in raw.variables.items()},
        scalar_loads=_ranked(raw.scalar_loads, lambda each: AccessNote(*each)),
        comparisons=_ranked(raw.comparisons, IndexNote._make),
        indexed_moves=_ranked(raw.indexed_moves, IndexNote._make),
        arguments=_ranked(raw.arguments, lambda each: _ranked(each, tuple)),
    )


def _expanded(streams: bytes) -> Iterator[bytes]:
    room = _LARGEST_NOTES
    while streams and room:
        stream = zlib.decompressobj()
        yield (text := stream.decompress(streams, room))
        streams, room = stream.unused_data, room - len(text)

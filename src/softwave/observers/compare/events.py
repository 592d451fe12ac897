"""The lines of a process's journal: its description, copies and dispatches. And a replay's."""

from typing import NamedTuple

from msgspec import Struct

Snapshot = tuple[str, ...]
"""The digests of the pieces of some memory."""
Route = tuple[int | str, ...]
"""The way to a buffer: an argument's index or a variable's name, then the offsets of pointers."""


class Started(Struct):
    command: tuple[str, ...]
    rank: tuple[str | None, ...]  # as each kind of launcher gives it


class Copied(Struct, tag=True):
    """A copy from a buffer to the host."""

    time: int
    buffer: int
    address: int
    size: int
    after: Snapshot


class PassedArgument(NamedTuple):
    name: str
    type_name: str
    kind: str
    hex_value: str


class FoundPointer(NamedTuple):
    route: Route
    buffer: int
    address: int


class ReachedBuffer(NamedTuple):
    number: int
    address: int
    size: int
    is_shared: bool
    before: Snapshot
    after: Snapshot


class Dispatched(Struct, tag=True):
    time: int
    kernel: str
    code: str  # the start of its code object's digest
    gpu: str
    wave_size: int
    grid: tuple[int, int, int]
    block: tuple[int, int, int]
    image: int  # the address of its code object
    dynamic_lds: int
    stack_bytes: int
    is_cooperative: bool
    arguments: list[PassedArgument]
    pointers: list[FoundPointer]
    high_halves: list[int]  # of the process's addresses
    buffers: list[ReachedBuffer]
    fault: str | None = None
    seconds: float = 0  # that it took, with its snapshots


class Question(Struct):
    """Asks which lines of a dispatch wrote an element."""

    folder: bytes  # of the run
    dispatch: Dispatched
    address: int
    size: int


class Write(NamedTuple):
    """A line that changed the element, and the last value that it left there."""

    file: bytes
    line: int
    text: str  # if it was compiled from a string
    value: bytes

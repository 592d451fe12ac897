"""The MessagePack note that describes a code object's kernels and printf formats."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple, TypeVar

import msgpack

from softwave.codeobject.reading import damaged

T = TypeVar("T")


class Argument(NamedTuple):
    name: str  # empty where the compiler kept none
    kind: str  # the metadata's value_kind: by_value, global_buffer, hidden_block_count_x...
    offset: int
    size: int
    type_name: str = ""  # kept by OpenCL compilers, not by HIP's
    address_space: str = ""  # of what a pointer points to: global, constant, local, generic...


class Metadata:
    """Unpacks one kernel's record at a time: a library has thousands, and a program uses few."""

    def __init__(self, notes: list[bytes]) -> None:
        """Takes several notes, as a linker that generates code in partitions writes one each."""
        self.printf_formats: dict[int, tuple[tuple[int, ...], str]] = {}
        with _parsing():
            self._notes = [(note, self._scan(note)) for note in notes]

    def _scan(self, note: bytes) -> list[int]:
        """Returns where each kernel's record starts, then where the last one ends."""
        bounds = [0]
        unpacker = _unpacker(note)
        for _ in range(unpacker.read_map_header()):
            key = unpacker.unpack()
            if key == "amdhsa.kernels":
                count = unpacker.read_array_header()
                bounds = [unpacker.tell()]
                for _ in range(count):
                    unpacker.skip()
                    bounds.append(unpacker.tell())
            elif key == "amdhsa.printf":
                self.printf_formats.update(map(_printf_format, unpacker.unpack()))
            else:
                unpacker.skip()
        return bounds

    def records(self, key: str, value: str) -> Iterator[dict[str, Any]]:
        """Yields the kernels' records in which `key` has `value`."""
        needle = msgpack.packb(key) + msgpack.packb(value)
        for note, bounds in self._notes:
            end = bounds[0]
            while (found := note.find(needle, end, bounds[-1])) >= 0:
                index = bisect_right(bounds, found)
                start, end = bounds[index - 1 : index + 1]
                with _parsing():
                    record = _unpacker(note[start:end]).unpack()
                    matches = record.get(key) == value
                if matches:
                    yield record

    def kernels_of_kind(self, kind: str) -> tuple[str, ...]:
        records = self.records(".kind", kind)
        return tuple(field_of(record, ".symbol", str).removesuffix(".kd") for record in records)


def arguments_in(record: object) -> tuple[Argument, ...]:
    return tuple(map(_argument, field_of(record, ".args", list, [])))


def _argument(record: object) -> Argument:
    return Argument(
        name=field_of(record, ".name", str, ""),
        kind=field_of(record, ".value_kind", str),
        offset=field_of(record, ".offset", int),
        size=field_of(record, ".size", int),
        type_name=field_of(record, ".type_name", str, ""),
        address_space=field_of(record, ".address_space", str, ""),
    )


def field_of(record: object, key: str, kind: type[T], default: T | None = None) -> T:
    """Returns a field of a record, having checked its type. Without a default it must exist."""
    value = record.get(key, default) if isinstance(record, dict) else None
    if not isinstance(value, kind) or (isinstance(value, int) and value < 0):
        raise damaged(f"the metadata's {key} is missing or wrong")
    return value


def _printf_format(text: str) -> tuple[int, tuple[tuple[int, ...], str]]:
    """Splits `ID:COUNT:SIZE:...:FORMAT`, or HIP's `0:0:HASH,FORMAT`, whose ID is the hash."""
    number, count, rest = text.split(":", 2)
    if number == "0":
        digest, format_string = rest.split(",", 1)
        return int(digest, 16), ((), format_string)
    *sizes, format_string = rest.split(":", int(count))
    return int(number), (tuple(map(int, sizes)), format_string)


@contextmanager
def _parsing() -> Iterator[None]:
    try:
        yield
    except (msgpack.UnpackException, ValueError, TypeError, AttributeError, OverflowError) as error:
        raise damaged("the metadata cannot be read") from error


def _unpacker(data: bytes) -> Any:
    """Returns a streaming unpacker, as `unpackb` needs more stack than some threads have."""
    unpacker = msgpack.Unpacker(max_buffer_size=len(data) + 1, unicode_errors="replace")
    unpacker.feed(data)
    return unpacker

"""Turns what a kernel's `printf` sends into text, and writes it where C's `printf` would.

A message is the format, then the arguments: eight bytes for each number, and the text itself for
each string. Every text ends in a zero and is padded to eight bytes.
"""

from __future__ import annotations

import ctypes
import re
import struct
from functools import lru_cache
from typing import TYPE_CHECKING

from softwave.progress import say_once
from softwave.runtime import host_memory
from softwave.runtime.host_memory import MEMORY
from softwave.runtime.memory import MemoryKind

if TYPE_CHECKING:
    from softwave.codeobject.code_object import CodeObject
    from softwave.runtime.device import Device
    from softwave.runtime.stream import Stream

BUFFER_BYTES = 4 << 20  # what ROCm lets one launch print with -mprintf-kind=buffered

_CONVERSION = re.compile(
    rb"(%[-+ #0']*(?:\*|\d*)(?:\.(?:\*|\d*))?)(hh|h|ll|l|j|z|t|L|)([diouxXcfFeEgGaAspn%])"
)
_libc = ctypes.CDLL(None)


def emit(device: Device, text: bytes, to_stderr: bool) -> None:
    if to_stderr and b"Device-side assertion" in text:
        device.failed_assertion = device.failed_assertion or text
    if device.output is not None:
        device.output(text, to_stderr)
        return
    # Through the program's own FILE, which keeps its lines and the kernel's in order.
    file = ctypes.c_void_p.in_dll(_libc, "stderr" if to_stderr else "stdout")
    _libc.fwrite(text, ctypes.c_size_t(1), ctypes.c_size_t(len(text)), file)
    _libc.fflush(file)


@lru_cache(maxsize=256)
def _parse(template: bytes) -> tuple[list[tuple[bytes, bytes, bytes, bytes]], bytes]:
    """Returns each conversion's preceding text, flags, length and letter, and the last text."""
    pieces = _CONVERSION.split(template)
    return list(zip(*(pieces[n::4] for n in range(4)), strict=False)), pieces[-1]


def format_message(message: bytes, template: bytes | None = None) -> bytes:
    """Formats a message, as far as the first conversion that has no argument."""
    position = 0
    if template is None:
        template, position = _text_at(message, 0)
    conversions, ending = _parse(template)
    output = []
    for before, flags, length, letter in conversions:
        output.append(before)
        if letter == b"%":
            output.append(letter)
            continue
        stars = flags.count(b"*")
        if position + 8 * stars >= len(message):
            return b"".join(output)
        arguments: list[object] = list(struct.unpack_from("<" + "i4x" * stars, message, position))
        position += 8 * stars
        if letter == b"s":
            text, position = _text_at(message, position)
            output.append(_c_format(flags + letter, *arguments, text))
            continue
        word = message[position : position + 8].ljust(8, b"\0")
        position += 8
        if letter in b"fFeEgGaA":
            real = ctypes.c_double.from_buffer_copy(word)
            output.append(_c_format(flags + letter, *arguments, real))
        elif letter != b"n":
            integer = ctypes.c_uint64.from_buffer_copy(word)
            output.append(_c_format(flags + length + letter, *arguments, integer))
    return b"".join(output) + ending


def _text_at(message: bytes, start: int) -> tuple[bytes, int]:
    text = message[start:].partition(b"\0")[0]
    return text, start + (len(text) // 8 + 1) * 8


def _c_format(conversion: bytes, *arguments: object, room: int = 64) -> bytes:
    buffer = ctypes.create_string_buffer(room)
    length: int = _libc.snprintf(buffer, ctypes.c_size_t(room), conversion, *arguments)
    if length >= room:
        return _c_format(conversion, *arguments, room=length + 1)
    return buffer.raw[: max(length, 0)]


class PrintfBuffer:
    """The buffer of `-mprintf-kind=buffered`: dwords for the bytes used and free, then records.

    A record starts with a dword that holds its size, whether a hash stands in for its format,
    and whether it is for stderr.
    """

    def __init__(self, stream: Stream, code_object: CodeObject) -> None:
        self._device = stream.device
        self._code_object = code_object
        self.address = stream.buffer("printf", BUFFER_BYTES, MemoryKind.PINNED)
        stream.queue_write(self.address, struct.pack("<II", 0, BUFFER_BYTES - 8))

    def flush(self) -> None:
        (used,) = struct.unpack_from("<I", MEMORY, self.address)
        records = host_memory.read(self.address + 8, min(used, BUFFER_BYTES - 8))
        position = largest = 0
        while position + 4 <= len(records):
            (control,) = struct.unpack_from("<I", records, position)
            message = records[position + 4 : position + (control >> 2)]
            if not message:
                break  # the kernel was stopped between reserving a record and filling it
            position += control >> 2
            largest = max(largest, control >> 2)
            if control & 2:
                digest = int.from_bytes(message[:8], "little")
                _, template = self._code_object.printf_formats.get(digest, ((), ""))
                text = format_message(message[8:], template.encode(errors="surrogateescape"))
            else:
                text = format_message(message)
            emit(self._device, text, bool(control & 1))
        if len(records) + largest > BUFFER_BYTES - 8:
            say_once(
                "a launch has filled the 4 MiB of buffered printf, past which a card prints "
                "nothing either: print less, or build without -mprintf-kind=buffered"
            )

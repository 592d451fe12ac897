"""Messages that a well-behaved kernel would not send. tests/api compares the rest with libc."""

import struct

import pytest

from softwave.runtime.printf import format_message


def message(*parts):
    def words(part):
        if isinstance(part, bytes):
            return part + bytes(8 - len(part) % 8)
        return struct.pack("<d" if isinstance(part, float) else "<q", part)

    return b"".join(map(words, parts))


@pytest.mark.parametrize(
    ("parts", "expected"),
    [
        ((b"%d and %d, unheard", 1), b"1 and "),
        ((b"%d", 1, 2, 3), b"1"),
        ((b"%n%d", 0x1000, 5), b"5"),
        ((b"%y 50%",), b"%y 50%"),
        ((b"12345678%s", b"abcdefgh"), b"12345678abcdefgh"),
        ((b"%Lf", 0.5), b"0.500000"),
        ((b"%200d", 7), b" " * 199 + b"7"),
        ((b"\xff%c", 0), b"\xff\0"),
    ],
)
def test_format(parts, expected):
    assert format_message(message(*parts)) == expected

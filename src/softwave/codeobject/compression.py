"""Compressed offload bundles (CCOB), versions 1 to 3, with zlib or zstd."""

from __future__ import annotations

import struct
from typing import NamedTuple

from softwave.codeobject.reading import (
    Reader,
    check_size,
    damaged,
    read_exactly,
    read_struct,
    reader_of,
)
from softwave.errors import CodeObjectError

COMPRESSED_MAGIC = b"CCOB"
_ZLIB, _ZSTD = 0, 1
# After the magic, version and method: the total size (not in version 1), the plain size, a hash.
_SIZES = {1: "<8xI8x", 2: "<8xII8x", 3: "<8xQQ8x"}
_WHAT = "the compressed bundle"
_MAX_RATIO = 1100  # deflate cannot do better than 1032 to 1, and code does far worse
_ANY_RATIO_BYTES = 256 << 20  # for arrays of zeros


class _Header(NamedTuple):
    size: int
    method: int
    total_size: int | None
    plain_size: int


def compressed_size(read: Reader) -> int:
    """Returns how many bytes a compressed bundle occupies, and reads nothing beyond them."""
    header = _read_header(read)
    if header.total_size is not None:
        return header.total_size
    return _zstd_end(read, header.size) if header.method == _ZSTD else _zlib_end(read, header)


def decompress(data: bytes) -> bytes:
    read = reader_of(data)
    header = _read_header(read)
    body = read_exactly(read, header.size, compressed_size(read) - header.size, _WHAT)
    if header.plain_size > _ANY_RATIO_BYTES + _MAX_RATIO * len(body):
        raise CodeObjectError(
            f"{_WHAT} claims to expand from {len(body)} bytes to {header.plain_size}, and the "
            f"limit is {_ANY_RATIO_BYTES >> 20} MiB more than {_MAX_RATIO} times its size; "
            "rebuild with --no-offload-compress"
        )
    expand = _expand_zstd if header.method == _ZSTD else _expand_zlib
    plain = expand(body, header.plain_size + 1)
    if len(plain) != header.plain_size:
        raise damaged(f"{_WHAT} does not expand to the {header.plain_size} bytes that it claims")
    return plain


def _read_header(read: Reader) -> _Header:
    version, method = read_struct(read, 4, "<HH", _WHAT)
    if version not in _SIZES or method not in (_ZLIB, _ZSTD):
        raise CodeObjectError(
            f"compressed bundle version {version}, method {method} is not supported; "
            "rebuild with --no-offload-compress"
        )
    size = struct.calcsize(_SIZES[version])
    *total, plain_size = read_struct(read, 0, _SIZES[version], _WHAT)
    if total and check_size(total[0], _WHAT) < size:
        raise damaged(f"{_WHAT} is smaller than its header")
    return _Header(size, method, total[0] if total else None, check_size(plain_size, _WHAT))


def _expand_zlib(body: bytes, limit: int) -> bytes:
    import zlib

    try:
        return zlib.decompressobj().decompress(body, limit)
    except zlib.error as error:
        raise damaged(f"{_WHAT} cannot be expanded ({error})") from error


def _expand_zstd(body: bytes, limit: int) -> bytes:
    import zstandard

    try:
        if zstandard.frame_content_size(body) > limit:
            raise damaged(f"{_WHAT} expands to more than it claims")
        return zstandard.ZstdDecompressor().decompress(body, max_output_size=limit)
    except zstandard.ZstdError as error:
        raise damaged(f"{_WHAT} cannot be expanded ({error})") from error


def _zstd_end(read: Reader, offset: int) -> int:
    """Finds the end of a zstd frame by walking its block headers."""
    (flags,) = read_struct(read, offset + 4, "B", _WHAT)
    single_segment = flags >> 5 & 1
    dictionary_id_bytes = (0, 1, 2, 4)[flags & 3]
    content_size_bytes = (single_segment, 2, 4, 8)[flags >> 6]
    offset += int(6 - single_segment + dictionary_id_bytes + content_size_bytes)
    while True:
        block = int.from_bytes(read_exactly(read, offset, 3, _WHAT), "little")
        last, repeats_one_byte, size = block & 1, block >> 1 & 3 == 1, block >> 3
        offset += 3 + (1 if repeats_one_byte else size)
        if last:
            return offset + (4 if flags & 4 else 0)  # the checksum
        if not size:
            raise damaged(f"{_WHAT} has an empty block")


def _zlib_end(read: Reader, header: _Header) -> int:
    """Finds the end of a zlib stream by expanding it, in steps too small to read beyond it."""
    import zlib

    stream = zlib.decompressobj()
    offset, left = header.size, header.plain_size
    while not stream.eof:
        step = max(1, left // _MAX_RATIO)
        try:
            left -= len(stream.decompress(read_exactly(read, offset, step, _WHAT), left + 1))
        except zlib.error as error:
            raise damaged(f"{_WHAT} cannot be expanded ({error})") from error
        if left < 0:
            raise damaged(f"{_WHAT} expands to more than it claims")
        offset += step
    return offset

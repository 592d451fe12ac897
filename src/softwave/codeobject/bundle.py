"""Clang's offload bundles, which hold one code object for each target.

A "container" here is what a program hands to the runtime: a bundle, a compressed bundle or a bare
code object.
"""

from __future__ import annotations

import struct
from collections.abc import Iterator
from typing import TYPE_CHECKING

from softwave.codeobject.code_object import CodeObject
from softwave.codeobject.compression import COMPRESSED_MAGIC, compressed_size, decompress
from softwave.codeobject.elf import ELF_MAGIC, EM_AMDGPU, ElfFile
from softwave.codeobject.reading import (
    Reader,
    check_size,
    damaged,
    naming,
    read_exactly,
    read_struct,
    reader_of,
)
from softwave.codeobject.target_id import NoCodeForGpu, best_target
from softwave.errors import CodeObjectError

if TYPE_CHECKING:
    from softwave.targets import Gpu

BUNDLE_MAGIC = b"__CLANG_OFFLOAD_BUNDLE__"
MAX_ENTRIES = 1024
_MAX_ID_BYTES = 1024
_ENTRY = struct.Struct("<QQQ")  # offset, size, length of the ID that follows
_CONTAINER_START = BUNDLE_MAGIC + b"|CCOB[\1-\3]\0[\0\1]\0|\x7fELF\2\1\1\x40"


def container_size(read: Reader) -> int:
    """Returns how many bytes a container occupies, and reads nothing beyond them."""
    magic = read(0, 4)
    if magic == ELF_MAGIC:
        return ElfFile(read).size
    if magic == COMPRESSED_MAGIC:
        return compressed_size(read)
    return _read_directory(read)[1]


def read_container(data: bytes) -> dict[str, memoryview]:
    """Returns the code objects in a container, by target ID."""
    if data.startswith(ELF_MAGIC):
        return {CodeObject(data).target_id: memoryview(data)}
    if data.startswith(COMPRESSED_MAGIC):
        data = decompress(data)
    entries, size = _read_directory(reader_of(data))
    if size > len(data):
        raise damaged(f"the bundle is cut short at {len(data)} of {size} bytes")
    return {target_id: memoryview(data)[span] for target_id, span in entries.items()}


def load_code_object(data: bytes, gpu: Gpu, file: str | None = None) -> CodeObject:
    """Returns the code object in a container that suits the GPU, or raises `NoCodeForGpu`."""
    with naming(file):
        entries = read_container(data)
        target_id = best_target(entries, gpu)
        if target_id is None:
            raise NoCodeForGpu(gpu, entries)
        code_object = CodeObject(bytes(entries[target_id]), file)
        if best_target([held := code_object.target_id], gpu) is None:
            raise damaged(f"the bundle's entry for {target_id} holds code for {held}")
        return code_object


def find_containers(data: bytes) -> Iterator[bytes]:
    """Yields every container in a file: an executable, object, library, archive or container."""
    import re

    # A magic number proves that a container starts only where containers belong.
    certain = range(1)
    if data.startswith(ELF_MAGIC):
        elf = ElfFile(reader_of(data))
        if elf.header.machine == EM_AMDGPU:
            yield data
            return
        if section := elf.named(".hip_fatbin"):
            certain = range(section.offset, section.offset + section.size)
    pattern, offset = re.compile(_CONTAINER_START), 0
    while match := pattern.search(data, offset):
        read = reader_of(data, match.start())
        try:
            container = read_exactly(read, 0, container_size(read), "the bundle")
        except CodeObjectError:
            if match.start() in certain:
                raise
            offset = match.end()
        else:
            yield container
            offset = match.start() + len(container)


def find_code_objects(data: bytes, gpu: Gpu, file: str | None = None) -> Iterator[CodeObject]:
    """Yields all of a file's code for the GPU. Raises `NoCodeForGpu` if there is none."""
    other_targets: set[str] = set()
    found = False
    with naming(file):
        for container in find_containers(data):
            try:
                yield load_code_object(container, gpu, file)
                found = True
            except NoCodeForGpu as error:
                other_targets.update(error.targets)
        if not found:
            raise NoCodeForGpu(gpu, other_targets)


def _read_directory(read: Reader) -> tuple[dict[str, slice], int]:
    """Returns where each target's code lies in a plain bundle, and the bundle's size."""
    if read(0, 4) != BUNDLE_MAGIC[:4] or read(0, len(BUNDLE_MAGIC)) != BUNDLE_MAGIC:
        raise CodeObjectError(
            "not GPU code: expected an offload bundle or a code object, as `hipcc --genco` makes"
        )
    (count,) = read_struct(read, len(BUNDLE_MAGIC), "<Q", "the bundle")
    if not 0 < count <= MAX_ENTRIES:
        raise damaged(f"the bundle claims {count} entries, where 1 to {MAX_ENTRIES} are allowed")
    entries = {}
    position = end = len(BUNDLE_MAGIC) + 8
    for _ in range(count):
        offset, size, id_bytes = read_struct(read, position, _ENTRY.format, "the bundle")
        if not 0 < id_bytes <= _MAX_ID_BYTES:
            raise damaged(f"an entry of the bundle has a name of {id_bytes} bytes")
        name = read_exactly(read, position + _ENTRY.size, id_bytes, "the bundle")
        position += _ENTRY.size + id_bytes
        end = max(end, position, check_size(offset + size, "the bundle") if size else 0)
        if size and not name.startswith(b"host-"):
            entries[target_of_entry(name.decode(errors="replace"))] = slice(offset, offset + size)
    return entries, end


def target_of_entry(entry_id: str) -> str:
    """Returns the target ID in an entry's name, whose triple may have three parts or four."""
    start = entry_id.find("-gfx")
    return entry_id[start + 1 :] if start >= 0 else entry_id.rpartition("-")[2]

"""Puts device code into host objects.

A host object names its device code by symbols instead of holding it, so that the two sides can
compile at the same time. A second, assembled object defines those symbols.
"""

import mmap
import struct
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

from softwave.errors import CompileError
from softwave.toolchain.bundles import CODE_OBJECT_ALIGNMENT, fat_binary
from softwave.toolchain.clang.code_generation import BackEnd
from softwave.toolchain.clang.passes import Passes
from softwave.toolchain.tools import HOST_TRIPLE, zig

# With -fgpu-rdc an object carries a record for each target, which the final link looks for.
_RECORD_MAGIC = b"\0softwave relocatable device code 1\0"
_RECORD_HEADER = struct.Struct("<16s64sQ")  # the unit's suffix, the target, the bitcode's size


def fat_binary_object(
    passes: Passes, suffixes: Sequence[str], content: bytes, *, shared_handle: bool = False
) -> Path:
    """Defines the fat binary of each unit. With a shared handle, they all register it once."""

    def labels(prefix: str) -> str:
        names = [f"{prefix}_{suffix}" for suffix in suffixes]
        return "".join(f".globl {name}\n.hidden {name}\n{name}:\n" for name in names)

    text = f'.section .hip_fatbin,"a"\n.balign {CODE_OBJECT_ALIGNMENT}\n{labels("__hip_fatbin")}'
    text += _include(passes, content)
    if shared_handle:
        text += f".bss\n.balign 8\n{labels('__hip_gpubin_handle')}.zero 8\n"
    return _assemble(passes, text)


def relocatable_object(passes: Passes, suffix: str, bitcode: Mapping[str, bytes]) -> Path:
    records = b"".join(
        _RECORD_MAGIC + _RECORD_HEADER.pack(suffix.encode(), target.encode(), len(code)) + code
        for target, code in bitcode.items()
    )
    # "e" keeps the section out of executables and shared libraries.
    return _assemble(passes, f'.section .softwave.rdc,"e"\n{_include(passes, records)}')


def link_relocatable_code(passes: Passes, inputs: Sequence[Path]) -> Path | None:
    """Links the device code in objects and archives built with -fgpu-rdc, if there is any."""
    units: dict[str, dict[str, bytes]] = {}
    holders: dict[str, None] = {}
    for path in inputs:
        for data in mapped_files([path]):
            for suffix, target, bitcode in relocatable_records(data):
                units.setdefault(target, {})[suffix] = bitcode
                holders[str(path)] = None
    if not units:
        return None
    try:
        code_objects = {
            target: link_bitcode(passes, list(modules.values()), target)
            for target, modules in units.items()
        }
    except CompileError as error:  # the linker knows only our copies of the bitcode
        note = f"note: while linking the device code of {', '.join(holders)}"
        raise CompileError(f"{str(error).rstrip()}\n{note}") from error
    suffixes = sorted({suffix for modules in units.values() for suffix in modules})
    return fat_binary_object(passes, suffixes, fat_binary(code_objects), shared_handle=True)


def link_bitcode(passes: Passes, modules: Sequence[bytes], target: str) -> bytes:
    back_end = BackEnd(passes, target, ["-O3", *passes.options.device_link_flags])
    files = [passes.new_file(".bc", module) for module in modules]
    return back_end.link(files, ["-plugin-opt=-amdgpu-internalize-symbols", "--lto-O3"])


def merge_objects(passes: Passes, objects: Sequence[Path]) -> bytes:
    return passes.produce(".o", [zig(), "ld.lld", "-r", *objects]).read_bytes()


def relocatable_records(data: bytes | mmap.mmap) -> Iterator[tuple[str, str, bytes]]:
    """Yields the unit's suffix, target and bitcode of each record in an object or archive."""
    position = 0
    while (position := data.find(_RECORD_MAGIC, position)) >= 0:
        header = position + len(_RECORD_MAGIC)
        position = header + _RECORD_HEADER.size
        if position > len(data):
            return
        suffix, target, size = _RECORD_HEADER.unpack_from(data, header)
        yield _text(suffix), _text(target), data[position : position + size]


def mapped_files(paths: Iterable[Path]) -> Iterator[mmap.mmap]:
    """Maps each file in turn, as archives can be large and little of them is device code."""
    for path in paths:
        if path.stat().st_size:
            with path.open("rb") as file, mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as data:
                yield data


def _text(field: bytes) -> str:
    return field.rstrip(b"\0").decode(errors="replace")


def _include(passes: Passes, content: bytes) -> str:
    return f'.incbin "{passes.new_file(".bin", content).name}"\n'


def _assemble(passes: Passes, text: str) -> Path:
    text += '.section .note.GNU-stack,"",@progbits\n'
    clang = [zig(), "clang", f"--target={HOST_TRIPLE}", "-c", f"-I{passes.scratch}"]
    return passes.produce(".o", [*clang, "-x", "assembler", "-"], text.encode())

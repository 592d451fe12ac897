"""An AMDGPU code object, versions 4 to 6. Each part is read when it is first asked for."""

from __future__ import annotations

import struct
from collections.abc import Callable, Iterator, Mapping
from functools import cached_property, wraps
from typing import TYPE_CHECKING, Concatenate, NamedTuple, ParamSpec, TypeVar

from softwave.codeobject.sections import (
    ElfFile,
    check_size,
    damaged,
    naming,
    read_exactly,
    read_struct,
    reader_of,
    string_at,
)
from softwave.codeobject.target_id import target_id_from_flags
from softwave.errors import CodeObjectError

if TYPE_CHECKING:
    from softwave.codeobject.kernel import Kernel
    from softwave.codeobject.lines import LineTable
    from softwave.codeobject.metadata import Metadata

EM_AMDGPU = 224
_OS_ABI_HSA = 64
_ET_DYN = 3
_PT_LOAD, _PT_GNU_RELRO = 1, 0x6474E552
_PF_EXECUTE, _PF_WRITE = 1, 2
_SHT_SYMTAB, _SHT_RELA, _SHT_NOTE, _SHT_DYNSYM = 2, 4, 7, 11
_STB_WEAK = 2
_SHN_ABS = 0xFFF1
_NT_AMDGPU_METADATA = 32
_SYMBOL = struct.Struct("<IBxHQQ")
_SYMBOL_KINDS = {0: "label", 1: "object", 2: "function"}
_RELOCATION = struct.Struct("<QIIq")
_R_NONE, _R_ABS64, _R_RELATIVE64 = 0, 3, 13
# For each type that a loader must apply: the bytes it writes, and the first bit of the value.
_RELOCATION_PARTS = {1: (4, 0), 2: (4, 32), _R_ABS64: (8, 0), 6: (4, 0), _R_RELATIVE64: (8, 0)}


class Symbol(NamedTuple):
    address: int
    size: int
    kind: str  # function, object or label


class _RawSymbol(NamedTuple):
    name: str
    info: int
    section: int
    address: int
    size: int


class _Patch(NamedTuple):
    address: int
    type: int
    value: int  # an offset in the image, unless `symbol` is undefined or absolute
    symbol: _RawSymbol | None  # None if the value lies in the image


P = ParamSpec("P")
R = TypeVar("R")


def _naming_file(
    method: Callable[Concatenate[CodeObject, P], R],
) -> Callable[Concatenate[CodeObject, P], R]:
    """For the methods that may come upon damage long after the file was opened."""

    @wraps(method)
    def named(self: CodeObject, /, *arguments: P.args, **keywords: P.kwargs) -> R:
        with naming(self.file):
            return method(self, *arguments, **keywords)

    return named


class CodeObject:
    """Addresses are offsets in the loaded image. Any method may raise `CodeObjectError`."""

    def __init__(self, data: bytes, file: str | None = None) -> None:
        self.data, self.file = data, file
        self._read_headers()

    @_naming_file
    def _read_headers(self) -> None:
        data = self.data
        self._elf = ElfFile(reader_of(data))
        header = self._elf.header
        if header.machine != EM_AMDGPU or header.os_abi != _OS_ABI_HSA:
            raise CodeObjectError(
                "not a GPU code object: this ELF file is not for amdgcn-amd-amdhsa"
            )
        if header.type != _ET_DYN:
            raise CodeObjectError("this GPU object is not linked; link it with `ld.lld -shared`")
        self.version = header.abi_version + 2
        if not 4 <= self.version <= 6:
            raise CodeObjectError(
                f"code object version {self.version} is not supported; "
                "rebuild with -mcode-object-version=4, 5 or 6"
            )
        if self._elf.size > len(data):
            raise damaged(f"the code object is cut short at {len(data)} of {self._elf.size} bytes")
        self.target_id = target_id_from_flags(header.flags)
        self.target = self.target_id.partition(":")[0]
        self._loads = [segment for segment in self._elf.segments if segment.type == _PT_LOAD]
        if not self._loads or any(load.file_size > load.size for load in self._loads):
            raise damaged("the code object's segments cannot be loaded")
        image_end = max(load.address + load.size for load in self._loads)
        self.image_size = check_size(image_end, "the code object's image")

    @cached_property
    def digest(self) -> str:
        import hashlib

        return hashlib.sha256(self.data).hexdigest()

    @cached_property
    def kernels(self) -> Mapping[str, Kernel]:
        """By mangled name."""
        return _Kernels(self)

    @cached_property
    def symbols(self) -> dict[str, Symbol]:
        """Those that are defined. A global symbol hides a local one of the same name."""
        return {
            symbol.name: Symbol(symbol.address, symbol.size, _SYMBOL_KINDS[symbol.info & 15])
            for symbol in self._raw_symbols
            if symbol.name and 0 < symbol.section < _SHN_ABS and symbol.info & 15 in _SYMBOL_KINDS
        }

    @cached_property
    def functions(self) -> list[tuple[int, int, str]]:
        """The address, size and name of every function, kernels included, in order."""
        return sorted(
            (symbol.address, symbol.size, symbol.name)
            for symbol in self._raw_symbols
            if symbol.section and _SYMBOL_KINDS.get(symbol.info & 15) == "function"
        )

    @cached_property
    def writable_variables(self) -> dict[str, Symbol]:
        return {
            name: symbol
            for name, symbol in sorted(self.symbols.items())
            if symbol.kind == "object"
            and not name.startswith("__hip_cuid")  # clang's mark on each unit
            and not self.is_read_only(symbol.address, symbol.size)
        }

    @cached_property
    def code_ranges(self) -> list[tuple[int, int]]:
        """The address and size of each executable segment."""
        return [(load.address, load.file_size) for load in self._loads if load.flags & _PF_EXECUTE]

    @cached_property
    def relocations(self) -> dict[int, int]:
        """For each 64-bit pointer into the image that loading fills in: where it points."""
        return {
            patch.address: patch.value
            for patch in self._patches
            if patch.symbol is None and patch.type in (_R_ABS64, _R_RELATIVE64)
        }

    @property
    def printf_formats(self) -> dict[int, tuple[tuple[int, ...], str]]:
        """For buffered printf, by ID (in HIP, a hash): argument sizes, if given, and the format."""
        return self._metadata.printf_formats

    @property
    @_naming_file
    def init_kernels(self) -> tuple[str, ...]:
        """The kernels that run global constructors, to be launched after loading."""
        return self._metadata.kernels_of_kind("init")

    @property
    @_naming_file
    def fini_kernels(self) -> tuple[str, ...]:
        return self._metadata.kernels_of_kind("fini")

    @_naming_file
    def image(self, base: int) -> bytes:
        """The bytes to load at `base`."""
        image = self._assemble(0, self.image_size)
        for patch in self._patches:
            size, shift = _RELOCATION_PARTS[patch.type]
            origin = _symbol_value(patch.symbol) if patch.symbol else base
            value = (origin + patch.value) >> shift & ((1 << 8 * size) - 1)
            image[patch.address : patch.address + size] = value.to_bytes(size, "little")
        return bytes(image)

    @_naming_file
    def read(self, address: int, size: int) -> bytes:
        """Part of the image, before relocation."""
        if not 0 <= address <= address + size <= self.image_size:
            raise damaged(f"{size} bytes at {address:#x} lie outside the code object")
        return bytes(self._assemble(address, size))

    def is_read_only(self, address: int, size: int) -> bool:
        """Whether nothing changes these bytes once `relocations` have been applied."""
        return any(
            segment.address <= address and address + size <= segment.address + segment.file_size
            for segment in self._elf.segments
            if segment.type in (_PT_LOAD, _PT_GNU_RELRO) and not segment.flags & _PF_WRITE
        )

    def source_line(self, address: int) -> tuple[str, int] | None:
        """The innermost line outside system headers. None without sound debug information."""
        return self._line_table.find(address) if self._line_table else None

    def users_lines(self, address: int) -> list[tuple[str, int]]:
        """That line, if it is the user's, then the calls that it is inlined in."""
        return self._line_table.users_lines(address) if self._line_table else []

    def _assemble(self, address: int, size: int) -> bytearray:
        result = bytearray(size)
        data = memoryview(self.data)
        for load in self._loads:
            start = max(address, load.address)
            end = min(address + size, load.address + load.file_size)
            if start < end:
                shift = load.offset - load.address
                result[start - address : end - address] = data[start + shift : end + shift]
        return result

    @cached_property
    @_naming_file
    def _line_table(self) -> LineTable | None:
        if self._elf.named(".debug_line") is None:
            return None
        from softwave.codeobject.lines import LineTable

        return LineTable(self.data)

    @cached_property
    @_naming_file
    def _metadata(self) -> Metadata:
        from softwave.codeobject.metadata import Metadata

        return Metadata(list(self._metadata_notes()))

    def _metadata_notes(self) -> Iterator[bytes]:
        for section in self._elf.of_type(_SHT_NOTE):
            read, offset = reader_of(self.data, section.offset), 0
            while offset < section.size:
                name_size, size, note_type = read_struct(read, offset, "<III", "a note")
                start = offset + 12 + (name_size + 3 & ~3)
                if note_type == _NT_AMDGPU_METADATA and read(offset + 12, 7) == b"AMDGPU\0":
                    yield read_exactly(read, start, size, "the metadata")
                offset = start + (size + 3 & ~3)

    @cached_property
    @_naming_file
    def _raw_symbols(self) -> list[_RawSymbol]:
        tables = self._elf.of_type(_SHT_SYMTAB) or self._elf.of_type(_SHT_DYNSYM)
        if not tables:
            raise damaged("the code object has no symbol table")
        names = self._elf.contents(self._elf.section(tables[0].link))
        rows = self._elf.rows(tables[0], _SYMBOL)
        return [_RawSymbol(string_at(names, name), *rest) for name, *rest in rows]

    @cached_property
    @_naming_file
    def _patches(self) -> list[_Patch]:
        patches = []
        for section in self._elf.of_type(_SHT_RELA):
            table = self._elf.section(section.link)
            if table.type == _SHT_SYMTAB:  # kept by --emit-relocs, and applied already
                continue
            symbols = list(self._elf.rows(table, _SYMBOL))
            names = self._elf.contents(self._elf.section(table.link))
            for address, kind, index, addend in self._elf.rows(section, _RELOCATION):
                if kind == _R_NONE:
                    continue
                if kind not in _RELOCATION_PARTS:
                    raise damaged(f"relocation type {kind} is not one that a loader applies")
                if address + _RELOCATION_PARTS[kind][0] > self.image_size:
                    raise damaged("a relocation lies outside the code object")
                if kind == _R_RELATIVE64:
                    patches.append(_Patch(address, kind, addend, None))
                    continue
                if index >= len(symbols):
                    raise damaged("a relocation names a symbol that does not exist")
                symbol = _RawSymbol(string_at(names, symbols[index][0]), *symbols[index][1:])
                if 0 < symbol.section < _SHN_ABS:
                    patches.append(_Patch(address, kind, symbol.address + addend, None))
                else:
                    patches.append(_Patch(address, kind, addend, symbol))
        return patches


def _symbol_value(symbol: _RawSymbol) -> int:
    if symbol.section:
        return symbol.address
    if symbol.info >> 4 != _STB_WEAK:
        raise CodeObjectError(
            f"the GPU code uses {symbol.name}, which nothing defines; "
            "link the file that defines it, with -fgpu-rdc"
        )
    return 0


class _Kernels(Mapping[str, "Kernel"]):
    def __init__(self, code_object: CodeObject) -> None:
        self._code_object = code_object
        self._kernels: dict[str, Kernel | None] = {
            name.removesuffix(".kd"): None for name in code_object.symbols if name.endswith(".kd")
        }

    def __getitem__(self, name: str) -> Kernel:
        kernel = self._kernels[name]
        if kernel is None:
            from softwave.codeobject.metadata import read_kernel

            with naming(self._code_object.file):
                kernel = read_kernel(self._code_object, self._code_object._metadata, name)
            self._kernels[name] = kernel
        return kernel

    def __contains__(self, name: object) -> bool:
        return name in self._kernels

    def __iter__(self) -> Iterator[str]:
        return iter(self._kernels)

    def __len__(self) -> int:
        return len(self._kernels)

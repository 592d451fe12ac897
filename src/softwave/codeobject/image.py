"""The loadable part of an AMDGPU code object: segments, symbols, relocations and source lines."""

from __future__ import annotations

from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

from softwave.codeobject.elf import (
    EM_AMDGPU,
    ET_DYN,
    PF_W,
    PF_X,
    PT_GNU_RELRO,
    PT_LOAD,
    SHN_UNDEF,
    SHT_DYNSYM,
    SHT_RELA,
    SHT_SYMTAB,
    STB_WEAK,
    STT_FUNC,
    STT_NOTYPE,
    STT_OBJECT,
    ElfFile,
    ElfSymbol,
    Relocation,
)
from softwave.codeobject.reading import check_size, damaged, naming, reader_of
from softwave.codeobject.target_id import target_id_from_flags
from softwave.errors import CodeObjectError

if TYPE_CHECKING:
    from softwave.codeobject.lines import LineTable, MainSource

_ELFOSABI_AMDGPU_HSA = 64
_SYMBOL_KINDS = {STT_NOTYPE: "label", STT_OBJECT: "object", STT_FUNC: "function"}
_R_AMDGPU_NONE = 0
_R_AMDGPU_ABS32_LO = 1
_R_AMDGPU_ABS32_HI = 2
_R_AMDGPU_ABS64 = 3
_R_AMDGPU_ABS32 = 6
_R_AMDGPU_RELATIVE64 = 13
# For each type that a loader must apply: the bytes it writes, and the first bit of the value.
_RELOCATION_FIELDS = {
    _R_AMDGPU_ABS32_LO: (4, 0),
    _R_AMDGPU_ABS32_HI: (4, 32),
    _R_AMDGPU_ABS64: (8, 0),
    _R_AMDGPU_ABS32: (4, 0),
    _R_AMDGPU_RELATIVE64: (8, 0),
}


class Symbol(NamedTuple):
    address: int
    size: int
    kind: str  # function, object or label


class _Fixup(NamedTuple):
    """A dynamic relocation, resolved as far as it can be without the load address."""

    address: int
    type: int
    value: int  # an offset in the image, or else the addend to `symbol`
    symbol: ElfSymbol | None  # only an undefined or an absolute one


class Image:
    """A linked code object of version 4 to 6. Each part is read when it is first asked for.

    Addresses are offsets in the loaded image. Any method may raise `CodeObjectError`.
    """

    def __init__(self, data: bytes, file: str | None = None) -> None:
        self.data, self.file = data, file
        with naming(file):
            self.elf = ElfFile(reader_of(data))
            self._read_headers()

    def __reduce__(self) -> tuple[type[Image], tuple[bytes, str | None]]:
        return type(self), (self.data, self.file)

    def _read_headers(self) -> None:
        data, header = self.data, self.elf.header
        if header.machine != EM_AMDGPU or header.os_abi != _ELFOSABI_AMDGPU_HSA:
            raise CodeObjectError(
                "not a GPU code object: this ELF file is not for amdgcn-amd-amdhsa"
            )
        if header.type != ET_DYN:
            raise CodeObjectError("this GPU object is not linked; link it with `ld.lld -shared`")
        self.version = header.abi_version + 2
        if not 4 <= self.version <= 6:
            raise CodeObjectError(
                f"code object version {self.version} is not supported; "
                "rebuild with -mcode-object-version=4, 5 or 6"
            )
        if self.elf.size > len(data):
            raise damaged(f"the code object is cut short at {len(data)} of {self.elf.size} bytes")
        self.target_id = target_id_from_flags(header.flags)
        self.target = self.target_id.partition(":")[0]
        self._loads = [segment for segment in self.elf.segments if segment.type == PT_LOAD]
        if not self._loads or any(load.file_size > load.size for load in self._loads):
            raise damaged("the code object's segments cannot be loaded")
        image_end = max(load.address + load.size for load in self._loads)
        self.image_size = check_size(image_end, "the code object's image")

    @cached_property
    def digest(self) -> str:
        import hashlib

        return hashlib.sha256(self.data).hexdigest()

    @cached_property
    def symbols(self) -> dict[str, Symbol]:
        """The defined symbols but local labels. A global one hides a local one of the same name."""
        return {
            symbol.name: Symbol(symbol.value, symbol.size, _SYMBOL_KINDS[symbol.type])
            for symbol in self._symbol_table
            if symbol.name and symbol.is_in_section and symbol.type in _SYMBOL_KINDS
        }

    @cached_property
    def functions(self) -> list[tuple[int, int, str]]:
        """The address, size and name of every function, kernels included, in order."""
        return sorted(
            (symbol.value, symbol.size, symbol.name)
            for symbol in self._symbol_table
            if symbol.section != SHN_UNDEF and symbol.type == STT_FUNC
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
        return [(load.address, load.file_size) for load in self._loads if load.flags & PF_X]

    @cached_property
    def relocations(self) -> dict[int, int]:
        """Maps each 64-bit pointer into the image that loading fills in to where it points."""
        return {
            fixup.address: fixup.value
            for fixup in self._fixups
            if fixup.symbol is None and fixup.type in (_R_AMDGPU_ABS64, _R_AMDGPU_RELATIVE64)
        }

    def image(self, base: int) -> bytes:
        """Returns the bytes to load at `base`, relocated."""
        image = self._assemble(0, self.image_size)
        with naming(self.file):
            for fixup in self._fixups:
                size, shift = _RELOCATION_FIELDS[fixup.type]
                origin = _symbol_value(fixup.symbol) if fixup.symbol else base
                value = (origin + fixup.value) >> shift & ((1 << 8 * size) - 1)
                image[fixup.address : fixup.address + size] = value.to_bytes(size, "little")
        return bytes(image)

    def read(self, address: int, size: int) -> bytes:
        """Returns part of the image, before relocation."""
        if not 0 <= address <= address + size <= self.image_size:
            with naming(self.file):
                raise damaged(f"{size} bytes at {address:#x} lie outside the code object")
        return bytes(self._assemble(address, size))

    def code_at(self, address: int, most: int) -> bytes:
        """Returns so many bytes of code, or fewer where it ends, or none if there is none."""
        for start, code in self._code:
            if 0 <= address - start < len(code):
                return code[address - start : address - start + most]
        return b""

    def is_read_only(self, address: int, size: int) -> bool:
        """Whether nothing changes these bytes once `relocations` have been applied."""
        return any(
            segment.address <= address and address + size <= segment.address + segment.file_size
            for segment in self.elf.segments
            if segment.type in (PT_LOAD, PT_GNU_RELRO) and not segment.flags & PF_W
        )

    def source_line(self, address: int) -> tuple[str, int] | None:
        """Returns the innermost line outside system headers, given sound debug information."""
        return self._line_table.find(address) if self._line_table else None

    def users_lines(self, address: int) -> list[tuple[str, int]]:
        """Returns the line, if it is in the user's files, then the calls that it is inlined in."""
        return self._line_table.users_lines(address) if self._line_table else []

    def innermost_line(self, address: int) -> tuple[str, int] | None:
        """Returns the line itself, though it be a system header's."""
        return self._line_table.innermost_line(address) if self._line_table else None

    def main_source(self, address: int) -> MainSource | None:
        return self._line_table.main_source(address) if self._line_table else None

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
    def _code(self) -> list[tuple[int, bytes]]:
        return [(start, self.read(start, size)) for start, size in self.code_ranges]

    @cached_property
    def _line_table(self) -> LineTable | None:
        with naming(self.file):
            if self.elf.named(".debug_line") is None:
                return None
        from softwave.codeobject.lines import LineTable

        return LineTable(self.data)

    @cached_property
    def _symbol_table(self) -> list[ElfSymbol]:
        with naming(self.file):
            tables = self.elf.of_type(SHT_SYMTAB) or self.elf.of_type(SHT_DYNSYM)
            if not tables:
                raise damaged("the code object has no symbol table")
            # A library of assembly kernels has a hundred labels for each.
            symbols = self.elf.symbols(tables[0], local_labels=False)
        functions = sorted(
            (each.value, each.size, index)
            for index, each in enumerate(symbols)
            if each.type == STT_FUNC and each.is_in_section
        )
        starts = [address for address, _, _ in functions[1:]] + [self.image_size]
        for (address, size, index), following in zip(functions, starts, strict=False):
            if not size:  # assembly need not say, and then it reaches to the next one
                ends = [at + n for at, n in self.code_ranges if at <= address < at + n]
                end = min(following, max(ends, default=address))
                symbols[index] = symbols[index]._replace(size=end - address)
        return symbols

    @cached_property
    def _fixups(self) -> list[_Fixup]:
        fixups = []
        with naming(self.file):
            for section in self.elf.of_type(SHT_RELA):
                table = self.elf.section(section.link)
                if table.type == SHT_SYMTAB:  # kept by --emit-relocs, and applied already
                    continue
                symbols = self.elf.symbols(table)
                fixups += [
                    self._resolve(relocation, symbols)
                    for relocation in self.elf.relocations(section)
                    if relocation.type != _R_AMDGPU_NONE
                ]
        return fixups

    def _resolve(self, relocation: Relocation, symbols: list[ElfSymbol]) -> _Fixup:
        address, kind, index, addend = relocation
        if kind not in _RELOCATION_FIELDS:
            raise damaged(f"relocation type {kind} is not one that a loader applies")
        if address + _RELOCATION_FIELDS[kind][0] > self.image_size:
            raise damaged("a relocation lies outside the code object")
        if kind == _R_AMDGPU_RELATIVE64:
            return _Fixup(address, kind, addend, None)
        if index >= len(symbols):
            raise damaged("a relocation names a symbol that does not exist")
        if (symbol := symbols[index]).is_in_section:
            return _Fixup(address, kind, symbol.value + addend, None)
        return _Fixup(address, kind, addend, symbol)


def _symbol_value(symbol: ElfSymbol) -> int:
    if symbol.section != SHN_UNDEF:
        return symbol.value
    if symbol.binding != STB_WEAK:
        raise CodeObjectError(
            f"the GPU code uses {symbol.name}, which nothing defines; "
            "link the file that defines it, with -fgpu-rdc"
        )
    return 0

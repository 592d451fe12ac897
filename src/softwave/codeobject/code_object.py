"""An AMDGPU code object and its kernels, each of which refers to the other."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import TYPE_CHECKING

from softwave.codeobject.image import Image
from softwave.codeobject.reading import damaged, naming
from softwave.errors import CodeObjectError

if TYPE_CHECKING:  # a program that launches nothing need not import msgpack
    from softwave.codeobject.descriptor import Descriptor
    from softwave.codeobject.metadata import Argument, Metadata

MAX_KERNARG_BYTES = 1 << 20
_NT_AMDGPU_METADATA = 32


class CodeObject(Image):
    """An image with what its metadata says: kernels, constructors and printf formats."""

    @cached_property
    def kernels(self) -> Mapping[str, Kernel]:
        """The kernels by mangled name. Each is read when it is first looked up."""
        return _Kernels(self)

    @cached_property
    def metadata(self) -> Metadata:
        from softwave.codeobject.metadata import Metadata

        with naming(self.file):
            return Metadata(list(self.elf.notes(b"AMDGPU", _NT_AMDGPU_METADATA)))

    @property
    def printf_formats(self) -> dict[int, tuple[tuple[int, ...], str]]:
        """Buffered printf's argument sizes, if given, and formats, by ID (in HIP, a hash)."""
        return self.metadata.printf_formats

    @property
    def init_kernels(self) -> tuple[str, ...]:
        """The kernels that run global constructors, to be launched after loading."""
        with naming(self.file):
            return self.metadata.kernels_of_kind("init")

    @property
    def fini_kernels(self) -> tuple[str, ...]:
        """The kernels that run global destructors, to be launched before unloading."""
        with naming(self.file):
            return self.metadata.kernels_of_kind("fini")


class Kernel:
    """What a code object says about one kernel, in its descriptor and its metadata."""

    def __init__(
        self,
        *,
        code_object: CodeObject,
        name: str,
        entry: int,
        descriptor: Descriptor,
        arguments: tuple[Argument, ...],
        max_workgroup_size: int,
        required_workgroup_size: tuple[int, int, int] | None,
        has_uniform_workgroups: bool,
        sgprs_used: int,
        vgprs_used: int,
        sgprs_spilled: int,
        vgprs_spilled: int,
        agprs_used: int,
    ) -> None:
        self.code_object, self.descriptor = code_object, descriptor
        self.name = name  # as mangled
        self.entry = entry  # offset of the first instruction in the loaded image
        self.arguments = arguments  # hidden ones included
        self.max_workgroup_size = max_workgroup_size
        self.required_workgroup_size = required_workgroup_size
        self.has_uniform_workgroups = has_uniform_workgroups  # so no last one may be partial
        self.sgprs_used, self.vgprs_used = sgprs_used, vgprs_used
        self.sgprs_spilled, self.vgprs_spilled = sgprs_spilled, vgprs_spilled
        self.agprs_used = agprs_used  # `vgprs_used` includes them

    def __reduce__(self) -> tuple[object, tuple[CodeObject, str]]:
        return _read_kernel, (self.code_object, self.name)

    @property
    def parameters(self) -> tuple[Argument, ...]:
        """The arguments that the caller supplies."""
        return tuple(each for each in self.arguments if not each.kind.startswith("hidden_"))

    @property
    def argument_bytes(self) -> int:
        """The size of the kernarg segment, hidden arguments included."""
        ends = (argument.offset + argument.size for argument in self.arguments)
        return max(self.descriptor.kernarg_bytes, max(ends, default=0))

    @property
    def display_name(self) -> str:
        """The name as the source spells it."""
        from softwave.codeobject.demangle import demangle

        return demangle(self.name)


class _Kernels(Mapping[str, Kernel]):
    def __init__(self, code_object: CodeObject) -> None:
        self._code_object = code_object
        self._kernels: dict[str, Kernel | None] = {
            name.removesuffix(".kd"): None for name in code_object.symbols if name.endswith(".kd")
        }

    def __getitem__(self, name: str) -> Kernel:
        kernel = self._kernels[name]
        if kernel is None:
            with naming(self._code_object.file):
                kernel = _read_kernel(self._code_object, name)
            self._kernels[name] = kernel
        return kernel

    def __contains__(self, name: object) -> bool:
        return name in self._kernels

    def __iter__(self) -> Iterator[str]:
        return iter(self._kernels)

    def __len__(self) -> int:
        return len(self._kernels)


def _read_kernel(code_object: CodeObject, name: str) -> Kernel:
    from softwave.codeobject.descriptor import DESCRIPTOR_BYTES, decode_descriptor
    from softwave.codeobject.metadata import arguments_in, field_of

    address = code_object.symbols[f"{name}.kd"].address
    raw = code_object.read(address, DESCRIPTOR_BYTES)
    entry_offset, descriptor = decode_descriptor(raw, code_object.target)
    entry = address + entry_offset
    # A kernel that is never launched may be empty, and lie at the very end.
    if entry % 4 or not any(0 <= entry - start <= size for start, size in code_object.code_ranges):
        raise damaged(f"kernel {name} starts outside the code")
    record = next(code_object.metadata.records(".symbol", f"{name}.kd"), {})
    if not record and descriptor.kernarg_bytes:
        raise CodeObjectError(
            f"kernel {name} takes arguments, but no metadata describes them; "
            "in assembly, add an .amdgpu_metadata block"
        )
    arguments = arguments_in(record)
    ends = [descriptor.kernarg_bytes, *(argument.offset + argument.size for argument in arguments)]
    if max(ends) > MAX_KERNARG_BYTES:
        raise CodeObjectError(
            f"kernel {name} has {max(ends)} bytes of arguments; the limit is {MAX_KERNARG_BYTES}"
        )
    required = field_of(record, ".reqd_workgroup_size", list, [0, 0, 0])
    if len(required) != 3 or not all(isinstance(size, int) for size in required):
        raise damaged(f"the required workgroup size of kernel {name} is not three numbers")
    return Kernel(
        code_object=code_object,
        name=name,
        entry=entry,
        descriptor=descriptor,
        arguments=arguments,
        max_workgroup_size=field_of(record, ".max_flat_workgroup_size", int, 1024),
        required_workgroup_size=(required[0], required[1], required[2]) if any(required) else None,
        has_uniform_workgroups=bool(field_of(record, ".uniform_work_group_size", int, 0)),
        sgprs_used=field_of(record, ".sgpr_count", int, 0),
        vgprs_used=field_of(record, ".vgpr_count", int, descriptor.vgprs),
        sgprs_spilled=field_of(record, ".sgpr_spill_count", int, 0),
        vgprs_spilled=field_of(record, ".vgpr_spill_count", int, 0),
        agprs_used=field_of(record, ".agpr_count", int, 0),
    )

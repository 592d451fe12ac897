"""The MessagePack note and the kernel descriptors, from which `Kernel`s are made."""

from __future__ import annotations

import struct
from bisect import bisect_right
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, TypeVar

import msgpack

from softwave.codeobject.kernel import Argument, Descriptor, Kernel
from softwave.codeobject.sections import damaged
from softwave.errors import CodeObjectError
from softwave.targets.processors import descriptor_format

if TYPE_CHECKING:
    from softwave.codeobject.elf import CodeObject

T = TypeVar("T")

MAX_KERNARG_BYTES = 1 << 20

_DESCRIPTOR = struct.Struct("<III4xq24xIIHH4x")
_PRELOAD_FALLBACK_BYTES = 256  # code for firmware that cannot preload arguments
_USER_SGPRS = (
    ("private_segment_buffer", 4),
    ("dispatch_ptr", 2),
    ("queue_ptr", 2),
    ("kernarg_segment_ptr", 2),
    ("dispatch_id", 2),
    ("flat_scratch_init", 2),
    ("private_segment_size", 1),
)


class Metadata:
    """Unpacks one kernel's record at a time, as a library has thousands and a program uses few."""

    def __init__(self, notes: list[bytes]) -> None:
        """There are several notes where the linker generated code in partitions."""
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
        """The kernels' records in which `key` has `value`."""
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
        return tuple(_field(record, ".symbol", str).removesuffix(".kd") for record in records)


def read_kernel(code_object: CodeObject, metadata: Metadata, name: str) -> Kernel:
    address = code_object.symbols[f"{name}.kd"].address
    entry_offset, descriptor = _read_descriptor(code_object, address)
    entry = (
        address + entry_offset + (_PRELOAD_FALLBACK_BYTES if descriptor.preloaded_kernargs else 0)
    )
    # A kernel that is never launched may be empty, and lie at the very end.
    if entry % 4 or not any(0 <= entry - start <= size for start, size in code_object.code_ranges):
        raise damaged(f"kernel {name} starts outside the code")
    record = next(metadata.records(".symbol", f"{name}.kd"), {})
    if not record and descriptor.kernarg_bytes:
        raise CodeObjectError(
            f"kernel {name} takes arguments, but no metadata describes them; "
            "in assembly, add an .amdgpu_metadata block"
        )
    arguments = tuple(map(_argument, _field(record, ".args", list, [])))
    ends = [descriptor.kernarg_bytes, *(argument.offset + argument.size for argument in arguments)]
    if max(ends) > MAX_KERNARG_BYTES:
        raise CodeObjectError(
            f"kernel {name} has {max(ends)} bytes of arguments; the limit is {MAX_KERNARG_BYTES}"
        )
    required = _field(record, ".reqd_workgroup_size", list, [0, 0, 0])
    if len(required) != 3 or not all(isinstance(size, int) for size in required):
        raise damaged(f"the required workgroup size of kernel {name} is not three numbers")
    return Kernel(
        code_object=code_object,
        name=name,
        entry=entry,
        descriptor=descriptor,
        arguments=arguments,
        max_workgroup_size=_field(record, ".max_flat_workgroup_size", int, 1024),
        required_workgroup_size=(required[0], required[1], required[2]) if any(required) else None,
        sgprs_used=_field(record, ".sgpr_count", int, 0),
        vgprs_used=_field(record, ".vgpr_count", int, descriptor.vgprs),
        sgprs_spilled=_field(record, ".sgpr_spill_count", int, 0),
        vgprs_spilled=_field(record, ".vgpr_spill_count", int, 0),
        agprs_used=_field(record, ".agpr_count", int, 0),
    )


def _read_descriptor(code_object: CodeObject, address: int) -> tuple[int, Descriptor]:
    raw = code_object.read(address, _DESCRIPTOR.size)
    lds, scratch, kernarg, entry_offset, rsrc1, rsrc2, properties, preload = _DESCRIPTOR.unpack(raw)
    # Without the modes, a NaN is always clamped to zero, and min and max take it as a quiet one.
    unified_register_file, has_modes = descriptor_format(code_object.target)
    wave32 = _bit(properties, 10)
    granule = 8 if wave32 or unified_register_file else 4
    return entry_offset, Descriptor(
        lds_bytes=lds,
        scratch_bytes=scratch,
        kernarg_bytes=kernarg,
        wave_size=32 if wave32 else 64,
        vgprs=((rsrc1 & 0x3F) + 1) * granule,
        float_mode=rsrc1 >> 12 & 0xFF,
        dx10_clamp=_bit(rsrc1, 21) or not has_modes,
        ieee_mode=_bit(rsrc1, 23) and has_modes,
        fp16_overflow=_bit(rsrc1, 26),
        wgp_mode=_bit(rsrc1, 29),
        dynamic_stack=_bit(properties, 11),
        user_sgprs=tuple(sgprs for bit, sgprs in enumerate(_USER_SGPRS) if _bit(properties, bit)),
        user_sgpr_count=rsrc2 >> 1 & 0x1F,
        workgroup_ids=(_bit(rsrc2, 7), _bit(rsrc2, 8), _bit(rsrc2, 9)),
        workgroup_info=_bit(rsrc2, 10),
        private_segment=_bit(rsrc2, 0),
        workitem_dimensions=min((rsrc2 >> 11 & 3) + 1, 3),
        preloaded_kernargs=range(preload >> 7, (preload >> 7) + (preload & 0x7F)),
    )


def _bit(word: int, position: int) -> bool:
    return bool(word >> position & 1)


def _argument(record: object) -> Argument:
    return Argument(
        name=_field(record, ".name", str, ""),
        kind=_field(record, ".value_kind", str),
        offset=_field(record, ".offset", int),
        size=_field(record, ".size", int),
        type_name=_field(record, ".type_name", str, ""),
        address_space=_field(record, ".address_space", str, ""),
    )


def _field(record: object, key: str, kind: type[T], default: T | None = None) -> T:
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
    """Unlike `msgpack.unpackb`, it needs little stack, which some threads lack."""
    unpacker = msgpack.Unpacker(max_buffer_size=len(data) + 1, unicode_errors="replace")
    unpacker.feed(data)
    return unpacker

"""The arguments that follow a kernel's own, as LLVM's AMDGPU guide defines them."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from softwave.backends.interface import Dim3
    from softwave.codeobject.code_object import Kernel
    from softwave.runtime.device import Device

_HOST_SERVICES = ("hostcall_buffer", "printf_buffer", "queue_ptr")


class HiddenArguments:
    """A kernel's hidden arguments, by kind without the `hidden_` prefix. An unset one is zero."""

    def __init__(self, kernel: Kernel) -> None:
        self._slots = {
            argument.kind.removeprefix("hidden_"): (argument.offset, argument.size)
            for argument in kernel.arguments
            if argument.kind.startswith("hidden_") and argument.kind != "hidden_none"
        }
        self._end = kernel.argument_bytes
        self.start = min((offset for offset, _ in self._slots.values()), default=self._end)
        self.needs_host = any(kind in self._slots for kind in _HOST_SERVICES)

    def __contains__(self, kind: str) -> bool:
        return kind in self._slots

    def for_shape(self, device: Device, grid: Dim3, block: Dim3, dynamic_lds: int) -> bytes:
        """Returns the kernarg segment from `start` on."""
        values = {"grid_dims": 3, "dynamic_lds_size": dynamic_lds}
        for axis, items, size in zip("xyz", grid, block, strict=True):
            values[f"block_count_{axis}"], values[f"remainder_{axis}"] = divmod(items, size)
            values[f"group_size_{axis}"] = size
        if "hostcall_buffer" in self or "heap_v1" in self:
            from softwave.runtime.hostcall import listener_of

            listener = listener_of(device)
            values["hostcall_buffer"], values["heap_v1"] = listener.address, listener.heap.address
        if "shared_base" in self or "private_base" in self:
            values["shared_base"], values["private_base"] = aperture_dwords()
        return self.filled(bytes(self._end), values)[self.start :]

    def block_counts(self) -> list[tuple[int, int]]:
        """Returns the axis and offset of each that differs between grids of whole workgroups."""
        slots = [self._slots.get(f"block_count_{axis}") for axis in "xyz"]
        return [(axis, slot[0]) for axis, slot in enumerate(slots) if slot]

    def value(self, segment: bytes, kind: str) -> int | None:
        if kind not in self._slots:
            return None
        offset, size = self._slots[kind]
        return int.from_bytes(segment[offset : offset + size], "little")

    def filled(self, segment: bytes, values: dict[str, int]) -> bytes:
        result = bytearray(segment)
        for kind, value in values.items():
            if kind in self._slots:
                offset, size = self._slots[kind]
                result[offset : offset + size] = value.to_bytes(size, "little")
        return bytes(result)


def aperture_dwords() -> tuple[int, int]:
    """Returns the high halves of the flat addresses of LDS and of scratch."""
    from softwave.ir.launch import PRIVATE_BASE, SHARED_BASE

    return SHARED_BASE >> 32, PRIVATE_BASE >> 32

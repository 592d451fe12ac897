"""A code object, loaded on a device."""

from __future__ import annotations

from typing import TYPE_CHECKING

from softwave.errors import SoftwaveError
from softwave.runtime.function import Function
from softwave.runtime.memory import MemoryKind
from softwave.runtime.stream import Stream

if TYPE_CHECKING:
    from softwave.codeobject.elf import CodeObject
    from softwave.runtime.device import Device

IMAGE_ALIGNMENT = 4096


class Module:
    """Loading translates nothing, apart from the constructors of device variables."""

    def __init__(self, device: Device, code_object: CodeObject) -> None:
        self.device = device
        self.code_object = code_object
        self.image = device.allocate(code_object.image_size, MemoryKind.IMAGE, IMAGE_ALIGNMENT)
        self.loaded = True
        self._functions: dict[str, Function] = {}
        try:
            device.write(self.image.address, code_object.image(self.image.address))
        except SoftwaveError:
            device.release(self.image)
            raise
        self._run_once(code_object.init_kernels)

    def function(self, name: str) -> Function:
        """By mangled name. Raises `KeyError`."""
        if name not in self._functions:
            self._functions.setdefault(name, Function(self, self.code_object.kernels[name]))
        return self._functions[name]

    def variable(self, name: str) -> tuple[int, int]:
        """The address and size of a device variable, by mangled name. Raises `KeyError`."""
        symbol = self.code_object.symbols[name]
        return self.image.address + symbol.address, symbol.size

    def unload(self) -> None:
        """Waits for the device's work first."""
        if not self.loaded:
            return
        self.loaded = False
        self.device.drain()
        if self.device.address_space.find(self.image.address) is self.image:
            try:
                self._run_once(self.code_object.fini_kernels)
            finally:
                self.device.release(self.image)

    def _run_once(self, names: tuple[str, ...]) -> None:
        if not names:
            return
        stream = Stream(self.device, blocking=False)
        try:
            for name in names:
                stream.submit(self.function(name).launch((1, 1, 1), (1, 1, 1), b""))
            stream.synchronize()
        finally:
            stream.close()

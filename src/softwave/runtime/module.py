"""A code object, loaded on a device."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING

from softwave.backends.leases import EVERYTHING
from softwave.errors import SoftwaveError
from softwave.runtime.function import Function
from softwave.runtime.memory import Allocation, MemoryKind
from softwave.runtime.stream import Stream

if TYPE_CHECKING:
    from softwave.codeobject.code_object import CodeObject
    from softwave.runtime.device import Device

IMAGE_ALIGNMENT = 4096
# Clang makes `__managed__ T x` a pointer `x`, which the loader fills, and a value `x.managed`.
MANAGED_SUFFIX = ".managed"


class Module:
    """A loaded code object. Loading translates only the constructors of device variables."""

    def __init__(
        self,
        device: Device,
        code_object: CodeObject,
        managed: Mapping[str, int] | None = None,
        *,
        constructs: bool = True,
        survives_reset: bool = False,
    ) -> None:
        """`managed` has the addresses of the `__managed__` variables that the caller stores.

        Without `constructs`, constructors and destructors are the caller's to launch.
        """
        self._constructs = constructs
        self.device = device
        self.code_object = code_object
        self._survives_reset = survives_reset
        self._allocations: list[Allocation] = []
        self.image = self._allocate(code_object.image_size, MemoryKind.IMAGE)
        self.loaded = True
        self._functions: dict[str, Function] = {}
        self._managed = dict(managed or {})
        try:
            device.memory.write(self.image.address, code_object.image(self.image.address))
            self._place_managed_variables()
        except SoftwaveError:
            self._release()
            raise
        self._run_once(code_object.init_kernels)

    def _allocate(self, size: int, kind: MemoryKind) -> Allocation:
        allocation = self.device.memory.allocate(
            size, kind, IMAGE_ALIGNMENT, survives_reset=self._survives_reset
        )
        self._allocations.append(allocation)
        return allocation

    def _place_managed_variables(self) -> None:
        device, symbols = self.device, self.code_object.symbols
        for value_name, value in symbols.items():
            name = value_name.removesuffix(MANAGED_SUFFIX)
            if name == value_name or name not in symbols:
                continue
            if name not in self._managed:
                storage = self._allocate(max(value.size, 1), MemoryKind.MANAGED)
                initial = device.memory.read(self.image.address + value.address, value.size)
                device.memory.write(storage.address, initial)
                self._managed[name] = storage.address
            pointer = self.image.address + symbols[name].address
            device.memory.write(pointer, self._managed[name].to_bytes(8, "little"))

    def _release(self) -> None:
        for allocation in self._allocations:
            self.device.memory.release(allocation)

    def function(self, name: str) -> Function:
        """Returns a kernel by its mangled name. Raises `KeyError`."""
        if name not in self._functions:
            kernel = self.code_object.kernels[name]
            self._functions.setdefault(name, Function(self.device, self.image, kernel))
        return self._functions[name]

    def variable(self, name: str) -> tuple[int, int]:
        """Returns a device variable's address and size, by mangled name. Raises `KeyError`."""
        if name in self._managed:
            return self._managed[name], self.code_object.symbols[name + MANAGED_SUFFIX].size
        symbol = self.code_object.symbols[name]
        if symbol.kind != "object":
            raise KeyError(name)
        return self.image.address + symbol.address, symbol.size

    def unload(self) -> None:
        """Waits for the device's work, runs the destructors, and frees the image."""
        if not self.loaded:
            return
        self.loaded = False
        EVERYTHING.revoke()
        self.device.drain()
        if self.device.address_space.find(self.image.address) is self.image:
            try:
                self.destruct()
            finally:
                self._release()

    def destruct(self) -> None:
        """Runs the destructors of device variables after the device's work, the first time only."""
        if self._constructs and (names := self.code_object.fini_kernels):
            self.device.drain()
            try:
                self._run_once(names)
            finally:
                self._constructs = False

    def _run_once(self, names: tuple[str, ...]) -> None:
        if not names or not self._constructs:
            return
        stream = Stream(self.device, blocking=False)
        try:
            for name in names:
                stream.submit(self.function(name).launch((1, 1, 1), (1, 1, 1), b""))
            stream.synchronize()
        finally:
            stream.close()

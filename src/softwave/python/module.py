"""The kernels and variables of one or more code objects."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

import numpy as np

from softwave.codeobject.demangle import demangle
from softwave.python.array import Array, Memory
from softwave.python.kernel import Kernel
from softwave.python.names import UnknownName, find_name
from softwave.runtime import module as runtime
from softwave.runtime.clock import inside_softwave

if TYPE_CHECKING:
    from numpy.typing import DTypeLike

    from softwave.codeobject.code_object import CodeObject
    from softwave.python.context import Context


class _Image:
    """A loaded code object, which stays loaded as long as this object lives."""

    def __init__(self, context: Context, code_object: CodeObject) -> None:
        self.module = module = runtime.Module(context.device, code_object, survives_reset=True)
        context.garbage.when_dropped(self, module.unload, code_object.image_size)


@inside_softwave
class Module:
    """Kernels by name. Made by `Device.compile`, `assemble` and `load`."""

    def __init__(
        self,
        context: Context,
        code_objects: Sequence[CodeObject],
        described: CodeObject | None = None,
    ) -> None:
        """`described` is another build of the same kernels, which has their DWARF."""
        self._context = context
        self._described = described
        self._code_objects = code_objects
        # A library holds a code object for each source file; only those in use are loaded.
        self._homes = {name: code for code in code_objects for name in code.kernels}
        self._images: dict[CodeObject, _Image] = {}
        self._kernels: dict[str, Kernel] = {}

    def __getitem__(self, name: str) -> Kernel:
        """Finds a kernel by plain, demangled or mangled name. Raises `KeyError`."""
        if name not in self._kernels:
            if not isinstance(name, str):
                raise UnknownName(f"choose a kernel by name first: module['name'][{name!r}]")
            mangled = find_name(name, self._homes, "kernel")
            image = self._image(self._homes[mangled])
            function = image.module.function(mangled)
            described = self._described or self._homes[mangled]
            self._kernels[name] = Kernel(self._context, function, image, described)
        return self._kernels[name]

    def __contains__(self, name: str) -> bool:
        try:
            find_name(name, self._homes, "kernel")
        except UnknownName:
            return False
        return True

    def __iter__(self) -> Iterator[str]:
        """Yields the kernels' demangled names."""
        return map(demangle, self._homes)

    def __len__(self) -> int:
        return len(self._homes)

    def __repr__(self) -> str:
        return f"<softwave.Module of {len(self)} kernel{'' if len(self) == 1 else 's'}>"

    def variable(self, name: str, dtype: DTypeLike = np.uint8) -> Array:
        """Returns an array over a `__device__`, `__constant__` or `__managed__` variable."""
        homes = {
            symbol_name: code
            for code in self._code_objects
            for symbol_name, symbol in code.symbols.items()
            if symbol.kind == "object"
            and not symbol_name.endswith((".kd", runtime.MANAGED_SUFFIX))
            and not symbol_name.startswith("__hip_cuid_")
        }
        mangled = find_name(name, homes, "variable")
        image = self._image(homes[mangled])
        address, size = image.module.variable(mangled)
        visible = self._context.device.backend.device_memory_is_host_visible
        memory = Memory(self._context, address, address if visible else None, image)
        return Array(memory, (size,), np.dtype(np.uint8)).view(dtype)

    def _image(self, code_object: CodeObject) -> _Image:
        if code_object not in self._images:
            self._images.setdefault(code_object, _Image(self._context, code_object))
        return self._images[code_object]

"""Launching: `kernel[grid, block, lds_bytes, stream](arguments)`."""

from __future__ import annotations

import operator
from collections.abc import Callable
from copy import copy
from functools import cached_property
from math import prod
from typing import TYPE_CHECKING, Any

from softwave.errors import LaunchError
from softwave.python.arguments import KernelSignature
from softwave.python.stream import Stream
from softwave.runtime.clock import inside_softwave

if TYPE_CHECKING:
    from softwave.backends.interface import Dim3
    from softwave.codeobject.code_object import CodeObject
    from softwave.python.context import Context
    from softwave.runtime.function import Function

_USAGE = "write kernel[grid, block](arguments), or kernel[grid, block, lds_bytes, stream](...)"


@inside_softwave
class Kernel:
    """A kernel of a `Module`."""

    def __init__(
        self, context: Context, function: Function, owner: object, described: CodeObject
    ) -> None:
        self._context = context
        self._function = function
        self._owner = owner  # keeps the code loaded
        self._described = described
        self._cooperative = False

    @cached_property
    def _signature(self) -> KernelSignature:
        """The parameters' types. They are read late, as Triton packs its own arguments."""
        return KernelSignature(self._context, self._function, self._described)

    @property
    def name(self) -> str:
        """The demangled name."""
        return self._function.kernel.display_name

    @property
    def cooperative(self) -> Kernel:
        """This kernel, launched so that `this_grid().sync()` works."""
        kernel = copy(self)
        kernel._cooperative = True
        return kernel

    def max_cooperative_blocks(self, block: Any, lds_bytes: int = 0) -> int:
        """Returns the largest grid, in blocks, that `cooperative` accepts."""
        function, block = self._function, self._dimensions(block, "block")
        launch = function.launch((1, 1, 1), block, bytes(function.argument_bytes), lds_bytes)
        most = function.largest_cooperative_grid(prod(block), lds_bytes)
        dispatch = launch.dispatch._replace(cooperative=True)
        limit = function.device.backend.resident_workgroups(dispatch)
        return most if limit is None else min(most, limit)

    def __getitem__(self, configuration: tuple[Any, ...]) -> Callable[..., None]:
        """Returns a launcher. `grid` counts blocks and `block` threads, in one to three axes."""
        if not isinstance(configuration, tuple) or not 2 <= len(configuration) <= 4:
            raise self._refusal(_USAGE)
        grid, block, lds_bytes, stream = configuration + (0, None)[len(configuration) - 2 :]
        grid, block = self._dimensions(grid, "grid"), self._dimensions(block, "block")
        try:
            lds_bytes = operator.index(lds_bytes)
        except TypeError:
            raise self._refusal(f"lds_bytes is {lds_bytes!r}; {_USAGE}") from None
        context = self._context
        if stream is not None and not (
            isinstance(stream, Stream) and stream._context.device is context.device
        ):
            raise self._refusal(f"{stream!r} is not a stream of the kernel's Device")

        @inside_softwave
        def launch(*arguments: Any) -> None:
            packed = self._signature.pack(arguments)
            command = self._function.launch(
                grid, block, packed, lds_bytes, cooperative=self._cooperative
            )
            context.submit(command, None if stream is None else stream._stream)

        return launch

    def __call__(self, *arguments: Any) -> None:
        raise self._refusal(f"it needs a grid and a block: {_USAGE}")

    def __repr__(self) -> str:
        return f"<softwave.Kernel {self.name}>"

    def _dimensions(self, sizes: Any, what: str) -> Dim3:
        if type(sizes) is int:
            return sizes, 1, 1
        listed = sizes if isinstance(sizes, tuple | list) else (sizes,)
        if not 1 <= len(listed) <= 3 or not all(hasattr(size, "__index__") for size in listed):
            raise self._refusal(f"the {what} must be one to three integers, not {sizes!r}")
        x, y, z = (*map(operator.index, listed), 1, 1)[:3]
        return x, y, z

    def _refusal(self, reason: str) -> LaunchError:
        return LaunchError(f"cannot launch {self.name}: {reason}")

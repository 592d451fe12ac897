"""Launches one compiled Triton kernel, and waits: the host may touch a CPU tensor at any time."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache
from math import prod
from threading import RLock
from typing import TYPE_CHECKING, Any

from triton.runtime import _allocation

from softwave.integrations.triton.arguments import Value, flatten
from softwave.integrations.triton.storage import Lender

if TYPE_CHECKING:
    from softwave.python.kernel import Kernel

Hook = Callable[[object], object] | None

# One launch at a time, so that a fault is raised in the thread that caused it.
_launching = RLock()
_lender_for = cache(Lender)


class Launcher:
    def __init__(self, source: Any, metadata: Any) -> None:
        self._signature: dict[object, Any] = source.signature
        self._metadata = metadata

    def __call__(
        self,
        grid_x: int,
        grid_y: int,
        grid_z: int,
        stream: object,
        kernel: Kernel,
        packed_metadata: object,
        launch_metadata: object,
        enter_hook: Hook,
        exit_hook: Hook,
        *arguments: Any,
    ) -> None:
        if enter_hook is not None:
            enter_hook(launch_metadata)
        grid = kernel._dimensions((grid_x, grid_y, grid_z), "grid")
        if all(grid):
            values = flatten(kernel.name, self._signature, arguments)
            values += self._scratch_buffers(prod(grid), stream)
            with _launching:
                self._launch(kernel, grid, values)
        if exit_hook is not None:
            exit_hook(launch_metadata)

    def _scratch_buffers(self, programs: int, stream: object) -> list[Value]:
        """Triton ends every kernel's parameters with these two pointers."""
        buffers = []
        for name, allocator in (
            ("global_scratch", _allocation._allocator),
            ("profile_scratch", _allocation._profile_allocator),
        ):
            buffer = None
            if size := getattr(self._metadata, f"{name}_size", 0):
                alignment = getattr(self._metadata, f"{name}_align")
                buffer = allocator.get()(programs * size, alignment, stream)
            buffers.append(Value(self._metadata.name, name, "*i8", buffer))
        return buffers

    def _launch(self, kernel: Kernel, grid: tuple[int, int, int], values: list[Value]) -> None:
        context, function, metadata = kernel._context, kernel._function, self._metadata
        if len(values) != len(function.parameters):
            raise kernel._refusal(
                f"Triton gave it {len(function.parameters)} parameters where softwave expects "
                f"{len(values)}; this version of Triton is not supported"
            )
        storages = [value.storage() for value in values]
        with _lender_for(context).lend(filter(None, storages)) as shifts:
            packed = [
                value.encode(parameter.size, shifts[storage] if storage else 0)
                for value, storage, parameter in zip(
                    values, storages, function.parameters, strict=True
                )
            ]
            if describe := context.device.describe_arguments:
                describe(function.kernel, [(value.name, value.type) for value in values])
            block = (metadata.num_warps * metadata.warp_size, 1, 1)
            launch = function.launch(
                grid,
                block,
                function.pack(packed),
                metadata.shared,
                cooperative=metadata.launch_cooperative_grid,
            )
            if not (watcher := context.device.memory_watcher):
                context.stream.submit(launch)
                return
            tensors = [
                (view.start + shifts[storage], view.stop + shifts[storage], value.name)
                for value, storage in zip(values, storages, strict=True)
                if storage and (view := value.view())
            ]
            with watcher.confined(tensors):
                context.run(launch)

"""Launches a compiled Triton kernel, and waits if it has a CPU tensor, which the host may touch."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache
from math import prod
from threading import RLock
from typing import TYPE_CHECKING, Any

from triton.runtime import _allocation

from softwave.integrations.triton.arguments import Value, flatten
from softwave.integrations.triton.storage import HostStorages
from softwave.runtime.clock import inside_softwave

if TYPE_CHECKING:
    from softwave.python.kernel import Kernel
    from softwave.runtime.function import Launch

Hook = Callable[[object], object] | None

# One launch at a time, so that a fault is raised in the thread that caused it.
_launching = RLock()
_host_storages = cache(HostStorages)


@inside_softwave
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
        """Returns the two pointers with which Triton ends every kernel's parameters."""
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
        context, function = kernel._context, kernel._function
        if len(values) != len(function.parameters):
            raise kernel._refusal(
                f"Triton gave it {len(function.parameters)} parameters where softwave expects "
                f"{len(values)}; this version of Triton is not supported"
            )
        places = {value.place for value in values} - {None}
        is_confined = context.device.observers.tracks_memory
        is_queued = bool(places) and "cpu" not in places and not is_confined
        stream = None
        if "array" in places:
            for value in values:
                value.require_device(context)
        if "softwave" in places:
            from softwave.integrations.torch.gpu import gpu

            if is_queued := is_queued and gpu.context.device is context.device:
                stream = gpu.stream
            else:
                gpu.wait(gpu.stream.synchronize)
        if is_queued:
            context.submit(self._command(kernel, grid, values, [0] * len(values)), stream)
            return
        storages = [value.storage() for value in values]
        with _host_storages(context).reachable(filter(None, storages)) as moved:
            shifts = [moved[storage] if storage else 0 for storage in storages]
            launch = self._command(kernel, grid, values, shifts)
            if not is_confined:
                context.submit(launch)
                return
            tensors = [
                (view.start + shift, view.stop + shift, value.name)
                for value, shift in zip(values, shifts, strict=True)
                if value.place and (view := value.view())
            ]
            context.device.observers.confine(tensors, lambda: context.run(launch))

    def _command(
        self, kernel: Kernel, grid: tuple[int, int, int], values: list[Value], shifts: list[int]
    ) -> Launch:
        function, metadata = kernel._function, self._metadata
        packed = [
            value.encode(parameter.size, shift)
            for value, shift, parameter in zip(values, shifts, function.parameters, strict=True)
        ]
        if (observers := function.device.observers).wants_arguments:
            observers.describe_arguments(function.kernel, [(v.name, v.type) for v in values])
        block = (metadata.num_warps * metadata.warp_size, 1, 1)
        return function.launch(
            grid,
            block,
            function.pack(packed),
            metadata.shared,
            cooperative=metadata.launch_cooperative_grid,
        )

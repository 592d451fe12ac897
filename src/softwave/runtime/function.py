"""A kernel of a loaded module: what launches it accepts, and the arguments it gets."""

from __future__ import annotations

import struct
from collections.abc import Sequence
from math import prod
from typing import TYPE_CHECKING, NamedTuple

from softwave.arithmetic import ceil_div
from softwave.backends.interface import Dim3, Dispatch
from softwave.errors import LaunchError
from softwave.runtime.errors import (
    BadArguments,
    BlockTooLarge,
    CooperativeGridTooLarge,
    EmptyLaunch,
    ExceedsLaunchBounds,
    GridTooLarge,
    TooMuchLds,
)
from softwave.runtime.failures import note_failure
from softwave.runtime.hidden_arguments import HiddenArguments
from softwave.runtime.host_memory import MEMORY
from softwave.runtime.services import launch_with_services
from softwave.targets import occupancy

if TYPE_CHECKING:
    from softwave.codeobject.code_object import Kernel
    from softwave.runtime.device import Device
    from softwave.runtime.memory import Allocation
    from softwave.runtime.stream import Stream

_REMEMBERED_SHAPES = 64


class Launch(NamedTuple):
    """The command that runs a kernel."""

    function: Function
    dispatch: Dispatch

    def run(self, stream: Stream) -> None:
        if self.function.needs_host or self.dispatch.cooperative:
            launch_with_services(stream, self.function.hidden, self.dispatch)
        else:
            stream.queue.launch(self.dispatch)


class Function:
    """A kernel on a device, which checks launches and makes their commands."""

    def __init__(self, device: Device, image: Allocation, kernel: Kernel) -> None:
        self.device = device
        self.image = image  # of its code object
        self.kernel = kernel
        self.parameters = kernel.parameters
        self.hidden = HiddenArguments(kernel)
        self.argument_bytes = self.hidden.start  # of the part that the caller supplies
        self.needs_host = self.hidden.needs_host
        self.max_dynamic_lds = self.device.gpu.max_lds_bytes - kernel.descriptor.lds_bytes
        self.dynamic_lds_limit = self.max_dynamic_lds  # as the caller set it; no launch minds it
        self._spans = [(slice(p.offset, p.offset + p.size), p.size) for p in self.parameters]
        self._pointers = struct.Struct(f"{len(self.parameters)}P")
        # Launches repeat their shapes, so each is checked once.
        self._shapes: dict[tuple[Dim3, Dim3, int, int, int], Dispatch] = {}

    def pack(self, values: Sequence[bytes]) -> bytes:
        """Lays out one value for each of `parameters`."""
        packed = bytearray(self.argument_bytes)
        for parameter, value in zip(self.parameters, values, strict=True):
            if len(value) != parameter.size:
                raise self._refusal(f"an argument of {parameter.size} bytes was given {len(value)}")
            packed[parameter.offset : parameter.offset + parameter.size] = value
        return bytes(packed)

    def gather(self, pointers: int) -> bytes:
        """Lays out the values that a C array of pointers leads to."""
        packed = bytearray(self.argument_bytes)
        addresses = self._pointers.unpack_from(MEMORY, pointers) if self._spans else ()
        for (span, size), address in zip(self._spans, addresses, strict=True):
            if not address:
                raise self._refusal("the pointer to an argument is null", BadArguments)
            packed[span] = MEMORY[address : address + size]
        return bytes(packed)

    def launch(
        self,
        groups: Dim3,
        block: Dim3,
        arguments: bytes,
        dynamic_lds: int = 0,
        *,
        cooperative: bool = False,
    ) -> Launch:
        """Returns the command, or raises `LaunchError`. `arguments` has `argument_bytes`."""
        device = self.device  # whose reset moves the buffers that hidden arguments point to
        key = (groups, block, dynamic_lds, device.stack_bytes, device.resets)
        shape = self._shapes.get(key)
        if shape is None:
            grid = (groups[0] * block[0], groups[1] * block[1], groups[2] * block[2])
            shape = self._shape(grid, block, dynamic_lds)
            if len(self._shapes) >= _REMEMBERED_SHAPES:
                self._shapes.clear()
            self._shapes[key] = shape
        kernel, image, grid, _, lds, scratch, hidden, _ = shape
        dispatch = Dispatch(
            kernel, image, grid, block, lds, scratch, arguments + hidden, cooperative
        )
        if cooperative:
            self._check_residency(dispatch, prod(groups), dynamic_lds)
        return Launch(self, dispatch)

    def launch_workitems(
        self, grid: Dim3, block: Dim3, arguments: bytes, dynamic_lds: int = 0
    ) -> Launch:
        """Returns the command for a grid in work-items, whose last workgroups may be partial."""
        shape = self._shape(grid, block, dynamic_lds)
        return Launch(self, shape._replace(arguments=arguments + shape.arguments))

    @property
    def multiprocessors(self) -> int:
        """What ROCm's occupancy calls count for this kernel: WGPs, or in CU mode CUs."""
        gpu = self.device.gpu
        return gpu.multiprocessors if self.kernel.descriptor.wgp_mode else gpu.compute_units

    def resident_workgroups(self, workgroup_size: int, dynamic_lds: int = 0) -> int:
        """Returns how many one of `multiprocessors` holds, by the count of those calls."""
        lds_bytes = self.kernel.descriptor.lds_bytes + dynamic_lds
        most = self._admitted(workgroup_size, lds_bytes)
        # ROCm shares out one workgroup's largest LDS, which is half of what a WGP has.
        return min(most, self.device.gpu.max_lds_bytes // lds_bytes) if lds_bytes else most

    def resident_workitems(self) -> int:
        """Returns how many the registers of one of `multiprocessors` hold."""
        wave_size = self.kernel.descriptor.wave_size
        return self._admitted(wave_size, 0) * wave_size

    def _admitted(self, workgroup_size: int, lds_bytes: int) -> int:
        descriptor = self.kernel.descriptor
        return occupancy(
            self.device.gpu,
            vgprs=descriptor.vgprs,
            sgprs=self.kernel.sgprs_used,
            lds_bytes=lds_bytes,
            workgroup_size=workgroup_size,
            wave_size=descriptor.wave_size,
            wgp_mode=descriptor.wgp_mode,
        ).workgroups

    def largest_cooperative_grid(self, workgroup_size: int, dynamic_lds: int) -> int:
        return self.resident_workgroups(workgroup_size, dynamic_lds) * self.multiprocessors

    def _shape(self, grid: Dim3, block: Dim3, dynamic_lds: int) -> Dispatch:
        """Returns a dispatch with only the hidden arguments."""
        self.check(grid, block, dynamic_lds)
        descriptor = self.kernel.descriptor
        scratch = descriptor.scratch_bytes
        if descriptor.dynamic_stack:
            most = self.device.gpu.max_scratch_bytes(descriptor.wave_size)
            scratch = min(max(scratch, self.device.stack_bytes), most)
        return Dispatch(
            self.kernel,
            self.image.address,
            grid,
            block,
            descriptor.lds_bytes + dynamic_lds,
            scratch,
            self.hidden.for_shape(self.device, grid, block, dynamic_lds),
        )

    def check(self, grid: Dim3, block: Dim3, dynamic_lds: int) -> None:
        """Raises `LaunchError` for a shape that the kernel cannot have. `grid` is in work-items."""
        gpu, kernel = self.device.gpu, self.kernel
        threads = prod(block)
        if min(block) < 1 or threads > gpu.max_workgroup_size:
            raise self._refusal(
                f"a block of {shape_text(block)} threads; {gpu.target} allows 1 to "
                f"{gpu.max_workgroup_size} in all",
                EmptyLaunch if min(block) < 1 else BlockTooLarge,
            )
        limits = gpu.max_grid_workgroups
        for axis, items, size, most in zip("xyz", grid, block, limits, strict=True):
            # Such hardware passes the IDs in y and z in the two halves of one register.
            if gpu.features.architected_sgprs and axis != "x" and items > size * most:
                raise self._refusal(
                    f"a grid of {ceil_div(items, size)} blocks in {axis}; "
                    f"{gpu.target} allows {most} there, and more only in x",
                    GridTooLarge,
                )
            if not 1 <= items <= gpu.max_grid_workitems:
                raise self._refusal(
                    f"a grid of {ceil_div(items, size)} blocks of {size} threads in {axis}; "
                    f"{gpu.target} allows 1 to {gpu.max_grid_workitems} threads in each dimension",
                    EmptyLaunch if items < 1 else GridTooLarge,
                )
        if not 0 <= dynamic_lds <= self.max_dynamic_lds:
            raise self._refusal(
                f"{kernel.descriptor.lds_bytes} bytes of static and {dynamic_lds} of dynamic "
                f"shared memory (LDS); {gpu.target} has {gpu.max_lds_bytes} for a block",
                TooMuchLds,
            )
        if threads > kernel.max_workgroup_size:
            raise self._refusal(
                f"a block of {threads} threads, but its launch bounds allow "
                f"{kernel.max_workgroup_size}",
                ExceedsLaunchBounds,
            )
        if kernel.required_workgroup_size not in (None, block):
            raise self._refusal(
                f"a block of {shape_text(block)} threads, but it was compiled for exactly "
                f"{shape_text(kernel.required_workgroup_size or block)}",
                ExceedsLaunchBounds,
            )

    def most_groups(self, block: Dim3) -> list[int]:
        """Returns how many workgroups `check` is sure to let such a launch have along each axis."""
        gpu = self.device.gpu
        pairs = zip(gpu.max_grid_workgroups, block, strict=True)
        return [min(most, gpu.max_grid_workitems // size) for most, size in pairs]

    def _check_residency(self, dispatch: Dispatch, groups: int, dynamic_lds: int) -> None:
        most = self.largest_cooperative_grid(prod(dispatch.block), dynamic_lds)
        holder = f"the {self.device.gpu.product}"
        backend_limit = self.device.backend.resident_workgroups(dispatch)
        if backend_limit is not None and backend_limit < most:
            most, holder = backend_limit, f"the {self.device.backend_name} back end"
        if groups > most:
            raise self._refusal(
                f"a cooperative grid of {groups} blocks, but {holder} keeps {most} resident",
                CooperativeGridTooLarge,
            )

    def _refusal(self, reason: str, kind: type[LaunchError] = LaunchError) -> LaunchError:
        error = kind(f"cannot launch {self.kernel.display_name}: {reason}")
        note_failure("the launch", error, is_launch=True)
        return error


def shape_text(shape: Dim3) -> str:
    return "x".join(map(str, shape))

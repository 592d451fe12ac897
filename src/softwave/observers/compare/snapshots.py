"""Snapshots of the memory that each dispatch can reach, and of what each copy reads."""

from __future__ import annotations

import os
import time
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from typing import TYPE_CHECKING

from softwave.arithmetic import ceil_div
from softwave.errors import KernelFault
from softwave.observers.compare.buffers import Buffer, Buffers
from softwave.observers.compare.events import (
    Copied,
    Dispatched,
    FoundPointer,
    PassedArgument,
    ReachedBuffer,
    Snapshot,
)
from softwave.observers.compare.store import PIECE_BYTES, Full, Store
from softwave.runtime.module import MANAGED_SUFFIX

if TYPE_CHECKING:
    from pathlib import Path

    from softwave.backends.interface import Dispatch, Marker, Region
    from softwave.codeobject.code_object import Kernel
    from softwave.runtime.packets import DeviceView

MOST_BUFFERS = 4096


class Snapshots:
    """Writes the snapshots of one process to its store."""

    def __init__(self, folder: Path) -> None:
        self.store = Store(folder)
        self.buffers = Buffers()
        self.descriptions: dict[Kernel, list[tuple[str, str]]] = {}
        self.stopped = False

    def attempt(self, step: Callable[[], None]) -> None:
        """Records a step, unless a limit has been passed: then the program goes on unrecorded."""
        with self.buffers.lock:
            try:
                if not self.stopped:
                    step()
            except (Full, OSError) as error:
                self.stopped = True
                reason = str(error)
                if isinstance(error, OSError):
                    reason = f"a snapshot failed ({error.strerror}); set TMPDIR to a larger disk"
                with suppress(OSError):
                    self.store.stop(reason)

    def snapshot(self, buffer: Buffer, start: int, size: int) -> Snapshot:
        return tuple(map(self.store.keep, self.buffers.pieces(buffer, start, size)))

    def copied(self, source: Region, width: int, rows: int) -> None:
        """Records a copy's source: that is a result, whichever dispatches made it."""
        if buffer := self.buffers.table().find(source.address):
            room = buffer.address + buffer.size - source.address
            size = min((rows - 1) * source.pitch + width, room)
            after = self.snapshot(buffer, source.address, size)
            self.store.add(Copied(time.monotonic_ns(), buffer.number, source.address, size, after))


snapshots_in = cache(Snapshots)
os.register_at_fork(after_in_child=snapshots_in.cache_clear)


class DispatchSnapshots:
    """The memory that one dispatch can reach, before and after it.

    A route leads to each buffer: an argument or a variable, then the offsets of pointers.
    """

    def __init__(self, snapshots: Snapshots, device: DeviceView, dispatch: Dispatch) -> None:
        self._snapshots, self._device, self._dispatch = snapshots, device, dispatch
        self._described = snapshots.descriptions.get(dispatch.kernel)
        self._reached: dict[Buffer, list[str]] = {}
        self._event: Dispatched | None = None

    def begin(self) -> None:
        buffers, store, dispatch = self._snapshots.buffers, self._snapshots.store, self._dispatch
        kernel = dispatch.kernel
        variables = buffers.variables(dispatch, self._device.backend)
        table = buffers.table()
        pending: list[tuple[list[int | str], int, Buffer]] = []
        arguments, pointers = [], []
        own = kernel.parameters
        for index, each in enumerate(own):
            name, type_name = self._described[index] if self._described else ("", each.type_name)
            value = dispatch.arguments[each.offset : each.offset + each.size]
            arguments.append(PassedArgument(name or each.name, type_name, each.kind, value.hex()))
            for at in range(0, each.size - 7, 8):
                for _, address, buffer in table.pointers(value[at : at + 8]):
                    route = [index] if each.kind == "global_buffer" else [index, at]
                    pending.append((list(route), address, buffer))
        pending += [([name], each.address, each) for name, each in variables.items()]
        # These are pointers only in the code object, and not in the source.
        managed = [[name] for name in variables if name + MANAGED_SUFFIX in variables]
        known = {buffer for *_, buffer in pending}
        for way, address, buffer in pending:  # which grows
            pointers.append(FoundPointer(tuple(way), buffer.number, address))
            if buffer in self._reached:
                continue
            if len(known) > MOST_BUFFERS + len(variables):
                raise Full(f"a dispatch reaches over {MOST_BUFFERS} buffers; use a smaller input")
            if buffer.size > store.limit_bytes:
                raise Full(
                    f"a buffer has {ceil_div(buffer.size, 1 << 20)} MiB; raise --limit above that"
                )
            digests = self._reached[buffer] = []
            for piece in buffers.pieces(buffer, buffer.address, buffer.size):
                start = buffer.address + len(digests) * PIECE_BYTES - address
                digests.append(store.keep(piece))
                for at, pointer, target in table.pointers(piece):
                    if target not in known:
                        known.add(target)
                        # Past a few steps, the start and the end tell enough.
                        onward = way if way in managed else [*way[:4], start + at]
                        pending.append((onward, pointer, target))
        self._event = Dispatched(
            time=time.monotonic_ns(),
            kernel=kernel.name,
            code=store.keep_code(kernel.code_object),
            gpu=self._device.gpu.selector,
            wave_size=kernel.descriptor.wave_size,
            grid=dispatch.grid,
            block=dispatch.block,
            image=dispatch.image,
            dynamic_lds=dispatch.lds_bytes - kernel.descriptor.lds_bytes,
            stack_bytes=dispatch.scratch_bytes,
            is_cooperative=dispatch.cooperative,
            arguments=arguments,
            pointers=pointers,
            high_halves=table.high_halves,
            buffers=[],
        )

    def end(self, marker: Marker) -> None:
        assert self._event, "`begin` comes first"
        try:
            marker.synchronize()
        except KernelFault as fault:
            self._event.fault = str(fault)
        for buffer, before in self._reached.items():
            place = buffer.number, buffer.address, buffer.size
            after = self._snapshots.snapshot(buffer, buffer.address, buffer.size)
            self._event.buffers.append(
                ReachedBuffer(*place, buffer.is_shared, tuple(before), after)
            )
        self._event.seconds = (time.monotonic_ns() - self._event.time) / 1e9
        self._snapshots.store.add(self._event)

"""Runs a process's commands one at a time, with a snapshot before and after each dispatch.

The host waits for each command, so nothing else changes memory meanwhile. But a host function or a
kernel that polls may itself be waiting for the host or for another stream, so while there is one of
those, the host's patience is limited.
"""

from __future__ import annotations

import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache, partial
from threading import RLock
from typing import TYPE_CHECKING, Any, cast

from softwave.errors import KernelFault
from softwave.observers.compare.buffers import Buffer, Buffers
from softwave.observers.compare.store import PIECE_BYTES, Full, Store
from softwave.runtime.module import MANAGED_SUFFIX

if TYPE_CHECKING:
    from pathlib import Path

    from softwave.backends.cpu.backend import CpuBackend
    from softwave.backends.interface import Dispatch, Marker, Region
    from softwave.codeobject.kernel import Kernel
    from softwave.runtime.device import Device
    from softwave.runtime.stream import Stream

MOST_BUFFERS = 4096
_FIRST_PATIENCE, _LEAST_PATIENCE, _LONGEST_NAP = 3.0, 0.05, 0.002  # seconds


class Recorder:
    """One for the process."""

    def __init__(self, folder: Path) -> None:
        self.store = Store(folder)
        self.buffers = Buffers()
        self.descriptions: dict[Kernel, list[tuple[str, str]]] = {}
        self.turn = RLock()
        self.patience = _FIRST_PATIENCE
        self.may_block: set[RecordedQueue] = set()  # until each is next seen idle
        self.stopped = False

    def attempt(self, step: Callable[[], None]) -> None:
        """Past a limit, the program goes on unrecorded."""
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

    def snapshot(self, buffer: Buffer, start: int, size: int) -> list[str]:
        return [self.store.keep(piece) for piece in self.buffers.pieces(buffer, start, size)]

    def copied(self, source: Region, width: int, rows: int) -> None:
        """What the program takes from a buffer is a result, whichever dispatches made it."""
        if buffer := self.buffers.table().find(source.address):
            room = buffer.address + buffer.size - source.address
            size = min((rows - 1) * source.pitch + width, room)
            event = {"copy": buffer.number, "address": source.address, "size": size}
            after = self.snapshot(buffer, source.address, size)
            self.store.add({**event, "time": time.monotonic_ns(), "after": after})


recorder_in = cache(Recorder)
os.register_at_fork(after_in_child=recorder_in.cache_clear)


class _Recording:
    """Of one dispatch. A route leads to a buffer: an argument or a variable, then byte offsets."""

    def __init__(self, recorder: Recorder, device: Device, dispatch: Dispatch) -> None:
        self._recorder, self._device, self._dispatch = recorder, device, dispatch
        self._described = recorder.descriptions.get(dispatch.kernel)
        self._reached: dict[Buffer, list[str]] = {}
        self._pointers: list[tuple[list[int | str], int, int]] = []
        self._event: dict[str, Any] = {}

    def begin(self) -> None:
        buffers, store, dispatch = self._recorder.buffers, self._recorder.store, self._dispatch
        kernel = dispatch.kernel
        variables = buffers.variables(dispatch, self._device.backend)
        table = buffers.table()
        pending: list[tuple[list[int | str], int, Buffer]] = []
        parameters = []
        own = kernel.parameters
        for index, each in enumerate(own):
            name, type_name = self._described[index] if self._described else ("", each.type_name)
            value = dispatch.arguments[each.offset : each.offset + each.size]
            parameters.append((name or each.name, type_name, each.kind, value.hex()))
            for at in range(0, each.size - 7, 8):
                for _, address, buffer in table.pointers(value[at : at + 8]):
                    route = [index] if each.kind == "global_buffer" else [index, at]
                    pending.append((list(route), address, buffer))
        pending += [([name], each.address, each) for name, each in variables.items()]
        # These are pointers only in the code object, and not in the source.
        managed = [[name] for name in variables if name + MANAGED_SUFFIX in variables]
        known = {buffer for *_, buffer in pending}
        for way, address, buffer in pending:  # which grows
            self._pointers.append((way, buffer.number, address))
            if buffer in self._reached:
                continue
            if len(known) > MOST_BUFFERS + len(variables):
                raise Full(f"a dispatch reaches over {MOST_BUFFERS} buffers; use a smaller input")
            if buffer.size > store.limit_bytes:
                raise Full(f"a buffer has {-(-buffer.size >> 20)} MiB; raise --limit above that")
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
        self._event = {
            "time": time.monotonic_ns(),
            "kernel": kernel.name,
            "code": kernel.code_object.digest[:16],
            "gpu": self._device.gpu.selector,
            "wave_size": kernel.descriptor.wave_size,
            "grid": dispatch.grid,
            "block": dispatch.block,
            "parameters": parameters,
            "pointers": self._pointers,
            "windows": table.windows,
        }

    def end(self, marker: Marker) -> None:
        try:
            marker.synchronize()
        except KernelFault as fault:
            self._event["fault"] = str(fault)
        self._event["buffers"] = [
            (
                *(buffer.number, buffer.address, buffer.size, buffer.is_shared, before),
                self._recorder.snapshot(buffer, buffer.address, buffer.size),
            )
            for buffer, before in self._reached.items()
        ]
        self._recorder.store.add(self._event)


def _may_block(device: Device, dispatch: Dispatch) -> bool:
    """Only the CPU back end finds out which kernels poll."""
    if device.backend_name != "cpu":
        return True
    return bool(cast("CpuBackend", device.backend).plan(dispatch)[0].may_spin)


class RecordedQueue:
    def __init__(self, stream: Stream, recorder: Recorder) -> None:
        self._stream, self._recorder = stream, recorder
        self._queue = queue = stream.queue
        self._is_given_up = False  # until it is next seen idle
        self.mark: Callable[[], Marker] = queue.mark
        self.wait: Callable[[Marker], None] = queue.wait
        self.idle: Callable[[], bool] = queue.idle
        self.synchronize: Callable[[], None] = queue.synchronize
        self.close: Callable[[], None] = queue.close

    def launch(self, dispatch: Dispatch) -> None:
        device = self._stream.device
        device.backend.prepare(dispatch)
        if any(each.kind == "hidden_hostcall_buffer" for each in dispatch.kernel.arguments):
            device.listener.serve(self._stream)  # the runtime would ask only after our wait
        recording = _Recording(self._recorder, device, dispatch)
        with self._recorder.turn:
            with self._waited_for():
                self._in_order(recording.begin)
                if _may_block(device, dispatch):
                    self._recorder.may_block.add(self)
                self._queue.launch(dispatch)
                marker = self._queue.mark()
            self._in_order(partial(recording.end, marker))

    def copy(self, to: Region, source: Region, width: int, rows: int = 1) -> None:
        with self._waited_for():
            self._in_order(partial(self._recorder.copied, source, width, rows))
            self._queue.copy(to, source, width, rows)

    def fill(self, to: Region, pattern: bytes, width: int, rows: int = 1) -> None:
        with self._waited_for():
            self._queue.fill(to, pattern, width, rows)

    def call(self, function: Callable[[], None]) -> None:
        with self._waited_for():
            self._recorder.may_block.add(self)
            self._queue.call(function)

    def _in_order(self, step: Callable[[], None]) -> None:
        if self._queue.idle():
            self._recorder.attempt(step)
        elif not self._recorder.stopped:
            self._queue.call(partial(self._recorder.attempt, step))

    @contextmanager
    def _waited_for(self) -> Iterator[None]:
        with self._recorder.turn:
            self._settle()  # even a marker keeps a card's queue busy for a moment
            yield
            self._settle()

    def _settle(self) -> None:
        recorder, start = self._recorder, time.monotonic()
        recorder.may_block -= {each for each in recorder.may_block if each.idle()}
        if not (recorder.may_block or recorder.stopped or self._queue.idle()):
            with suppress(KernelFault):  # the program hears of it at its own next wait
                self._queue.synchronize()
        while not self._queue.idle():
            if self._is_given_up or recorder.stopped:
                return
            if (waited := time.monotonic() - start) > recorder.patience:
                self._is_given_up = True
                recorder.patience = max(recorder.patience / 2, _LEAST_PATIENCE)
            time.sleep(min(waited / 8, _LONGEST_NAP))
        self._is_given_up = False

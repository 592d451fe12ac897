"""Queues and markers over the native scheduler."""

from __future__ import annotations

import ctypes
from collections.abc import Callable
from typing import TYPE_CHECKING

from softwave.backends.blocking import blocked_until
from softwave.backends.callbacks import Callbacks
from softwave.backends.cpu import native_library
from softwave.backends.cpu.native_library import native
from softwave.errors import OutOfMemoryError

if TYPE_CHECKING:
    from softwave.backends.cpu.backend import CpuBackend
    from softwave.backends.interface import Dispatch, Marker, Region

_WAIT_SLICE_NANOSECONDS = 50_000_000  # between chances for a signal handler to run
_LONGEST_BACKLOG = 16384  # each queued launch holds a page


def _queued(result: object) -> None:
    if not result:
        raise OutOfMemoryError("the host has no memory left to queue a command")


class CpuMarker:
    def __init__(self, backend: CpuBackend) -> None:
        self._backend = backend
        self._drop = native().sw_drop_marker
        self.handle: int = native().sw_new_marker()
        _queued(self.handle)
        self._state = native_library.Marker.from_address(self.handle)

    def __del__(self) -> None:
        if self.handle:
            self._drop(self.handle)

    def reached(self) -> bool:
        return bool(self._state.reached)

    def wait(self) -> None:
        if native().sw_await(self.handle, waited := _WAIT_SLICE_NANOSECONDS):
            return
        with blocked_until(self.reached):
            while not native().sw_await(self.handle, _WAIT_SLICE_NANOSECONDS):
                waited += _WAIT_SLICE_NANOSECONDS
                self._backend.tiers.hurry(waited)

    def synchronize(self) -> None:
        self.wait()
        self._backend.raise_fault()

    def nanoseconds_since(self, earlier: Marker) -> int:
        assert isinstance(earlier, CpuMarker)
        return int(self._state.nanoseconds - earlier._state.nanoseconds)


class CpuQueue:
    def __init__(self, backend: CpuBackend) -> None:
        self._backend = backend
        self._native = native()
        self._handle = self._native.sw_open_queue(backend.handle)
        _queued(self._handle)
        self._callbacks = Callbacks()
        self._launches = 0

    def launch(self, dispatch: Dispatch) -> None:
        launch, packet, sites = self._backend.plan(dispatch)
        if observer := self._backend.observer:
            launch = native_library.Launch.from_buffer_copy(launch)
            launch.watcher = observer.watch(self, dispatch, sites)
        block = packet + dispatch.arguments
        _queued(self._native.sw_launch(self._handle, ctypes.addressof(launch), block, len(block)))
        self._launches += 1
        if not self._launches % 1024 and self._native.sw_backlog(self._handle) > _LONGEST_BACKLOG:
            self.mark().wait()

    def copy(self, to: Region, source: Region, width: int, rows: int = 1) -> None:
        _queued(self._native.sw_transfer(self._handle, *to, *source, width, rows, 0))

    def fill(self, to: Region, pattern: bytes, width: int, rows: int = 1) -> None:
        dword = int.from_bytes((pattern * 4)[:4], "little")
        _queued(self._native.sw_transfer(self._handle, *to, 0, 0, width, rows, dword))

    def mark(self) -> CpuMarker:
        marker = CpuMarker(self._backend)
        _queued(self._native.sw_mark(self._handle, marker.handle))
        return marker

    def wait(self, marker: Marker) -> None:
        assert isinstance(marker, CpuMarker)
        _queued(self._native.sw_hold(self._handle, marker.handle))

    def call(self, function: Callable[[], None]) -> None:
        ready, done = self.mark(), CpuMarker(self._backend)
        self.wait(done)
        self._callbacks.run(ready.wait, function, lambda: self._native.sw_reach_marker(done.handle))

    def idle(self) -> bool:
        return not (self._handle and self._native.sw_backlog(self._handle))

    def synchronize(self) -> None:
        if not self.idle():
            self.mark().wait()
        self._backend.raise_fault()

    def close(self) -> None:
        handle, self._handle = self._handle, None
        if handle:
            self._backend.retire(self, handle)

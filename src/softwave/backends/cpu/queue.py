"""Queues and markers over the native scheduler."""

from __future__ import annotations

import ctypes
import weakref
from collections import deque
from collections.abc import Callable, Sequence
from itertools import pairwise
from threading import RLock
from typing import TYPE_CHECKING

from softwave.backends.blocking import blocked_until
from softwave.backends.callbacks import Callbacks
from softwave.backends.cpu import native_library
from softwave.backends.cpu.native_library import NativeLaunch, native
from softwave.backends.faults import Fault, FaultKind
from softwave.errors import KernelFault, OutOfMemoryError, SetupError
from softwave.native import fields_of

if TYPE_CHECKING:
    from softwave.backends.cpu.memory import HostMemory
    from softwave.backends.cpu.planner import CpuPlan, Planner
    from softwave.backends.interface import Dispatch, Marker, Region
    from softwave.targets import Gpu

_WAIT_SLICE_NANOSECONDS = 50_000_000  # between chances for a signal handler to run


def _queued(result: object) -> None:
    if not result:
        raise OutOfMemoryError("the host has no memory left to queue a command")


class Watcher(ctypes.Structure):
    """`struct watcher` of native/probes.h, which follows one dispatch for one observer."""

    _fields_ = (
        *fields_of(ctypes.c_void_p, "begin_dispatch begin_group end_group end_dispatch"),
        *fields_of(ctypes.c_bool, "skips one_thread"),
        ("next", ctypes.c_void_p),
    )


class Scheduler:
    """One device's worker threads, its queues, and the fault that stops them."""

    def __init__(
        self, planner: Planner, memory: HostMemory, gpu: Gpu, threads: int, index: int
    ) -> None:
        self.planner, self._memory, self._index = planner, memory, index
        self.handle: int = native().sw_open_device(threads, index, gpu.max_lds_bytes)
        if not self.handle:
            raise SetupError("no thread could be started: raise the limit on processes (ulimit -u)")
        weakref.finalize(self, native().sw_close_device, self.handle).atexit = False
        self._state = native_library.NativeDevice.from_address(self.handle)
        self._lock = RLock()
        self._queues: weakref.WeakSet[CpuQueue] = weakref.WeakSet()
        self._draining: deque[CpuMarker] = deque()  # the ends of closed queues
        self._fault: KernelFault | None = None

    def open_queue(self) -> CpuQueue:
        queue = CpuQueue(self)
        with self._lock:
            self._queues.add(queue)
        return queue

    def retire(self, queue: CpuQueue, handle: int) -> None:
        end = CpuMarker(self)
        native().sw_mark(handle, end.handle)
        native().sw_close_queue(handle)
        with self._lock:
            self._queues.discard(queue)
            self._draining.append(end)
            while self._draining and self._draining[0].reached():
                self._draining.popleft()

    def raise_fault(self) -> None:
        state = self._state
        if not state.stop or not state.kind:
            return
        if self._fault is None:
            kernel = self.planner.kernel(state.kernel)
            workitem = state.wave * kernel.descriptor.wave_size + state.lane
            x, y, z = state.group
            fault = Fault(
                FaultKind(state.kind), kernel, state.pc, (x, y, z), workitem, state.address
            )
            error = fault.exception(self._memory.describe(state.address, self._index))
            self._fault = self._fault or error  # another thread may have been quicker
        raise self._fault.with_traceback(None)

    def reset(self) -> None:
        native().sw_set_stop(self.handle, 1)
        with self._lock:
            ends = [*self._draining, *(queue.mark() for queue in self._queues)]
        for end in ends:
            end.wait()
        native().sw_set_stop(self.handle, 0)
        self._fault = None


class CpuMarker:
    def __init__(self, scheduler: Scheduler, handle: int = 0) -> None:
        self._scheduler = scheduler
        self._drop = native().sw_drop_marker
        self.handle: int = handle or native().sw_new_marker()
        _queued(self.handle)
        self._state = native_library.NativeMarker.from_address(self.handle)

    def __del__(self) -> None:
        if self.handle:
            self._drop(self.handle)

    def reached(self) -> bool:
        # The native call gives a true answer acquire ordering.
        return bool(self._state.reached and native().sw_await(self.handle, 0))

    def wait(self) -> None:
        if native().sw_await(self.handle, _WAIT_SLICE_NANOSECONDS):
            return
        with blocked_until(self.reached):
            while not native().sw_await(self.handle, _WAIT_SLICE_NANOSECONDS):
                pass

    def synchronize(self) -> None:
        self.wait()
        self._scheduler.raise_fault()

    def nanoseconds_since(self, earlier: Marker) -> int:
        assert isinstance(earlier, CpuMarker)
        return int(self._state.nanoseconds - earlier._state.nanoseconds)


class CpuQueue:
    def __init__(self, scheduler: Scheduler) -> None:
        self._scheduler = scheduler
        self._native = native()
        self.handle: int = self._native.sw_open_queue(scheduler.handle)
        _queued(self.handle)
        self._plan = scheduler.planner.plan
        self._callbacks = Callbacks()
        self._calling = RLock()  # keeps the functions in the order of their holds
        self._launches = 0

    def launch(self, dispatch: Dispatch) -> None:
        plan = self._plan(dispatch)
        self._submit(plan.launch, plan.packet + dispatch.arguments)

    def launch_watched(self, dispatch: Dispatch, plan: CpuPlan, watchers: Sequence[int]) -> None:
        launch = NativeLaunch.from_buffer_copy(plan.launch)
        launch.watcher = watchers[0]
        for watcher, following in pairwise(watchers):
            Watcher.from_address(watcher).next = following
        self._submit(launch, plan.packet + dispatch.arguments)

    def _submit(self, launch: NativeLaunch, block: bytes) -> None:
        _queued(self._native.sw_launch(self.handle, ctypes.addressof(launch), block, len(block)))
        self._launches += 1
        if not self._launches % 32 and self._native.sw_is_full(self.handle):
            self.mark().wait()

    def copy(self, to: Region, source: Region, width: int, rows: int = 1) -> None:
        _queued(self._native.sw_transfer(self.handle, *to, *source, width, rows, 0))

    def fill(self, to: Region, pattern: bytes, width: int, rows: int = 1) -> None:
        dword = int.from_bytes((pattern * 4)[:4], "little")
        _queued(self._native.sw_transfer(self.handle, *to, 0, 0, width, rows, dword))

    def mark(self) -> CpuMarker:
        marker = CpuMarker(self._scheduler)
        _queued(self._native.sw_mark(self.handle, marker.handle))
        return marker

    def wait(self, marker: Marker) -> None:
        assert isinstance(marker, CpuMarker)
        _queued(self._native.sw_hold(self.handle, marker.handle))

    def call(self, function: Callable[[], None]) -> None:
        with self._calling:
            ready, done = self.mark(), CpuMarker(self._scheduler)
            self.wait(done)
            self._callbacks.run(
                ready.wait, function, lambda: self._native.sw_reach_marker(done.handle)
            )

    def idle(self) -> bool:
        return not (self.handle and self._native.sw_backlog(self.handle))

    def synchronize(self) -> None:
        if not self.idle():
            self.mark().wait()
        self._scheduler.raise_fault()

    def close(self) -> None:
        handle, self.handle = self.handle, 0
        if handle:
            self._scheduler.retire(self, handle)

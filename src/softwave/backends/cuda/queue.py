"""Queues as CUDA streams, and markers as CUDA events."""

from __future__ import annotations

import ctypes
import time
from collections.abc import Callable, Iterator, Sequence
from threading import RLock, get_native_id
from typing import TYPE_CHECKING, Any, Protocol

from softwave.backends.callbacks import Callbacks
from softwave.backends.cuda.native_library import NativeMarker, native
from softwave.backends.interface import Region
from softwave.errors import OutOfMemoryError

if TYPE_CHECKING:
    from softwave.backends.cuda.driver import Card
    from softwave.backends.cuda.holds import Holds
    from softwave.backends.cuda.registrations import Registrations
    from softwave.backends.interface import Dispatch, Marker

_NON_BLOCKING = 1
_AT_LEAST = 0
_SPIN_SECONDS, _NAP_SECONDS = 0.005, 0.0002

_Part = tuple[Sequence[Region], int, int]  # with its width and rows


class QueueOwner(Protocol):
    """What queues and markers call back in their back end."""

    card: Card
    holds: Holds
    registrations: Registrations

    def submit(self, function: str, *arguments: object) -> Any: ...

    def launch(self, dispatch: Dispatch, queue: CudaQueue) -> None: ...

    def new_counter(self) -> int: ...

    def raise_fault(self) -> None: ...


def _moved(regions: Sequence[Region], columns: int, rows: int) -> list[Region]:
    return [Region(each.address + columns + rows * each.pitch, each.pitch) for each in regions]


def poll(done: Callable[[], bool]) -> None:
    """Waits by polling, as a signal cannot interrupt the driver's own waits."""
    start = time.monotonic()
    while not done():
        if time.monotonic() - start > _SPIN_SECONDS:
            time.sleep(_NAP_SECONDS)


class CudaMarker:
    """Holds one reference to a `struct marker` of native/replays.c."""

    def __init__(self, backend: QueueOwner, handle: int) -> None:
        self._backend, self._handle, self._drop = backend, handle, native().sw_drop_marker
        state = NativeMarker.from_address(handle)
        if not state.event:
            state.event = int(backend.submit("cuEventCreate", 0) or 0)
        self.event = state.event

    def __del__(self) -> None:
        self._drop(self._handle)

    def reached(self) -> bool:
        return self._backend.submit("cuEventQuery", self.event) is not False

    def wait(self) -> None:
        poll(self.reached)

    def synchronize(self) -> None:
        self.wait()
        self._backend.raise_fault()

    def nanoseconds_since(self, earlier: Marker) -> int:
        assert isinstance(earlier, CudaMarker)
        return round(
            1e6 * (self._backend.submit("cuEventElapsedTime", earlier.event, self.event) or 0)
        )


class CudaQueue:
    def __init__(self, backend: QueueOwner) -> None:
        self._backend = backend
        self._submit = backend.submit
        self.stream = self._submit("cuStreamCreate", _NON_BLOCKING)
        self._callbacks = Callbacks()
        # A launch may be several of CUDA's, and no other thread's command may come between those.
        self._turn = RLock()  # taken before the lock of `Holds`
        self._first_user, self.is_shared = 0, False  # among threads
        self._calls = 0
        self._calls_done = 0  # the address of a counter that the stream can wait for

    def note_user(self) -> None:
        """Waits for the calling thread's turn. From then on, C may replay its commands."""
        with self._turn:
            self._first_user = self._first_user or get_native_id()
            self.is_shared |= self._first_user != get_native_id()

    def launch(self, dispatch: Dispatch) -> None:
        with self._turn:
            self.note_user()
            self._backend.launch(dispatch, self)

    def _parts(self, regions: Sequence[Region], width: int, rows: int) -> Iterator[_Part]:
        """Cuts a transfer wherever one of its sides enters or leaves pinned pages."""
        room = self._backend.registrations.room_before_edge
        if rows == 1:
            done = 0
            while done < width:
                size = min(room(each.address + done, width - done) for each in regions)
                yield _moved(regions, done, 0), size, 1
                done += size
            return
        spans = [(each.address, (rows - 1) * each.pitch + width) for each in regions]
        if any(room(address, size) < size for address, size in spans):
            yield from self._parts(regions, width, rows // 2)
            yield from self._parts(_moved(regions, 0, rows // 2), width, rows - rows // 2)
        else:
            yield regions, width, rows

    def copy(self, to: Region, source: Region, width: int, rows: int = 1) -> None:
        if width and rows:
            for (here, there), part_width, part_rows in self._parts((to, source), width, rows):
                self._copy_part(here, there, part_width, part_rows)

    def _copy_part(self, to: Region, source: Region, width: int, rows: int) -> None:
        self.note_user()  # the turn is not held, as a pageable copy waits for all earlier work
        if rows == 1:
            self._submit("cuMemcpyAsync", to.address, source.address, width, self.stream)
            return
        api = self._backend.card.api
        shape = api.CUDA_MEMCPY2D()
        shape.srcMemoryType = shape.dstMemoryType = api.CUmemorytype.CU_MEMORYTYPE_UNIFIED
        shape.dstDevice, shape.dstPitch = to
        shape.srcDevice, shape.srcPitch = source
        shape.WidthInBytes, shape.Height = width, rows
        self._submit("cuMemcpy2DAsync", shape, self.stream)

    def fill(self, to: Region, pattern: bytes, width: int, rows: int = 1) -> None:
        size = len(pattern)
        if not width or not rows:
            return
        if (to.address | to.pitch) % size:
            for row in range(rows):
                for index in range(size):
                    column = Region(to.address + row * to.pitch + index, size)
                    self.fill(column, pattern[index : index + 1], 1, width // size)
            return
        with self._turn:
            self.note_user()
            for (here,), part_width, part_rows in self._parts((to,), width, rows):
                self._fill_part(here, pattern, part_width, part_rows)

    def _fill_part(self, to: Region, pattern: bytes, width: int, rows: int) -> None:
        size, value = len(pattern), int.from_bytes(pattern, "little")
        if rows == 1:
            self._submit(f"cuMemsetD{8 * size}Async", to.address, value, width // size, self.stream)
        else:
            self._submit(
                f"cuMemsetD2D{8 * size}Async", *to, value, width // size, rows, self.stream
            )

    def mark(self) -> CudaMarker:
        if not (handle := native().sw_new_marker()):
            raise OutOfMemoryError("the host has no memory left to queue a command")
        marker = CudaMarker(self._backend, handle)
        self._submit("cuEventRecord", marker.event, self.stream)
        return marker

    def wait(self, marker: Marker) -> None:
        assert isinstance(marker, CudaMarker)
        self._submit("cuStreamWaitEvent", self.stream, marker.event, 0)

    def call(self, function: Callable[[], None]) -> None:
        """Runs it on a thread of ours, as the driver's own callbacks may not call the driver."""
        with self._turn, self._backend.holds.lock:
            self._backend.holds.add(self, self.idle)
            self._calls_done = self._calls_done or self._backend.new_counter()
            counter = ctypes.c_uint32.from_address(self._calls_done)
            self._calls = number = self._calls + 1
            self._callbacks.run(
                self.mark().wait, function, lambda: setattr(counter, "value", number)
            )
            self._submit("cuStreamWaitValue32", self.stream, self._calls_done, number, _AT_LEAST)

    def idle(self) -> bool:
        return self.stream is None or self._submit("cuStreamQuery", self.stream) is not False

    def synchronize(self) -> None:
        poll(self.idle)
        self._backend.raise_fault()

    def close(self) -> None:
        holds = self._backend.holds
        with holds.lock:
            if self in holds and self.stream is not None:
                holds.add(self, self.mark().reached)
            stream, self.stream = self.stream, None
        if stream is not None:
            self._submit("cuStreamDestroy", stream)

"""What the runtime asks of a back end: memory, in-order queues, and kernel launches.

Addresses are plain integers in the process's one address space. Every method may be called from
any thread, and waits release the GIL.
"""

from __future__ import annotations

from collections.abc import Callable
from math import prod
from typing import NamedTuple, Protocol

from softwave.codeobject.kernel import Kernel

Dim3 = tuple[int, int, int]


class Dispatch(NamedTuple):
    """One launch, already checked against the GPU's limits."""

    kernel: Kernel
    image: int  # where the kernel's code object is loaded, in memory from `allocate`
    grid: Dim3  # in work-items; the last workgroup of a dimension may be partial
    block: Dim3
    lds_bytes: int  # static plus dynamic
    scratch_bytes: int  # per lane, with the stack where the kernel has a dynamic one
    arguments: bytes  # the whole kernarg segment, hidden arguments filled in
    cooperative: bool = False

    @property
    def shape(self) -> tuple[object, ...]:
        """The fields before the arguments, by which a back end remembers how to launch."""
        return self[:6]

    @property
    def workgroups(self) -> list[int]:
        """In each dimension."""
        return [-(-items // size) for items, size in zip(self.grid, self.block, strict=True)]

    @property
    def waves_per_group(self) -> int:
        return -(-prod(self.block) // self.kernel.descriptor.wave_size)


class Region(NamedTuple):
    """One side of a copy: rows that lie `pitch` bytes apart."""

    address: int
    pitch: int = 0


class Marker(Protocol):
    """A point in a queue."""

    def reached(self) -> bool: ...

    def synchronize(self) -> None:
        """Waits for the point. Raises the back end's `KernelFault`, if it has one."""

    def nanoseconds_since(self, earlier: Marker) -> int:
        """Wall time between two points that have both been reached."""


class Queue(Protocol):
    """Runs its commands in order, while the caller goes on. Queues run beside each other."""

    def launch(self, dispatch: Dispatch) -> None:
        """Translates the kernel on first use, and raises `UnsupportedError` if that fails."""

    def copy(self, to: Region, source: Region, width: int, rows: int = 1) -> None:
        """Either side may be any memory. The caller keeps both valid until the copy has run."""

    def fill(self, to: Region, pattern: bytes, width: int, rows: int = 1) -> None:
        """Repeats a pattern of 1, 2 or 4 bytes over `width` bytes of each row."""

    def mark(self) -> Marker: ...

    def wait(self, marker: Marker) -> None:
        """Holds later commands until a point, of any queue, is reached."""

    def call(self, function: Callable[[], None]) -> None:
        """Runs a host function on another thread; later commands wait for it."""

    def idle(self) -> bool: ...

    def synchronize(self) -> None:
        """Waits for every command so far. Raises the back end's `KernelFault`, if it has one.

        On Python's main thread a signal handler can interrupt the wait.
        """

    def close(self) -> None:
        """Frees the queue once its commands have run."""


class Backend(Protocol):
    """Runs the kernels of one simulated GPU.

    After a fault the queues skip their kernels, and every wait raises the fault until `reset`.
    Copies and fills reach a peer's device memory, but kernels only once it is shared.
    """

    name: str
    device_memory_is_host_visible: bool

    def allocate(self, size: int, *, host: bool = False) -> int:
        """Memory that kernels can reach, aligned to 256 bytes or more.

        `host` memory is coherent with the host while kernels run, and has the same address there.
        Raises `OutOfMemoryError`.
        """

    def free(self, address: int) -> None:
        """The caller has waited for the work that uses it."""

    def share(self, address: int, peers: set[int]) -> None:
        """Lets the kernels of these devices reach device memory from `allocate` too."""

    def register(self, address: int, size: int, *, exact: bool = False) -> int:
        """Lets kernels reach the caller's own memory, and returns the address that they use.

        They get whole pages, as on a card. With `exact`, no write lands outside the range;
        only a back end whose memory is visible to the host can do that.
        """

    def unregister(self, address: int, size: int, *, exact: bool = False) -> None: ...

    def reach_all_host_memory(self) -> None:
        """Lets kernels use any mapped host address, as XNACK does, or raises `UnsupportedError`."""

    def create_queue(self) -> Queue: ...

    def prepare(self, dispatch: Dispatch) -> None:
        """Translates what `launch` would, without running it."""

    def resident_workgroups(self, dispatch: Dispatch) -> int | None:
        """The most that can run at once, where the back end has a limit of its own."""

    def raise_fault(self) -> None:
        """Raises the `KernelFault` that has stopped the kernels, if any, without waiting."""

    def reset(self) -> None:
        """Stops running kernels, drops queued ones and forgets a fault, as far as it can."""

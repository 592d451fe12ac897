"""What the runtime asks of a back end: memory, in-order queues, and kernel launches.

Addresses are plain integers in the process's one address space. Every method may be called from
any thread, and waits release the GIL.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from enum import IntEnum
from math import prod
from typing import TYPE_CHECKING, NamedTuple, Protocol

from softwave.arithmetic import ceil_div

if TYPE_CHECKING:
    from ctypes import CDLL

    from softwave.codeobject.code_object import Kernel
    from softwave.lift.probes import Instrumenter
    from softwave.targets import Gpu

Dim3 = tuple[int, int, int]

PAGE_BYTES = 4096
# A running workgroup has a slot for each observer's state. Those of observers in Python come first.
MAX_WATCHERS, SLOTS_FOR_COUNTERS = 8, 5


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
        """The number of workgroups in each dimension."""
        return list(map(ceil_div, self.grid, self.block))

    @property
    def waves_per_group(self) -> int:
        return ceil_div(prod(self.block), self.kernel.descriptor.wave_size)


class Region(NamedTuple):
    """One side of a copy: rows that lie `pitch` bytes apart."""

    address: int
    pitch: int = 0


class ProbeSet:
    """One observer's probes. Two with the same key give the same code, and are equal."""

    def __init__(
        self,
        key: str,
        library: CDLL,
        instrumenter: Callable[[Kernel, Gpu], Instrumenter],
        samples: Callable[[Dispatch, object], bool] = lambda dispatch, sites: False,
    ) -> None:
        self.key = key  # all that they depend on beside the kernel, for the translation cache
        self.library = library  # has the functions that they name
        self.instrumenter = instrumenter
        self.samples = samples  # whether some workgroups of such a launch may run without them

    def __eq__(self, other: object) -> bool:
        return isinstance(other, ProbeSet) and self.key == other.key

    def __hash__(self) -> int:
        return hash(self.key)


class Plan(Protocol):
    """What translation has found out about a launch."""

    @property
    def may_spin(self) -> bool:
        """Whether it may poll memory, and so wait for the host or for another kernel."""

    @property
    def sites(self) -> Sequence[object]:
        """What the instrumenter of each `ProbeSet` has said about its probes."""


class LaunchTemplate(NamedTuple):
    """What C needs to repeat a launch with other arguments, on another grid of whole workgroups."""

    plan: bytes  # the back end's own, for `struct operations`
    block: bytes  # the dispatch packet and the arguments, and then whatever else the kernel reads
    most_groups: Dim3 = (2**32 - 1,) * 3
    queue_guard: bytes = b""  # if it serves only one queue, and only under this guard (leases.py)


class Access(IntEnum):
    """What a device may do with a mapping. HIP, HSA and CUDA all use these numbers."""

    NONE = 0
    READ = 1
    READ_WRITE = 3


class Pages(Protocol):
    """Physical memory, which has no address until it is mapped."""

    @property
    def size(self) -> int | None:
        """The number of bytes, if it is known."""

    def export(self) -> int:
        """Returns a new file descriptor, from which any process can import them."""

    def close(self) -> None: ...


class Marker(Protocol):
    """A point in a queue."""

    def reached(self) -> bool: ...

    def wait(self) -> None:
        """Waits for the point, whether or not a kernel has faulted."""

    def synchronize(self) -> None:
        """Waits for the point. Raises the back end's `KernelFault`, if it has one."""

    def nanoseconds_since(self, earlier: Marker) -> int:
        """Returns the wall time between two points that have both been reached."""


class Queue(Protocol):
    """Runs its commands in order, while the caller goes on. Queues run beside each other."""

    def launch(self, dispatch: Dispatch) -> None:
        """Translates the kernel on first use, and raises `UnsupportedError` if that fails."""

    def copy(self, to: Region, source: Region, width: int, rows: int = 1) -> None:
        """Copies between any two memories, which the caller keeps valid until it has run."""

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
    operations: int  # the address of its `struct operations`, for calls that are replayed in C
    fault_flag: int  # that of an int which a kernel's fault sets; any other revokes `EVERYTHING`

    @property
    def granularity(self) -> int:
        """The unit of reservations, physical memory and mappings, in bytes."""

    def allocate(self, size: int, *, host: bool = False) -> int:
        """Reserves, creates and maps memory for kernels, aligned to 256 bytes or more.

        `host` memory is coherent with the host while kernels run, and has the same address there.
        Raises `OutOfMemoryError`.
        """

    def free(self, address: int) -> None:
        """Undoes `allocate` or `attach`. The caller has waited for the work that uses it."""

    def export(self, address: int) -> int:
        """Returns a descriptor with which another process can `attach` device memory.

        It is called once for an allocation, while kernels may be using that.
        """

    def attach(self, descriptor: int, size: int) -> int:
        """Maps another process's allocation as this device's, or raises `ForeignDescriptor`."""

    def reserve(self, size: int, alignment: int, wanted: int) -> int:
        """Sets addresses aside for every device, at `wanted` if that is not 0 and is free."""

    def unreserve(self, address: int) -> None: ...

    def create_pages(self, size: int, *, host: bool = False) -> Pages: ...

    def import_pages(self, descriptor: int) -> Pages:
        """Opens what `Pages.export` gave, or raises `ForeignDescriptor`."""

    def map(self, address: int, size: int, pages: Pages) -> None:
        """Puts the first pages behind reserved addresses, where no kernel reaches them yet."""

    def set_access(self, address: int, access: Access) -> None:
        """Says what this device's kernels may do with any device's mapping."""

    def unmap(self, address: int) -> None:
        """Undoes `map`. Work that still uses the addresses may fault."""

    def share(self, address: int, peers: set[int]) -> None:
        """Lets the kernels of these devices reach device memory from `allocate` or `attach` too."""

    def register(self, address: int, size: int, *, exact: bool = False) -> int:
        """Lets kernels reach the caller's own memory, and returns the address that they use.

        They get whole pages, as on a card. With `exact`, no write lands outside the range;
        only a back end whose memory is visible to the host can do that.
        """

    def unregister(self, address: int, size: int, *, exact: bool = False) -> None: ...

    def reach_all_host_memory(self) -> None:
        """Lets kernels use any mapped host address, as XNACK does, or raises `UnsupportedError`."""

    def create_queue(self) -> Queue: ...

    def prepare(self, dispatch: Dispatch, probes: tuple[ProbeSet, ...] = ()) -> Plan:
        """Translates a kernel without running it. Only the CPU back end takes probes."""

    def launch_watched(
        self, queue: Queue, dispatch: Dispatch, plan: Plan, watchers: Sequence[int]
    ) -> None:
        """Queues a launch that has probes, with the address of a `struct watcher` for each set."""

    def native_queue(self, queue: Queue) -> int:
        """Returns what `struct operations` knows a queue by."""

    def adopt_marker(self, handle: int) -> Marker:
        """Takes over a reference to a marker that `struct operations` has made."""

    def launch_template(self, queue: Queue, dispatch: Dispatch) -> LaunchTemplate | None:
        """Returns how C can repeat a launch that has been prepared or made, if it can."""

    def is_one_transfer(self, addresses: Sequence[int], size: int, unit: int) -> bool:
        """Whether `struct operations` can copy between these, or fill one with such units."""

    def resident_workgroups(self, dispatch: Dispatch) -> int | None:
        """Returns the most that can run at once, where the back end has a limit of its own."""

    def raise_fault(self) -> None:
        """Raises the `KernelFault` that has stopped the kernels, if any, without waiting."""

    def reset(self) -> None:
        """Stops running kernels, drops queued ones and forgets a fault, as far as it can."""

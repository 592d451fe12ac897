"""The plugin interface: one class with optional hooks. docs/observers.md is its manual."""

from __future__ import annotations

from collections.abc import Generator, Sequence
from typing import TYPE_CHECKING, ClassVar

from softwave.errors import SetupError
from softwave.progress import say_once

if TYPE_CHECKING:
    from softwave.backends.interface import Marker, ProbeSet
    from softwave.codeobject.code_object import Kernel
    from softwave.runtime.clock import Clock
    from softwave.runtime.memory import Allocation
    from softwave.runtime.packets import DeviceView, LaunchPacket, NodeView, Packet, StreamView
    from softwave.runtime.sites import Batch, Site

Around = Generator[None, None, None]
"""A hook that yields once. The event happens at the `yield`, and the rest runs if it succeeded."""

Tensor = tuple[int, int, str]
"""Its start, end and name."""


class ApiCall:
    """A call of a C library's function."""

    def __init__(self, name: str, arguments: Sequence[object]) -> None:
        self.name = name
        self.arguments = arguments  # as C passed them: integers, addresses and bytes
        self.result: int | None = None  # there once it has returned


class Failure:
    """A call that has failed. A program may never look at its status."""

    def __init__(self, call: str, error: BaseException, is_launch: bool, is_missing: bool) -> None:
        self.call, self.error, self.is_launch = call, error, is_launch
        self.is_missing = is_missing  # softwave does not have the call


class Observer:
    """Watches devices. A subclass overrides the hooks that it needs, and the others cost nothing.

    One observer may serve several devices. Hooks run on the thread that caused the event, apart
    from `completed` and `consume`, which have a thread for each stream and hold up its later work.
    """

    name: ClassVar[str] = ""
    title: ClassVar[str] = ""
    """How a message names it. By default, by its class."""
    excludes: ClassVar[tuple[str, ...]] = ()
    """The names of the observers that cannot share a device with it."""
    needs_cpu_backend: ClassVar[bool] = False
    """Whether it needs that back end. One that has `instrument` need not say so."""
    is_built_in: ClassVar[bool] = False
    """Its exceptions fail the program's call. Any other observer is switched off by its first."""
    max_records: int = 1 << 16
    """How many records a batch can hold."""

    # Its life.

    def attached(self, device: DeviceView) -> None:
        """The observer has begun to watch a device."""

    def finish(self) -> None:
        """The observer has left its last device, or the process is ending.

        This is repeated if the program's exit handlers then allocate or submit more.
        """

    # Memory.

    def allocated(self, device: DeviceView, allocation: Allocation) -> None:
        """Memory has been allocated or mapped."""

    def freed(self, device: DeviceView, allocation: Allocation) -> None:
        """Memory is being freed or unmapped. It stays mapped until this returns."""

    def shared(self, allocation: Allocation) -> None:
        """Memory has been exported, so that other processes may touch it from now on."""

    def reserved(self, address: int, size: int) -> None:
        """Addresses have been set aside, for memory to be mapped to."""

    def unreserved(self, address: int, size: int) -> None:
        """A reservation is ending."""

    def returned_to_pool(self, allocation: Allocation, stream: StreamView | None) -> None:
        """A block of a pool or a graph has been freed, and stays allocated.

        That happens in a stream's order, or else after all the device's queued work.
        """

    def taken_from_pool(self, allocation: Allocation, stream: StreamView) -> None:
        """A pool or a graph is handing a freed block out again."""

    def recycled(self, allocation: Allocation) -> None:
        """PyTorch's cache is giving a dropped tensor's block to another, in no stream's order."""

    def described(self, device: DeviceView, allocation: Allocation) -> None:
        """HIP has set the grain of memory that has been allocated or registered."""

    def registered(self, address: int, size: int) -> None:
        """Kernels may now reach some of the program's own host memory."""

    def gave_device_address(self, allocation: Allocation) -> None:
        """The program has first asked for the `device_address` of registered memory."""

    def unregistered(self, address: int, size: int) -> None:
        """A host registration is ending."""

    def confine(self, tensors: list[Tensor]) -> Around | None:
        """Encloses a launch that may touch these tensors, but not the memory around them."""

    # Work.

    def opened(self, stream: StreamView) -> None:
        """A stream has been created, or was there when the observer came."""

    def created(self, handle: object, what: str) -> None:
        """HIP has made a "stream" or an "event" for the program."""

    def destroyed(self, handle: object) -> None:
        """The program is destroying one. A stream's handle is its view."""

    def added_node(self, node: NodeView) -> None:
        """The program has added a node to a graph, by hand or in a capture."""

    def describe_arguments(self, kernel: Kernel, arguments: list[tuple[str, str]]) -> None:
        """Gives each argument's name and type, before a launch from Python."""

    def submit(self, packet: Packet) -> Around | None:
        """Encloses the queueing of a packet."""

    def completed(self, launch: LaunchPacket, nanoseconds: int) -> None:
        """A dispatch has ended, or a fault has dropped it. The time is by the device's clock."""

    def wait(self, device: DeviceView, target: Marker | StreamView) -> Around | None:
        """Encloses the host's wait for a marker, or for all of a stream's work."""

    def seems_busy(self, target: Marker | StreamView) -> bool:
        """Whether a query is to say that work is not done."""
        return False

    def gives_up_on(self, address: int) -> bool:
        """Whether a stream is to stop waiting for a value."""
        return False

    # The program's calls. These belong to the process, and not to a device.

    def api_call(self, call: ApiCall) -> Around | None:
        """Encloses a call of HIP, HSA or another C library."""

    def failed(self, failure: Failure) -> None:
        """A call has failed. One error may come twice, from the runtime and from the C library."""

    def refused(self, call: str, reason: str, addresses: tuple[int, ...]) -> None:
        """A copy, fill or free has failed because of its pointers."""

    def takes_host_buffer(self, address: int, size: int, writes: bool) -> None:
        """A copy has been given the program's ordinary memory."""

    # Kernels, from Python.

    def instrument(self, site: Site) -> None:
        """Sees each instruction of a kernel before its first launch, and may ask for probes."""

    def consume(self, batch: Batch) -> None:
        """Receives what this observer's probes saw of one dispatch."""

    # Kernels, with a native library. backends/cpu/native/probes.h is the other half.

    def probes(self, kernel: Kernel, device: DeviceView) -> ProbeSet | None:
        """Says at each launch which probes the kernel is to have."""

    def watch(self, launch: LaunchPacket, sites: object) -> int:
        """Returns the address of a `struct watcher` for a launch that has its probes.

        `sites` is what its instrumenter's `finish` gave, and the same object at each launch.
        """
        raise NotImplementedError

    def clock_for(self, device: DeviceView) -> Clock | None:
        """Returns the clock that is to replace the host's. Only a built-in observer can."""


_ENCLOSING_HOOKS = ("submit", "wait", "api_call", "confine")
# These reach into the runtime, so a user's method of such a name is only a method.
_BUILT_IN_HOOKS = (
    *("probes", "watch", "clock_for", "confine", "seems_busy", "gives_up_on", "takes_host_buffer"),
    *("recycled", "described", "gave_device_address", "created", "destroyed", "added_node"),
)


def overrides(kind: type[Observer], hook: str) -> bool:
    is_allowed = kind.is_built_in or hook not in _BUILT_IN_HOOKS
    return is_allowed and getattr(kind, hook) is not getattr(Observer, hook)


def check_hooks(kind: type[Observer]) -> None:
    """Refuses a hook that could never run, and warns of a method that looks like a misspelt one."""
    from difflib import get_close_matches
    from inspect import isasyncgenfunction, iscoroutinefunction, isgeneratorfunction

    hooks = [name for name, value in vars(Observer).items() if callable(value)]
    unused = [hook for hook in hooks if not overrides(kind, hook)]
    for name in dir(kind):
        method = getattr(kind, name, None)
        if name in hooks:
            may_yield = name in _ENCLOSING_HOOKS or name in unused
            if isgeneratorfunction(method) and not may_yield:
                raise SetupError(f"{title_of(kind)} cannot yield in the hook `{name}`")
            if name not in unused and (iscoroutinefunction(method) or isasyncgenfunction(method)):
                raise SetupError(f"{title_of(kind)} cannot have `{name}` as an async method")
        elif callable(method) and not name.startswith("_"):
            for hook in get_close_matches(name, set(unused) - set(_BUILT_IN_HOOKS), 1, 0.85):
                say_once(f"warning: `{name}` of {title_of(kind)} is no hook: is it `{hook}`?")


def title_of(kind: type[Observer]) -> str:
    return kind.title or f"the observer {kind.__name__}"


def require_compatible(kinds: Sequence[type[Observer]], backend: str) -> None:
    """Raises `SetupError` unless observers of these classes can share a device."""
    for index, kind in enumerate(kinds):
        if backend != "cpu" and (kind.needs_cpu_backend or overrides(kind, "instrument")):
            raise SetupError(
                f"{title_of(kind)} needs --backend cpu, not {backend}: "
                "only there can a kernel's instructions and accesses be watched"
            )
        for other in (*kinds[:index], *kinds[index + 1 :]):
            if other.name in kind.excludes:
                raise SetupError(
                    f"{title_of(kind)} works on its own, but not with `{other.name}`: "
                    "drop one of them"
                )

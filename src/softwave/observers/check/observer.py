"""The sanitizer's hooks. They pass events to the session, which all devices share."""

from __future__ import annotations

from functools import cached_property
from typing import TYPE_CHECKING

from softwave.backends.cpu.spacing import spacing
from softwave.backends.interface import ProbeSet
from softwave.cache import source_version
from softwave.runtime.observer import Around, Failure, Observer, Tensor
from softwave.runtime.packets import CallPacket, CopyPacket, FillPacket, LaunchPacket

if TYPE_CHECKING:
    from softwave.backends.interface import Marker
    from softwave.codeobject.code_object import Kernel
    from softwave.lift.probes import Instrumenter
    from softwave.runtime.memory import Allocation
    from softwave.runtime.packets import DeviceView, NodeView, Packet, StreamView
    from softwave.targets import Gpu

# What its probes depend on, beside the translator.
SOURCES = ("observers.check",)


def _instrumenter(kernel: Kernel, gpu: Gpu) -> Instrumenter:
    from softwave.observers.check.probes.instrumenter import CheckInstrumenter

    return CheckInstrumenter(kernel, gpu)


class Checker(Observer):
    """The observer of `softwave check` and of `Device(check=True)`."""

    name, title = "check", "`softwave check`"
    excludes = ("profile", "compare")
    needs_cpu_backend = is_built_in = True

    def attached(self, device: DeviceView) -> None:
        from softwave.observers.check.session import the_session

        self._session = the_session(device.settings.host_isa)
        self._allocations, self._order = self._session.allocations, self._session.order
        self._calls = self._session.calls
        self._session.add_device(device)
        spacing.begin()

    def finish(self) -> None:
        self._session.finish()

    def allocated(self, device: DeviceView, allocation: Allocation) -> None:
        self._allocations.allocated(device, allocation)

    def freed(self, device: DeviceView, allocation: Allocation) -> None:
        self._allocations.freed(allocation)

    def shared(self, allocation: Allocation) -> None:
        self._allocations.shared(allocation)

    def reserved(self, address: int, size: int) -> None:
        self._allocations.reservations[address] = size

    def unreserved(self, address: int, size: int) -> None:
        self._allocations.unreserved(address, size)

    def returned_to_pool(self, allocation: Allocation, stream: StreamView | None) -> None:
        self._calls.returned_to_pool(allocation, stream)

    def taken_from_pool(self, allocation: Allocation, stream: StreamView) -> None:
        self._allocations.taken_from_pool(allocation, stream)

    def recycled(self, allocation: Allocation) -> None:
        self._allocations.recycled(allocation)

    def described(self, device: DeviceView, allocation: Allocation) -> None:
        self._allocations.described(device, allocation)

    def registered(self, address: int, size: int) -> None:
        self._allocations.registered(address, size)

    def gave_device_address(self, allocation: Allocation) -> None:
        self._allocations.gave_device_address(allocation)

    def unregistered(self, address: int, size: int) -> None:
        self._allocations.unregistered(address, size)

    def describe_arguments(self, kernel: Kernel, arguments: list[tuple[str, str]]) -> None:
        from softwave.observers.check.bounds.pointer_arguments import note_types

        note_types(kernel, arguments)

    def confine(self, tensors: list[Tensor]) -> Around:
        return self._allocations.confine(tensors)

    def opened(self, stream: StreamView) -> None:
        self._order.add_stream(stream)

    def created(self, handle: object, what: str) -> None:
        if self._session.wants_leaks:
            self._calls.created(handle, what)

    def destroyed(self, handle: object) -> None:
        self._calls.destroyed(handle)
        self._session.withdraw_leak(handle)

    def added_node(self, node: NodeView) -> None:
        self._order.added_node(node)

    def submit(self, packet: Packet) -> Around | None:
        queueing = self._order.submit(packet)
        if isinstance(packet, LaunchPacket | CopyPacket | FillPacket | CallPacket):
            return self._session.guards.submit(packet, queueing)
        return queueing

    def seems_busy(self, target: Marker | StreamView) -> bool:
        point = self._order.point_of(target)
        return bool(point and self._session.guards.seems_busy(point))

    def wait(self, device: DeviceView, target: Marker | StreamView) -> Around:
        try:
            yield from self._order.host_waits(target)
            self._session.guards.raise_if_idle(after_wait=True)
        except GeneratorExit:  # the wait has failed
            self._session.collect_faults()
            raise
        finally:
            self._session.collect()

    def gives_up_on(self, address: int) -> bool:
        return address in self._order.hopeless_values

    def takes_host_buffer(self, address: int, size: int, writes: bool) -> None:
        self._calls.took_host_buffer(address, size, writes)

    def failed(self, failure: Failure) -> None:
        self._session.note_failure(failure)

    def refused(self, call: str, reason: str, addresses: tuple[int, ...]) -> None:
        self._calls.refused(call, reason, addresses)

    @cached_property
    def _probes(self) -> ProbeSet:
        return ProbeSet(f"check {source_version(*SOURCES)}", self._session.library, _instrumenter)

    def probes(self, kernel: Kernel, device: DeviceView) -> ProbeSet:
        return self._probes

    def watch(self, launch: LaunchPacket, sites: object) -> int:
        return self._session.announce(launch, sites)

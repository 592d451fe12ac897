"""The sanitizer's hooks. They pass events to the session, which all devices share."""

from __future__ import annotations

from functools import cached_property
from typing import TYPE_CHECKING

from softwave.backends.interface import ProbeSet
from softwave.cache import source_version
from softwave.runtime.observer import Around, Failure, InStreamOrder, Observer, Tensor

if TYPE_CHECKING:
    from softwave.backends.interface import Marker
    from softwave.codeobject.code_object import Kernel
    from softwave.lift.probes import Instrumenter
    from softwave.runtime.memory import Allocation
    from softwave.runtime.packets import DeviceView, LaunchPacket, Packet, StreamView
    from softwave.targets import Gpu

# What its probes depend on, beside the translator.
SOURCES = ("observers.check",)


def _instrumenter(kernel: Kernel, gpu: Gpu) -> Instrumenter:
    from softwave.observers.check.instrumenter import CheckInstrumenter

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
        self._session.add_device(device)

    def finish(self) -> None:
        self._session.finish()

    def allocated(self, device: DeviceView, allocation: Allocation) -> None:
        self._allocations.allocated(allocation)

    def freed(self, device: DeviceView, allocation: Allocation) -> None:
        self._allocations.freed(allocation)

    def shared(self, allocation: Allocation) -> None:
        self._allocations.shared(allocation)

    def reserved(self, address: int, size: int) -> None:
        self._allocations.reservations[address] = size

    def unreserved(self, address: int, size: int) -> None:
        self._allocations.unreserved(address, size)

    def returned_to_pool(self, allocation: Allocation, in_order: InStreamOrder) -> None:
        self._allocations.returned_to_pool(allocation, in_order)

    def taken_from_pool(self, allocation: Allocation, in_order: InStreamOrder) -> None:
        self._allocations.taken_from_pool(allocation, in_order)

    def registered(self, address: int, size: int) -> None:
        self._allocations.registered(address, size)

    def unregistered(self, address: int, size: int) -> None:
        self._allocations.unregistered(address, size)

    def confine(self, tensors: list[Tensor]) -> Around:
        return self._allocations.confine(tensors)

    def opened(self, stream: StreamView) -> None:
        self._order.add_stream(stream)

    def submit(self, packet: Packet) -> Around | None:
        return self._order.submit(packet)

    def wait(self, device: DeviceView, target: Marker | StreamView) -> Around:
        try:
            yield from self._order.host_waits(target)
        except GeneratorExit:  # the wait has failed
            self._session.collect_faults()
            raise
        finally:
            self._session.collect()

    def failed(self, failure: Failure) -> None:
        self._session.note_failure(failure)

    def refused(self, call: str, reason: str, addresses: tuple[int, ...]) -> None:
        self._session.note_refusal(call, reason, addresses)

    @cached_property
    def _probes(self) -> ProbeSet:
        return ProbeSet(f"check {source_version(*SOURCES)}", self._session.library, _instrumenter)

    def probes(self, kernel: Kernel, device: DeviceView) -> ProbeSet:
        return self._probes

    def watch(self, launch: LaunchPacket, sites: object) -> int:
        return self._session.announce(launch, sites)

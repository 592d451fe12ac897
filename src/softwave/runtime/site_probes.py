"""Serves an observer's `instrument` and `consume` with the CPU back end's general probes."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple
from weakref import WeakKeyDictionary

from softwave.backends.cpu.counters import ProbeBuffers, SiteRequest, counter_probes
from softwave.runtime.observer import Observer
from softwave.runtime.sites import Batch, Count, Site

if TYPE_CHECKING:
    from softwave.backends.interface import ProbeSet
    from softwave.codeobject.code_object import Kernel
    from softwave.runtime.attachment import Attachment
    from softwave.runtime.packets import DeviceView, LaunchPacket
    from softwave.targets import Gpu


class _Instrumented(NamedTuple):
    sites: list[Site]  # those with probes, by their number
    probes: ProbeSet | None


class SiteProbes(Observer):
    """The companion of one such observer on one device.

    The observer sees the instructions in every process, even where the translation is cached. What
    it asks for is the cache's key, so its choice may depend on anything.
    """

    is_built_in = True

    def __init__(self, client: Attachment, slot: int) -> None:
        self.client, self.slot = client, slot
        self._instrument, self._consume = client.hook("instrument"), client.hook("consume")
        self._kernels: dict[Kernel, _Instrumented] = {}
        self._running: WeakKeyDictionary[LaunchPacket, ProbeBuffers] = WeakKeyDictionary()

    def probes(self, kernel: Kernel, device: DeviceView) -> ProbeSet | None:
        if kernel not in self._kernels:
            self._kernels.setdefault(kernel, self._ask(kernel, device.gpu))
        return None if self.client.error else self._kernels[kernel].probes

    def _ask(self, kernel: Kernel, gpu: Gpu) -> _Instrumented:
        from softwave.lift.control import find_code

        instructions = find_code(kernel, gpu).instructions
        sites = [Site(kernel, gpu, instructions[address]) for address in sorted(instructions)]
        for site in sites:
            self._instrument(site)
        sites = [site for site in sites if site.is_counted or site.is_recorded]
        requests = [SiteRequest(s.instruction.address, s.is_counted, s.is_recorded) for s in sites]
        return _Instrumented(sites, counter_probes(requests, self.slot) if sites else None)

    def watch(self, launch: LaunchPacket, sites: object) -> int:
        chosen = self._kernels[launch.dispatch.kernel].sites
        room = self.client.observer.max_records if any(s.is_recorded for s in chosen) else 0
        counters = self._running[launch] = ProbeBuffers(self.slot, len(chosen), room)
        return counters.watcher

    def completed(self, launch: LaunchPacket, nanoseconds: int) -> None:
        if not (counters := self._running.pop(launch, None)):
            return
        sites = self._kernels[launch.dispatch.kernel].sites
        wave_size = launch.dispatch.kernel.descriptor.wave_size
        recorded = [number for number, site in enumerate(sites) if site.is_recorded]
        counts, records, dropped = counters.collect(recorded, wave_size)
        counted = {
            site: Count(each.waves, each.lanes)
            for site, each in zip(sites, counts, strict=True)
            if site.is_counted
        }
        rows = {sites[number]: each for number, each in records.items()}
        self._consume(Batch(launch.dispatch, counted, rows, dropped))

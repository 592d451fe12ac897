"""Asks for the profiler's probes, and has its native half watch each dispatch."""

from __future__ import annotations

import ctypes
import os
import threading
from array import array
from math import prod
from typing import TYPE_CHECKING, ClassVar
from weakref import WeakKeyDictionary

from softwave.analysis.events import NewCode
from softwave.analysis.occupancy import Demand
from softwave.backends.interface import ProbeSet
from softwave.cache import source_version
from softwave.codeobject.source_texts import sources_of
from softwave.errors import OutOfMemoryError
from softwave.observers.profile.journal import journal_in
from softwave.observers.profile.library import SOURCES, WatchRequest, library, new_code
from softwave.progress import say_once
from softwave.record.probes import Probes
from softwave.timing.transfers import Side

if TYPE_CHECKING:
    from softwave.backends.interface import Dispatch, Region
    from softwave.codeobject.code_object import Kernel
    from softwave.lift.probes import Instrumenter
    from softwave.runtime.packets import DeviceView, LaunchPacket
    from softwave.targets import Gpu

# A grid of more waves has all of its first workgroups counted, and a sample of the rest.
_MOST_EXACT_WAVES, _FEWEST_FIRST_WAVES, _GROUPS_PER_FIRST = 1 << 15, 1 << 14, 16
# The cache model takes some tens of nanoseconds for a line. Its share of a dispatch grows with the
# dispatch, between these bounds.
_FEWEST_LINES, _MOST_LINES, _ACCESSES_PER_LINE = 1 << 17, 1 << 22, 8
_MOST_EXACT_LINES = 1 << 26
_REMEMBERED_SHAPES = 4096
_new_codes = threading.Lock()
_decoded: dict[int, tuple[object, Probes]] = {}

dispatch_numbers: WeakKeyDictionary[LaunchPacket, tuple[int, int]] = WeakKeyDictionary()
"""The numbers that a watched launch and its code have in the journal."""


def side_of(device: DeviceView, region: Region) -> Side:
    """Says whose memory one side of a transfer is."""
    found = device.address_space.find(region.address)
    index = None if not found or found.on_host else found.device_index
    return Side(index, not found, region.address)


def probes_of(sites: object) -> Probes:
    """Decodes what the instrumenter said. The back end always hands out the same object."""
    if id(sites) not in _decoded:
        _decoded.setdefault(id(sites), (sites, Probes.from_json(sites)))
    return _decoded[id(sites)][1]


class Recorder:
    """The profiler's probes on one device, and the sampling of its large grids."""

    sources: ClassVar[tuple[str, ...]] = SOURCES

    def __init__(self, device: DeviceView) -> None:
        settings = device.settings
        self._journal = journal_in(settings.observation and settings.observation.folder)
        self._gpu, self._address_space = device.gpu, device.address_space
        self._exact, self._representative = settings.exact, settings.representative
        if self._representative:
            say_once(
                "warning: only some workgroups of large grids will run, "
                "so results will be incomplete"
            )
        self._shapes: dict[tuple[object, ...], tuple[int, WatchRequest]] = {}
        self._allocations = (-1, b"")
        key = source_version(*self.sources)
        self.probes = ProbeSet(key, library(), self._instrumenter, self._samples)

    @staticmethod
    def _instrumenter(kernel: Kernel, gpu: Gpu) -> Instrumenter:
        from softwave.observers.profile.instrumenter import ProfileInstrumenter

        return ProfileInstrumenter(kernel, gpu)

    def _samples(self, dispatch: Dispatch, sites: object) -> bool:
        # A workgroup without probes would read the host's clock, where the others read the model's.
        if self._exact or self._skips(dispatch) or probes_of(sites).reads_clock:
            return False
        return prod(dispatch.workgroups) * dispatch.waves_per_group > _MOST_EXACT_WAVES

    def _skips(self, dispatch: Dispatch) -> bool:
        return self._representative and not dispatch.cooperative

    def watch(self, launch: LaunchPacket, sites: object) -> int:
        return self.start(self.request_for(launch, sites))

    def request_for(self, launch: LaunchPacket, sites: object) -> WatchRequest:
        """Gives a launch its numbers, and returns what the native half needs to know of it."""
        dispatch = launch.dispatch
        key = (id(sites), dispatch.grid, dispatch.block, dispatch.lds_bytes, dispatch.cooperative)
        if not (shape := self._shapes.get(key)):
            if len(self._shapes) >= _REMEMBERED_SHAPES:
                self._shapes.clear()
            shape = self._shapes[key] = self._new_shape(dispatch, sites)
        request = WatchRequest.from_buffer_copy(shape[1])
        request.number = next(self._journal.numbers)
        request.allocations = table = self._allocation_table()
        request.allocation_count = len(table) // 16
        if (at := probes_of(sites).hostcall_argument) is not None:
            request.hostcall_buffer = int.from_bytes(dispatch.arguments[at : at + 8], "little")
        dispatch_numbers[launch] = request.number, shape[0]
        return request

    def start(self, request: WatchRequest) -> int:
        """Returns the address of a dispatch's watcher."""
        watcher: int | None = library().sw_profile_watch(request)
        if not watcher:
            raise OutOfMemoryError("the host has no memory left to profile a dispatch")
        return watcher

    def _code(self, kernel: Kernel, probes: Probes) -> tuple[int, int]:
        """Returns a translation's number in the journal, and the address of its native tables."""
        codes, key, gpu = self._journal.codes, (id(probes), self._gpu), self._gpu
        with _new_codes:
            if key not in codes:
                logs = tuple(log.address for log in self._journal.result_logs)
                native = new_code(gpu, probes, logs)
                # Workers may outlive the interpreter's own clean-up.
                ctypes.pythonapi.Py_IncRef(ctypes.py_object(native))
                number, code_object = len(codes), kernel.code_object
                codes[key] = number, ctypes.addressof(native)
                details = gpu.selector, code_object.digest, os.getcwd(), probes
                source = next(iter(sources_of(code_object.data)), None)
                self._journal.write(NewCode(number, *details, source))
        number, address = codes[key]
        return number, address

    def _new_shape(self, dispatch: Dispatch, sites: object) -> tuple[int, WatchRequest]:
        probes = probes_of(sites)
        number, code = self._code(dispatch.kernel, probes)
        demand = Demand.of(probes.kernel, prod(dispatch.block), dispatch.lds_bytes)
        groups, waves = prod(dispatch.workgroups), dispatch.waves_per_group
        first = max(groups // _GROUPS_PER_FIRST, _FEWEST_FIRST_WAVES // waves)
        accesses = sum(not site.space_is_lds for site in probes.sites) * groups * waves
        lines = min(max(accesses // _ACCESSES_PER_LINE, _FEWEST_LINES), _MOST_LINES)
        return number, WatchRequest(
            code=code,
            first_groups=first if self._samples(dispatch, sites) else groups,
            trace_limit=_MOST_EXACT_LINES if self._exact else lines,
            long_trace_limit=_MOST_LINES,
            groups_per_multiprocessor=max(demand.on(self._gpu).workgroups, 1),
            cus_per_multiprocessor=2 if demand.wgp_mode else 1,
            skips=self._skips(dispatch),
            one_thread=probes.sees_order,
        )

    def _allocation_table(self) -> bytes:
        changes, table = self._allocations
        if changes != self._address_space.changes:
            changes = self._address_space.changes
            ranges = sorted((each.address, each.end) for each in self._address_space.allocations())
            table = array("Q", [edge for pair in ranges for edge in pair]).tobytes()
            self._allocations = changes, table
        return table

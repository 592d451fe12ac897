"""The checker of a process: one for all its devices, as they share an address space."""

from __future__ import annotations

import ctypes
import os
import threading
import time
import weakref
from collections.abc import Hashable
from math import prod
from typing import TYPE_CHECKING, cast

from softwave.backends.blocking import blocked_until
from softwave.errors import KernelFault
from softwave.observers.check import failures, handovers, openmp
from softwave.observers.check.allocations import Allocations
from softwave.observers.check.bounds.pointer_arguments import KEPT_ARGUMENT_BYTES
from softwave.observers.check.host.calls import Calls
from softwave.observers.check.host.guards import Guards
from softwave.observers.check.host.host_accesses import Judge
from softwave.observers.check.host_sites import current_site
from softwave.observers.check.journal import FindingsJournal
from softwave.observers.check.library import (
    MOST_FINDINGS,
    SERIALS,
    Detected,
    Detection,
    QueuedOperation,
    Waiter,
    load_library,
)
from softwave.observers.check.ordering import HappensBefore
from softwave.observers.check.sites import CheckSite
from softwave.observers.check.watchdog import Verdict, Watchdog
from softwave.observers.check.wording.barriers import deadlock
from softwave.observers.check.wording.calls import (
    stuck_streams,
    with_cache_advice,
)
from softwave.observers.check.wording.detections import detected
from softwave.observers.check.work import CheckedKernel, CheckedWork, uses_of_flags
from softwave.progress import say_once
from softwave.record.findings import Finding, folded

if TYPE_CHECKING:
    from softwave.runtime.observer import Failure
    from softwave.runtime.packets import DeviceView, LaunchPacket
    from softwave.targets import Gpu

_ROUND_SECONDS = 0.25
_ROUNDS_BEFORE_NOTICE = 20
_MOST_LISTED_WAITERS = 4096


class Session:
    """Collects what the native half detects, and turns it into findings."""

    def __init__(self, library: ctypes.CDLL) -> None:
        self.library = library
        self._detections = (Detection * MOST_FINDINGS).in_dll(library, "check_findings")
        self._detection_count = ctypes.c_uint32.in_dll(library, "check_finding_count")
        self.order = HappensBefore(library, self._start_over, self._check_transfer, self._region_at)
        self.guards = Guards(library, self.order, self._attached, self._start_judge)
        self.allocations = Allocations(library, self.guards, self.collect)
        self.calls = Calls(library, self.allocations, self.order, self.guards, self._count)
        self._judge = Judge(
            library, self.order, self.guards, self.allocations.by_number, self._count
        )
        self._lock = threading.RLock()
        self._devices: weakref.WeakSet[DeviceView] = weakref.WeakSet()
        self._programs: dict[int, tuple[object, CheckedKernel]] = {}
        self._counted: list[int] = []  # how often each detection had happened when last looked at
        self._stale: set[int] = set()
        self._findings: dict[Hashable, Finding] = {}
        self._written = 0  # how many detections are described and in the journal
        self._last_failure: BaseException | None = None
        self._faults: weakref.WeakSet[KernelFault] = weakref.WeakSet()
        self._taken: dict[Hashable, int] = {}
        self._journal: FindingsJournal | None = None
        self._watched_process = 0

    def add_device(self, device: DeviceView) -> None:
        """Starts to check a device. If it has no folder, findings wait for `take_findings`."""
        folder = device.settings.observation and device.settings.observation.folder
        if folder and not (self._journal and self._watched_process == os.getpid()):
            self._journal = FindingsJournal(folder)
            self.library.check_set_pending_path(os.fsencode(self._journal.pending_path))
        with self._lock:
            self._devices.add(device)
        if self._watched_process != os.getpid():
            self._watched_process = os.getpid()
            threading.Thread(target=self._keep_watch, name="softwave check", daemon=True).start()

    def _attached(self) -> list[DeviceView]:
        with self._lock:
            return list(self._devices)

    def _region_at(self, address: int) -> object:
        return block.region if (block := self.allocations.holding(address)) else None

    def _start_judge(self) -> None:
        self._judge.start()

    def announce(self, launch: LaunchPacket, sites: object) -> int:
        """Gives a launch its place in the order, and returns the address of its watcher."""
        dispatch, device = launch.dispatch, launch.stream.device
        program = self._program_of(sites, device.gpu)
        self.allocations.describe_image(dispatch.image, dispatch.kernel.code_object)
        openmp.note_launch(dispatch, self.allocations)
        operation = QueuedOperation(
            program=program.number,
            serials=min(prod(dispatch.workgroups), SERIALS // 2),
            sites=ctypes.addressof(program.native_sites),
            lds_bytes=dispatch.lds_bytes,
            scratch_bytes=dispatch.scratch_bytes,
            reaches_host=device.xnack,
        )
        if not (program.polls or program.signals):
            dispatch = dispatch._replace(arguments=dispatch.arguments[:KEPT_ARGUMENT_BYTES])
        work = CheckedWork(launch.stream.number, current_site(), program, dispatch)
        return self.order.announce(launch.stream, work, operation)

    def _program_of(self, sites: object, gpu: Gpu) -> CheckedKernel:
        """Numbers a translation. The back end always hands out the same `sites` for it."""
        with self._lock:
            if id(sites) not in self._programs:
                listed = [CheckSite._make(site) for site in cast("list[list[object]]", sites)]
                words = [word for s in listed for word in (s.low, s.high, s.size, s.flags)]
                native = (ctypes.c_uint32 * len(words))(*words)
                program = CheckedKernel(
                    len(self._programs) + 1, gpu, listed, native, *uses_of_flags(listed)
                )
                self._programs[id(sites)] = sites, program
            return self._programs[id(sites)][1]

    def note_failure(self, failure: Failure) -> None:
        """Reports a failed call to the command. Without one, the exception says it all."""
        if self._journal and failure.error is not self._last_failure:
            self._last_failure = failure.error
            if finding := failures.of_call(failure):
                self._count(finding)

    def collect_faults(self) -> None:
        for device in self._attached() if self._journal else ():
            try:
                if device.existing_backend:
                    device.existing_backend.raise_fault()
            except KernelFault as fault:
                self._count_fault(fault, device)

    def _count_fault(self, fault: KernelFault, device: DeviceView) -> None:
        self.collect()
        with self._lock:
            if fault not in self._faults:
                self._faults.add(fault)
                works, known = reversed(list(self.order.works.values())), self._findings.values()
                if finding := failures.of_fault(fault, device.failed_assertion, works, known):
                    self._count(finding)

    def _check_transfer(self, work: CheckedWork, *addresses: int) -> None:
        self.calls.transferred(work, *addresses)

    def _count(self, finding: Finding, times: int = 1) -> None:
        """Counts a finding, or with -1 takes it back."""
        with self._lock:
            earlier = self._findings.get(finding.identity)
            first, count = (earlier, earlier.count) if earlier and earlier.count else (finding, 0)
            self._record(finding.identity, first.with_count(count + times))

    def _record(self, key: Hashable, finding: Finding) -> None:
        self._findings[key] = finding
        if self._journal:
            self._journal.write(key, finding)

    def collect(self, *, counts: bool = False) -> None:
        """Describes what the probes have found since the last call."""
        if not (counts or self._stale) and self._written == self._detection_count.value:
            return
        with self._lock:
            for index in [each for each in self._stale if not self._detections[each].is_stale]:
                self._stale.remove(index)
                self._describe(index)
            for index in range(0 if counts else len(self._counted), self._detection_count.value):
                if index == len(self._counted):
                    self._counted.append(0)
                    self._describe(index)
                if (count := max(self._detections[index].count, 1)) != self._counted[index]:
                    self._counted[index] = count
                    if finding := self._findings.get(index):
                        finding.count = count
                        self._record(index, finding)
            self._written = len(self._counted)
            self.library.check_mark_written(self._written)

    def _describe(self, index: int) -> None:
        detection = self._detections[index]
        if detection.kind == Detected.GLOBAL_RACE and handovers.is_ordered(
            detection, self.order, self.allocations
        ):
            return
        if finding := detected(detection, self.order.works, self.allocations):
            block = self.allocations.by_number.get(detection.region)
            is_between = detection.party.operation != detection.other.operation
            if (
                detection.kind == Detected.GLOBAL_RACE
                and is_between
                and block
                and block.is_recycled
            ):
                finding = with_cache_advice(finding)
            self._findings[index] = finding.with_count(max(self._counted[index], 1))

    def take_findings(self) -> list[Finding]:
        """Returns those that have happened since the last call."""
        with self._lock:
            self.collect(counts=True)
            fresh = [
                finding.with_count(finding.count - self._taken.get(key, 0))
                for key, finding in self._findings.items()
            ]
            self._taken = {key: finding.count for key, finding in self._findings.items()}
            self._stale.update(range(len(self._counted)))
            for index in self._stale:
                self._detections[index].is_stale = True
        return folded(finding for finding in fresh if finding.count > 0)

    @blocked_until()
    def _keep_watch(self) -> None:
        watchdog, stalled, next_round = Watchdog(self.library), 0, 0.0
        while True:
            self.library.check_await_findings(int(1000 * _ROUND_SECONDS))
            if time.monotonic() < next_round:
                self.collect()
                continue
            next_round = time.monotonic() + _ROUND_SECONDS / 2
            self.collect(counts=True)
            self.collect_faults()
            backends = list(filter(None, [each.existing_backend for each in self._attached()]))
            if self.order.closed_gates and watchdog.is_all_still(backends):
                self._end_value_waits()
            verdict = watchdog.look(backends)
            is_suspect = verdict is Verdict.HOST_MAY_RELEASE and self.order.waiting_threads
            stalled = stalled + 1 if is_suspect else 0
            if verdict is Verdict.DEADLOCK and (finding := self._deadlock()):
                self._count(finding)
                self.library.check_stop_waiters()
            elif stalled == _ROUNDS_BEFORE_NOTICE and (finding := self._deadlock()):
                site = finding.sites[0]
                say_once(
                    f"{finding.kernel}: {site.description} at {site.file}:{site.line}. That is a "
                    "deadlock unless another thread of the program changes it"
                )

    def _end_value_waits(self) -> None:
        waits = [
            (gate, self.allocations.holding(gate.address)) for gate in list(self.order.closed_gates)
        ]
        # Another process or a network card may write to what is shared or registered.
        own = [(gate, block) for gate, block in waits if block and block.is_private]
        if own and len(own) == len(waits):
            self._count(stuck_streams(own))
            self.order.hopeless_values.update(gate.address for gate, _ in own)

    def _deadlock(self) -> Finding | None:
        waiters = (Waiter * _MOST_LISTED_WAITERS)()
        listed = waiters[: self.library.check_list_waiters(waiters, len(waiters))]
        return deadlock(listed, self.order.works, self.allocations) if listed else None

    def _start_over(self) -> None:
        for device in self._attached():
            device.drain()
        self.library.check_lower_guards()
        self.library.check_forget_operations()
        self.allocations.forget_accesses()

    def finish(self) -> None:
        self.guards.end()
        self.collect_faults()
        self.collect(counts=True)
        # After a fault the program's frees fail, if it gets so far.
        if self.wants_leaks and not self._faults and self._watched_process == os.getpid():
            for leaked, finding in self.calls.leaks():
                self._record(leaked, finding)
            self.allocations.on_free = self.withdraw_leak

    @property
    def wants_leaks(self) -> bool:
        return bool(self._journal and self._journal.wants_leaks)

    def withdraw_leak(self, leaked: object) -> None:
        """Takes a leak back, as the destructors of static objects run after the report."""
        if finding := self._findings.get(leaked):
            self._record(leaked, finding.with_count(0))


_sessions: list[Session] = []
_starting = threading.Lock()


def the_session(isa_limit: str = "") -> Session:
    """Returns the process's one session. The first call chooses its library."""
    with _starting:
        if not _sessions:
            _sessions.append(Session(load_library(isa_limit)))
        return _sessions[0]

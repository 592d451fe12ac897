"""Judges the host's own loads and stores, which guards have made fault (see guards.py).

native/host_faults.c lets harmless ones pass, and holds a thread with any other until a verdict.

A load of what the device has written is a race, unless the host is polling a flag. An atomic or
volatile store surely is one. But a result of a few bytes looks just like a plain flag, and the work
has ended, so a poll would succeed at once. Such a load is therefore given the value from before the
work, as it might be on a card, and is reported. If the host then loads it again and again, it is
polling: the report is withdrawn, and the work counts as waited for.
"""

from __future__ import annotations

import ctypes
import os
import sys
import threading
import traceback
from collections import Counter
from collections.abc import Callable, Hashable
from ctypes import c_bool, c_uint32, c_uint64, c_void_p
from enum import IntEnum
from functools import partial
from typing import TYPE_CHECKING
from weakref import WeakSet

from softwave.backends.blocking import blocked_until
from softwave.native import fields_of
from softwave.observers.check.host.guards import Guards, Signal
from softwave.observers.check.host_sites import HostSite, interrupted_site
from softwave.observers.check.library import NOBODY, REMEMBERED_OPERATIONS, Party
from softwave.observers.check.races.memory_model import Coherence
from softwave.observers.check.sites import Flags
from softwave.observers.check.wording import host as wording
from softwave.observers.check.wording.sides import Side

if TYPE_CHECKING:
    from softwave.observers.check.allocations import MemoryBlock
    from softwave.observers.check.ordering import HappensBefore
    from softwave.observers.check.work import CheckedWork
    from softwave.record.findings import Finding

_ROUND_MILLISECONDS = 50
_LOADS_OF_A_POLL, _MOST_POLLED_FLAGS = 3, 64


class HostAccess(ctypes.Structure):
    _fields_ = (
        *fields_of(c_uint64, "address thread"),
        ("region", c_uint32),
        ("other", Party),
        *fields_of(c_bool, "writes is_atomic is_flag"),
        ("depth", c_uint32),
        ("returns", c_uint64 * 32),
    )


class _Verdict(IntEnum):
    GO_ON = 1
    TRY_AGAIN = 2
    SHOW_OLD_VALUE = 3
    STAY_GUARDED = 4


class _Suspicion:
    """The loads of one value that may turn out to be a poll."""

    def __init__(self, work: CheckedWork) -> None:
        self.work = work
        self.loads = Counter[Hashable]()  # by thread, instruction and stack
        self.findings: list[Finding] = []


class Judge:
    def __init__(
        self,
        library: ctypes.CDLL,
        order: HappensBefore,
        guards: Guards,
        blocks: dict[int, MemoryBlock],
        count: Callable[[Finding, int], None],
    ) -> None:
        self._library, self._order, self._blocks, self._count = library, order, blocks, count
        self._guards = guards
        self._access = HostAccess.in_dll(library, "check_host_access")
        self._is_judging = c_bool.in_dll(library, "check_is_judging")
        library.check_await_host_access.restype = c_bool
        self._suspicions: dict[tuple[int, int], _Suspicion] = {}  # by address and operation
        self._polls: set[Hashable] = set()  # the loads that have turned out to be such
        self._warned_of: WeakSet[MemoryBlock] = WeakSet()
        self._serving = 0  # the process in which its thread runs
        for hook, name in (
            ("check_has_python", "Py_IsInitialized"),
            ("check_holds_gil", "PyGILState_Check"),
            ("check_drop_gil", "PyEval_SaveThread"),
            ("check_take_gil", "PyEval_RestoreThread"),
        ):
            function = getattr(ctypes.pythonapi, name)
            c_void_p.in_dll(library, hook).value = ctypes.cast(function, c_void_p).value

    def start(self) -> None:
        if self._serving != os.getpid():
            self._serving = os.getpid()
            threading.Thread(target=self._serve, name="softwave judge", daemon=True).start()

    @blocked_until()
    def _serve(self) -> None:
        while True:
            if not self._library.check_await_host_access(_ROUND_MILLISECONDS):
                self._guards.catch_up()
                continue
            verdict, self._is_judging.value = _Verdict.GO_ON, True
            try:
                verdict = self._judge(HostAccess.from_buffer_copy(self._access))
            except Exception:  # the program must go on
                traceback.print_exc()
            self._library.check_give_verdict(verdict)

    def _judge(self, access: HostAccess) -> _Verdict:
        frames = sys._current_frames()
        # A library's pool of threads works for whoever has called the library.
        frame = frames.get(access.thread) or frames.get(threading.main_thread().ident or 0)
        site = interrupted_site(frame, access.returns[: access.depth], access.thread in frames)
        block = self._blocks.get(access.region)
        if block and access.other.operation == NOBODY:
            self._judge_out_of_reach(access, block, site)
        elif block and site and (work := self._order.works.get(access.other.operation)):
            return self._judge_race(access, block, site, work)
        return _Verdict.GO_ON

    def _judge_out_of_reach(
        self, access: HostAccess, block: MemoryBlock, site: HostSite | None
    ) -> None:
        if block.freed_at:
            if site and block.start <= access.address < block.end:
                self._count(wording.after_free(site, access.writes, block), 1)
            return
        # Libraries set values so where they can rely on it, but a load is mostly a forgotten copy.
        is_meant = block.is_fine_grained or (access.writes and block.has_large_bar)
        if site and not is_meant and block not in self._warned_of:
            self._warned_of.add(block)
            self._count(wording.through_bar(site, access.writes, access.address, block), 1)
        if access.writes:  # later stores go unseen, so all of it may be written
            block.region.contents.all_defined = block.is_host_written = True
            self._guards.remove(block.region)

    def _judge_race(
        self, access: HostAccess, block: MemoryBlock, site: HostSite, work: CheckedWork
    ) -> _Verdict:
        if not self._order.is_outstanding(work):  # since the fault, another thread has learnt that
            return _Verdict.TRY_AGAIN
        party, flags = access.other, work.flags_at(access.other)
        if not flags & Flags.WRITES and flags & (Flags.SYNCHRONISES | Flags.POLLS | Flags.WIDENED):
            return _Verdict.GO_ON  # the kernel is meant to see it, or may not have wanted that byte
        if work.signals(party) or (access.is_atomic and flags & Flags.SYNCHRONISES):
            if not work.keeps_stores_on_device:
                return self._acquire(work)
            self._guards.polled[party.operation] = party
            return _Verdict.STAY_GUARDED
        if polled := self._polled_after(work):
            if polled.work is work and flags & Coherence.STAYS_ON_DEVICE and not access.writes:
                # No cache holds stores to fine-grained memory back, so any fence does on a card.
                works = block.is_fine_grained and bool(flags & Coherence.BESIDE_DEVICE_FENCE)
                sides = Side(party, work), polled
                self._count(wording.unreleased(site, access.address, block, *sides, works), 1)
            return self._acquire(polled.work)
        if flag := self._flag_after(party.operation, work, access.thread):
            return self._acquire(flag)
        if flags & Flags.UPDATES and not access.writes:  # a count of progress, perhaps
            is_fenced = self._guards.signal_of(party.operation) is Signal.SURE
            if flags & Coherence.BESIDE_SYSTEM_FENCE or (is_fenced and not access.is_flag):
                return self._acquire(work)
        race = partial(wording.race, site, access.writes, access.address, block, Side(party, work))
        if not (access.is_flag and (suspicion := self._suspicion_of(access, work))):
            self._count(race(), 1)
            return _Verdict.GO_ON
        load = site, access.thread, *access.returns[: access.depth]
        suspicion.loads[load] += 1
        if suspicion.loads[load] == _LOADS_OF_A_POLL or load in self._polls:
            # The same loop may be watching other flags.
            for each in self._suspicions.values():
                self._polls.update(load for load, times in each.loads.items() if times > 1)
            return self._acquire(work)
        if suspicion.loads[load] == 1:
            suspicion.findings.append(finding := race())
            self._count(finding, 1)
        return _Verdict.SHOW_OLD_VALUE

    def _suspicion_of(self, access: HostAccess, work: CheckedWork) -> _Suspicion | None:
        """Returns None if the host has read so many values that they must be results."""
        subject = access.address, access.other.operation
        if subject not in self._suspicions:
            for old, each in list(self._suspicions.items()):
                if not self._order.is_outstanding(each.work):
                    del self._suspicions[old]
            if len(self._suspicions) < _MOST_POLLED_FLAGS:
                self._suspicions[subject] = _Suspicion(work)
        return self._suspicions.get(subject)

    def _polled_after(self, work: CheckedWork) -> Side | None:
        for number, party in list(self._guards.polled.items()):
            if (setter := self._order.works.get(number)) and setter.follows(work):
                return Side(party, setter)
        return None

    def _flag_after(self, number: int, work: CheckedWork, thread: int) -> CheckedWork | None:
        """Returns this or later work, whose flag a thread may have seen unguarded."""
        for later in range(number, number + REMEMBERED_OPERATIONS):
            if not (each := self._order.works.get(later)):
                break
            if self._guards.may_have_seen(later, thread) and each.follows(work):
                return each
        return None

    def _acquire(self, work: CheckedWork) -> _Verdict:
        for subject, each in list(self._suspicions.items()):
            is_covered = self._order.is_outstanding(each.work) and work.follows(each.work)
            if is_covered or not self._polls.isdisjoint(each.loads):
                for finding in self._suspicions.pop(subject).findings:
                    self._count(finding, -1)
        self._order.host_knows(work.point)
        return _Verdict.GO_ON if self._order.is_outstanding(work) else _Verdict.TRY_AGAIN

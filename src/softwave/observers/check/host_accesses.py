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
from typing import TYPE_CHECKING
from weakref import WeakSet

from softwave.backends.blocking import blocked_until
from softwave.native import fields_of
from softwave.observers.check.guards import Guards, Signal
from softwave.observers.check.host_sites import HostSite, interrupted_site
from softwave.observers.check.library import NOBODY, REMEMBERED_OPERATIONS, Party
from softwave.observers.check.memory_model import Coherence
from softwave.observers.check.sites import Flags
from softwave.observers.check.wording import host as wording
from softwave.observers.check.wording.sides import Side

if TYPE_CHECKING:
    from softwave.observers.check.allocations import MemoryBlock
    from softwave.observers.check.ordering import HappensBefore
    from softwave.observers.check.work import CheckedWork
    from softwave.record.findings import Finding

_ROUND_MILLISECONDS = 50
_LOADS_OF_A_POLL = 3


class HostAccess(ctypes.Structure):
    _fields_ = (
        *fields_of(c_uint64, "address thread"),
        ("region", c_uint32),
        ("other", Party),
        *fields_of(c_bool, "writes is_atomic is_flag is_system_call"),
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

    def __init__(self, address: int = 0, operation: int = NOBODY) -> None:
        self.subject = address, operation
        self.loads = Counter[Hashable]()  # by instruction and stack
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
        self._suspicion = _Suspicion()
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
        party, flags = access.other, work.flags_at(access.other)
        load = site, *access.returns[: access.depth]
        if self._suspicion.subject != (access.address, party.operation):
            was_loop = (
                load in self._suspicion.loads and self._suspicion.subject[1] == party.operation
            )
            self._suspicion = _Suspicion(access.address, party.operation)
            if was_loop:  # over results, and reported already
                return _Verdict.GO_ON
        if not flags & Flags.WRITES and flags & (Flags.SYNCHRONISES | Flags.POLLS | Flags.WIDENED):
            return _Verdict.GO_ON  # the kernel is meant to see it, or may not have wanted that byte
        if work.signals(party) or (access.is_atomic and flags & Flags.SYNCHRONISES):
            if not work.keeps_stores_on_device:
                return self._acquire(work)
            self._guards.polled[party.operation] = party
            return _Verdict.STAY_GUARDED
        if polled := self._polled_after(work):
            if polled.work is work and flags & Coherence.STAYS_ON_DEVICE and not access.writes:
                store = Side(party, work)
                self._count(wording.unreleased(site, access.address, block, store, polled), 1)
            return self._acquire(polled.work)
        if flag := self._flag_after(party.operation, work, access.thread):
            return self._acquire(flag)
        is_fenced = self._guards.signal_of(party.operation) is Signal.SURE
        if is_fenced and flags & Flags.UPDATES and not (access.is_flag or access.writes):
            return self._acquire(work)  # a count of progress, perhaps, whose old value is lost
        self._suspicion.loads[load] += access.is_flag
        if self._suspicion.loads[load] == _LOADS_OF_A_POLL:
            return self._acquire(work)
        if self._suspicion.loads[load] <= 1 or not access.is_flag:
            finding = wording.race(site, access.writes, access.address, block, Side(party, work))
            self._suspicion.findings += [finding] if access.is_flag else []
            self._count(finding, 1)
        return _Verdict.SHOW_OLD_VALUE if access.is_flag else _Verdict.GO_ON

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
        for finding in self._suspicion.findings:
            self._count(finding, -1)
        self._suspicion = _Suspicion()
        self._order.host_knows(work.point)
        return _Verdict.GO_ON if self._order.is_outstanding(work) else _Verdict.TRY_AGAIN

"""The observer of one device: it asks for probes, and has each dispatch watched."""

from __future__ import annotations

import ctypes
import os
import threading
from array import array
from math import prod
from typing import TYPE_CHECKING, Any

from softwave.cache import source_version
from softwave.codeobject.source_texts import source_of
from softwave.errors import OutOfMemoryError
from softwave.observers.profile.journal import journal_in
from softwave.observers.profile.library import Request, library, new_code
from softwave.observers.profile.resources import Demand
from softwave.progress import say_once
from softwave.settings import Settings

if TYPE_CHECKING:
    from pathlib import Path

    from softwave.backends.interface import Dispatch, Queue
    from softwave.codeobject.kernel import Kernel
    from softwave.probes import Instrumenter
    from softwave.runtime.device import Device

# A grid of more waves has all of its first workgroups counted, and a sample of the rest.
_MOST_EXACT_WAVES, _FEWEST_FIRST_WAVES, _GROUPS_PER_FIRST = 1 << 15, 1 << 14, 16
# The cache model takes some tens of nanoseconds for a line. Its share of a dispatch grows with the
# dispatch, between these bounds.
_FEWEST_LINES, _MOST_LINES, _ACCESSES_PER_LINE = 1 << 17, 1 << 22, 8
_MOST_EXACT_LINES = 1 << 26
_REMEMBERED_SHAPES = 4096
_LDS = 1  # as in ir.access.Space, which a warm run does not import
_new_codes = threading.Lock()


def _size_of(dispatch: Dispatch) -> tuple[int, int]:
    """Workgroups, and the waves of each."""
    return prod(dispatch.workgroups), dispatch.waves_per_group


class Recorder:
    def __init__(self, device: Device, folder: Path | None) -> None:
        self.library = library()
        self.journal = journal_in(folder)
        self.launched = threading.local()  # `numbers`: of the thread's last dispatch, and its code
        self._gpu, self._address_space = device.gpu, device.address_space
        settings = Settings.from_environment()
        self._exact, self._representative = settings.exact, settings.representative
        if self._representative:
            say_once(
                "warning: only some workgroups of large grids will run, "
                "so results will be incomplete"
            )
        self._shapes: dict[tuple[object, ...], tuple[int, Request]] = {}
        self._allocations = (-1, b"")

    def key(self, kernel: Kernel) -> str:
        return source_version("observers.profile")

    def samples(self, dispatch: Dispatch, sites: Any) -> bool:
        has_no_plain_run = self._exact or self._skips(dispatch)
        return not has_no_plain_run and prod(_size_of(dispatch)) > _MOST_EXACT_WAVES

    def _skips(self, dispatch: Dispatch) -> bool:
        return self._representative and not dispatch.cooperative

    def instrumenter(self, kernel: Kernel) -> Instrumenter:
        from softwave.observers.profile.instrumenter import Instrumenter

        return Instrumenter(kernel, self._gpu)

    def watch(self, queue: Queue, dispatch: Dispatch, sites: Any) -> int:
        key = (id(sites), dispatch.grid, dispatch.block, dispatch.lds_bytes, dispatch.cooperative)
        if not (shape := self._shapes.get(key)):
            if len(self._shapes) >= _REMEMBERED_SHAPES:
                self._shapes.clear()
            shape = self._shapes[key] = self._new_shape(dispatch, sites)
        request = Request.from_buffer_copy(shape[1])
        request.number = next(self.journal.numbers)
        request.allocations = table = self._allocation_table()
        request.allocation_count = len(table) // 16
        if (at := sites["hostcall_argument"]) is not None:
            request.hostcall_buffer = int.from_bytes(dispatch.arguments[at : at + 8], "little")
        self._complete(request, dispatch, shape[0], sites)
        watcher: int | None = self.library.sw_profile_watch(request)
        if not watcher:
            raise OutOfMemoryError("the host has no memory left to profile a dispatch")
        self.launched.numbers = request.number, shape[0]
        return watcher

    def _complete(self, request: Request, dispatch: Dispatch, code: int, sites: Any) -> None:
        """For a subclass, before the dispatch can run."""

    def _new_shape(self, dispatch: Dispatch, probes: dict[str, Any]) -> tuple[int, Request]:
        codes, key = self.journal.codes, (id(probes), self._gpu)
        with _new_codes:
            if key not in codes:
                logs = tuple(log.address for log in self.journal.result_logs)
                native = new_code(self._gpu, probes, logs)
                # Workers may outlive the interpreter's own clean-up.
                ctypes.pythonapi.Py_IncRef(ctypes.py_object(native))
                codes[key] = len(codes), native, probes
                code_object = dispatch.kernel.code_object
                details = self._gpu.selector, code_object.digest, os.getcwd(), probes
                self.journal.add("code", 0, len(codes) - 1, *details, source_of(code_object))
        number, native, _ = codes[key]
        demand = Demand.of(probes["kernel"], prod(dispatch.block), dispatch.lds_bytes)
        groups, waves = _size_of(dispatch)
        first = max(groups // _GROUPS_PER_FIRST, _FEWEST_FIRST_WAVES // waves)
        accesses = sum(site["space"] != _LDS for site in probes["sites"]) * groups * waves
        lines = min(max(accesses // _ACCESSES_PER_LINE, _FEWEST_LINES), _MOST_LINES)
        return number, Request(
            code=ctypes.addressof(native),
            first_groups=first if self.samples(dispatch, probes) else groups,
            trace_limit=_MOST_EXACT_LINES if self._exact else lines,
            long_trace_limit=_MOST_LINES,
            groups_per_pool=max(demand.on(self._gpu).workgroups, 1),
            cus_per_pool=2 if demand.wgp_mode else 1,
            skips=self._skips(dispatch),
            one_thread=probes["sees_order"],
        )

    def _allocation_table(self) -> bytes:
        changes, table = self._allocations
        if changes != self._address_space.changes:
            changes = self._address_space.changes
            ranges = sorted((each.address, each.end) for each in self._address_space.allocations())
            table = array("Q", [edge for pair in ranges for edge in pair]).tobytes()
            self._allocations = changes, table
        return table

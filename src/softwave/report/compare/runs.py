"""A recorded run, as objects."""

from __future__ import annotations

import os
from collections import Counter
from dataclasses import dataclass, field
from functools import cache, cached_property
from typing import TYPE_CHECKING, NamedTuple

from softwave.codeobject.demangle import demangle
from softwave.observers.compare import store
from softwave.observers.compare.events import Copied, Dispatched, Snapshot
from softwave.python.names import parameter_types
from softwave.report.compare.elements import ElementType, PointerMap, Stretch, element_type
from softwave.report.text import base_name

if TYPE_CHECKING:
    from pathlib import Path

_demangled, _parameter_types = cache(demangle), cache(parameter_types)
_base_name = cache(base_name)


class RecordedProcess(NamedTuple):
    command: tuple[str, ...]
    rank: tuple[str | None, ...]

    @property
    def program(self) -> tuple[str | None, ...]:
        """The program's name and rank, without the arguments, which may hold a temporary path."""
        return (*map(os.path.basename, self.command[:1]), *self.rank)


class Parameter(NamedTuple):
    name: str
    type_name: str
    is_pointer: bool
    value: bytes


@dataclass(eq=False)
class RecordedBuffer:
    address: int
    size: int
    is_shared: bool
    first_seen: Snapshot
    latest: View | None = None  # these two change while the journal is read
    written: View | None = None
    # The first dispatch that changed it and has no like in the other run, and when that came to be.
    origin: tuple[int, RecordedDispatch] | None = None


@dataclass(eq=False)
class View:
    """The part of a buffer that one pointer leads to: up to the next pointer, or the end."""

    dispatch: RecordedDispatch
    route: tuple[int | str, ...]
    type: ElementType
    buffer: RecordedBuffer
    address: int
    span: range  # of bytes, counted from the pointer
    before: Snapshot
    after: Snapshot
    earlier_writer: View | None

    @property
    def changed(self) -> bool:
        """Whether the dispatch changed the buffer, perhaps through another view."""
        return self.before != self.after

    def stretch(self, snapshot: Snapshot, offset: int | None = None) -> Stretch:
        """Views a snapshot. `offset` is the pointer's place in one that is not the whole buffer."""
        offset = self.address - self.buffer.address if offset is None else offset
        return Stretch(self.dispatch.run.folder, snapshot, offset, self.dispatch.pointers)


@dataclass(eq=False)
class RecordedDispatch:
    run: Run
    process: RecordedProcess
    number: int  # in its process, from 1
    time: int
    kernel: str
    gpu: str
    wave_size: int
    grid: tuple[int, ...]
    block: tuple[int, ...]
    parameters: list[Parameter]
    high_halves: list[int]  # of its process's addresses
    fault: str | None
    event: Dispatched
    views: dict[tuple[int | str, ...], View] = field(default_factory=dict)
    partner: RecordedDispatch | None = None

    @property
    def base_name(self) -> str:
        return _base_name(self.kernel)

    @cached_property
    def pointers(self) -> PointerMap:
        anchors = {view.buffer: view for view in reversed(self.views.values())}
        buffers = sorted(
            (each.address, each.address + each.size, (hash(view.route) - view.address) % 2**64)
            for each, view in anchors.items()
        )
        return PointerMap(self.high_halves, buffers)

    def is_address(self, value: bytes) -> bool:
        return len(value) == 8 and int.from_bytes(value[4:], "little") in self.high_halves

    def unrecorded_arguments(self) -> list[int]:
        """Returns the arguments that point to the kernels' heap, or with XNACK to host memory."""
        known = {view.address for view in self.views.values()}
        return [
            index
            for index, each in enumerate(self.parameters)
            if each.is_pointer and self.is_address(each.value)
            if int.from_bytes(each.value, "little") not in known
        ]


class VisibleResult(NamedTuple):
    """Memory that the program took a copy of, or could see after a dispatch."""

    process: RecordedProcess
    time: int
    view: View | None  # of the last dispatch to change the memory, or else to reach it
    route: tuple[int | str, ...]  # empty for a copy
    address: int
    size: int
    content: Snapshot
    offset: int  # of `address` in the content


class Run:
    def __init__(self, name: str, folder: Path, status: int) -> None:
        self.name, self.folder, self.status = name, folder, status
        self.stopped = store.reason_for_stopping(folder)
        self.dispatches: list[RecordedDispatch] = []
        self.results: list[VisibleResult] = []
        self.processes = 0
        for head, events in store.journals(folder):
            self._read(RecordedProcess(head.command, head.rank), events)
        self.dispatches.sort(key=lambda each: each.time)
        self.results.sort(key=lambda each: each.time)

    def _read(self, process: RecordedProcess, events: list[Copied | Dispatched]) -> None:
        buffers: dict[int, RecordedBuffer] = {}
        last: object = None
        number = 0
        for event in sorted(events, key=lambda each: each.time):
            if isinstance(event, Copied):
                view = _view_at(buffers.get(event.buffer), event.address)
                place = event.address, event.size, event.after, 0
                self.results.append(VisibleResult(process, event.time, view, (), *place))
                continue
            number += 1
            dispatch = self._dispatch(process, number, event)
            _add_views(dispatch, event, buffers)
            self.dispatches.append(dispatch)
            outcome = event.code, event.kernel, [each.after for each in event.buffers]
            repeats, last = outcome == last, outcome
            for view in dispatch.views.values():
                view.buffer.latest = view
                view.buffer.written = view if view.changed else view.buffer.written
                # A benchmark repeats a kernel for as long as its clock says.
                if view.buffer.is_shared and not repeats and not dispatch.fault:
                    start = view.address + view.span.start
                    seen = start, len(view.span), view.after, start - view.buffer.address
                    self.results.append(
                        VisibleResult(process, dispatch.time, view, view.route, *seen)
                    )
        self.processes += bool(number)

    def _dispatch(
        self, process: RecordedProcess, number: int, event: Dispatched
    ) -> RecordedDispatch:
        given, types = event.arguments, _parameter_types(event.kernel) or []
        parameters = [
            Parameter(name, told or spelled, kind == "global_buffer", bytes.fromhex(value))
            for (name, told, kind, value), spelled in zip(
                given, types if len(types) == len(given) else [""] * len(given), strict=True
            )
        ]
        return RecordedDispatch(
            *(self, process, number, event.time, _demangled(event.kernel)),
            *(event.gpu, event.wave_size, event.grid, event.block),
            *(parameters, event.high_halves, event.fault, event),
        )


def _view_at(buffer: RecordedBuffer | None, address: int) -> View | None:
    if buffer is None or (last := buffer.written or buffer.latest) is None:
        return None
    views = (view for view in last.dispatch.views.values() if view.buffer is buffer)
    return next((view for view in views if address - view.address in view.span), last)


def _add_views(
    dispatch: RecordedDispatch, event: Dispatched, buffers: dict[int, RecordedBuffer]
) -> None:
    routes: dict[int, dict[int, tuple[int | str, ...]]] = {}  # by buffer, then by address
    seen: Counter[tuple[int | str, ...]] = Counter()
    for (root, *offsets), number, address in event.pointers:
        # The compiler gives static variables a suffix that depends on the target.
        route = (_demangled(root.partition(".")[0]) if isinstance(root, str) else root, *offsets)
        seen[route] += 1
        if seen[route] > 1:
            route += (f"#{seen[route]}",)
        rivals = routes.setdefault(number, {})
        if address not in rivals or "const" in _type_name(dispatch, rivals[address]):
            rivals[address] = route
    for number, start, size, is_shared, before, after in event.buffers:
        snapshots = before, after
        buffer = buffers.setdefault(number, RecordedBuffer(start, size, is_shared, snapshots[0]))
        addresses = sorted(routes[number])
        for address, end in zip(addresses, [*addresses[1:], start + size], strict=True):
            route = routes[number][address]
            kind = element_type(_type_name(dispatch, route), pointee=True)
            lead = address - start if address == addresses[0] else 0
            span = range(lead % kind.bytes - lead, end - address)
            dispatch.views[route] = View(
                dispatch, route, kind, buffer, address, span, *snapshots, buffer.written
            )


def _type_name(dispatch: RecordedDispatch, route: tuple[int | str, ...]) -> str:
    root = route[0]
    return dispatch.parameters[root].type_name if isinstance(root, int) and not route[1:] else ""

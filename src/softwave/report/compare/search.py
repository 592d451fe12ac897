"""Decides what is comparable with what, and finds the first difference.

Dispatches that were launched alike are compared with each other. Where a program fits its launches
to the GPU, its scratch memory rightly differs, so there only the results are compared.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple, TypeVar

import numpy as np

from softwave.report.compare.elements import (
    Mismatch,
    Pair,
    Stretch,
    Tolerance,
    element_type,
    mismatch,
    unequal_dwords,
)

if TYPE_CHECKING:
    from softwave.report.compare.runs import RecordedDispatch, Run, View, VisibleResult

Item = TypeVar("Item")


class Difference(NamedTuple):
    dispatches: tuple[RecordedDispatch | None, RecordedDispatch | None]
    view: View | None = None  # these two are missing for a fault
    mismatch: Mismatch | None = None
    inputs: tuple[View, Mismatch] | None = None  # what differed before the dispatch
    origin: RecordedDispatch | None = None  # the launch from which on only results were compared


class Search:
    def __init__(self, first: Run, second: Run, tolerance: Tolerance) -> None:
        self.runs = first, second
        self.tolerance = tolerance
        self._is_whole = not (first.stopped or second.stopped)
        self.dispatches_compared = self.results_compared = 0
        self.left_out: list[View] = []  # results that the other run has nothing to set against
        self._pair_dispatches()
        self.difference = self._find()

    def _pair_dispatches(self) -> None:
        """Threads and processes race, so equal inputs say more than an equal place in the order."""
        rest = list(self.runs[0].dispatches), list(self.runs[1].dispatches)
        keys: list[Callable[[RecordedDispatch], Hashable]] = [
            lambda each: (_launch(each), _inputs(each)),
            # Pointers, unset bytes and rounding make equal inputs look unequal.
            lambda each: (_launch(each), tuple(view.before for view in _arguments(each))),
            lambda each: (_launch(each), tuple(map(_lineage, _arguments(each)))),
            lambda each: (_launch(each), each.process),
            lambda each: (_launch(each), each.process.program),
        ]
        for key in keys:
            for ours, theirs in _groups(*rest, key):
                if key is keys[0] or len(ours) == len(theirs) or not self._is_whole:
                    for a, b in zip(ours, theirs, strict=False):
                        a.partner, b.partner = b, a
            for side in rest:
                side[:] = [each for each in side if not each.partner]
        for dispatch in (*rest[0], *rest[1]):
            _leave_to_results(dispatch, dispatch)

    def _find(self) -> Difference | None:
        found, until = None, float("inf")
        for dispatch in self.runs[0].dispatches:
            if dispatch.partner and (found := self._of_dispatches(dispatch, dispatch.partner)):
                until = dispatch.time
                break
        if not self._is_whole:
            return found
        a, b = (next((each for each in run.dispatches if each.fault), None) for run in self.runs)
        if bool(a) != bool(b):  # all that follows a fault is its consequence
            return found or Difference((a, b))
        for ours, theirs in [] if a else self._paired_results():
            if ours.time < until and (earlier := self._of_results(ours, theirs)):
                return earlier
        return found

    def _of_dispatches(self, a: RecordedDispatch, b: RecordedDispatch) -> Difference | None:
        if a.fault or b.fault:
            return None if a.fault and b.fault else Difference((a, b))
        pairs = [(view, b.views[route]) for route, view in a.views.items() if route in b.views]
        alike = [(x, y) for x, y in pairs if x.span.stop == y.span.stop]
        for x, y in pairs:
            origin = _origin(x, a.time - 1) or _origin(y, b.time - 1)
            if origin and ((x, y) not in alike or self._before(x, y)):
                _leave_to_results(a, origin)
                _leave_to_results(b, origin)
                return None
        compared = {view for pair in alike for view in pair}
        others = [view for view in (*a.views.values(), *b.views.values()) if view not in compared]
        self.left_out += [view for view in others if view.changed and view.span]
        self.dispatches_compared += any(x.changed or y.changed for x, y in alike) or not others
        for x, y in alike:
            if not (x.changed or y.changed):
                continue
            after = x.stretch(x.after), y.stretch(y.after)
            question = after, _befores(x, y), _common(x, y), x.type, self.tolerance
            found = mismatch(*question)
            if found and not x.type.name:
                found = mismatch(*question, np.concatenate([*_padding(alike), np.zeros(0, "u8")]))
            if found:
                return Difference((a, b), x, found, self._unequal_input(alike))
        return None

    def _before(self, x: View, y: View) -> Mismatch | None:
        return mismatch(_befores(x, y), None, _common(x, y), x.type, replace(self.tolerance))

    def _unequal_input(self, pairs: list[tuple[View, View]]) -> tuple[View, Mismatch] | None:
        """Finds an input that differed beforehand. An output does not count: it may be unset."""
        inputs = ((x, y) for x, y in pairs if not (x.changed or y.changed))
        return next(((x, found) for x, y in inputs if (found := self._before(x, y))), None)

    def _paired_results(self) -> list[tuple[VisibleResult, VisibleResult]]:
        pairs: list[tuple[VisibleResult, VisibleResult]] = []
        first, second = (run.results for run in self.runs)
        for group in _groups(first, second, lambda r: (r.process.program, r.route, r.size)):
            if not any(_is_unchecked(each) for side in group for each in side):
                continue
            ours: list[VisibleResult] = []
            theirs: list[VisibleResult] = []
            for a, b in _groups(*group, lambda each: (each.content, each.offset)):
                self.results_compared += sum(map(_is_unchecked, a[: len(b)]))
                ours += a[len(b) :]
                theirs += b[len(a) :]
            for side in (ours, theirs):
                side.sort(key=lambda each: each.time)
            if len(ours) == len(theirs):
                kin = list(_groups(ours, theirs, lambda each: _lineage(each.view)))
                for a, b in kin if all(len(a) == len(b) for a, b in kin) else [(ours, theirs)]:
                    pairs += zip(a, b, strict=True)
                continue
            if ours and theirs:  # one run took more steps, so only their ends are alike
                pairs.append((ours.pop(), theirs.pop()))
            self.left_out += [r.view for r in (*ours, *theirs) if r.view and _is_unchecked(r)]
        return sorted(pairs, key=lambda pair: pair[0].time)

    def _of_results(self, a: VisibleResult, b: VisibleResult) -> Difference | None:
        origin = _origin(a.view, a.time) or _origin(b.view, b.time)
        chosen = a if a.view and (a.view.changed or not b.view) else b
        if not origin or not (view := chosen.view):
            return None
        self.results_compared += 1
        now, earlier = [], []
        for run, each in zip(self.runs, (a, b), strict=True):
            pointers = each.view.dispatch.pointers if each.view else None
            now.append(Stretch(run.folder, each.content, each.offset, pointers))
            if each.view:
                buffer = each.view.buffer
                old = each.view.before if each.route else buffer.first_seen
                earlier.append(each.view.stretch(old, each.address - buffer.address))
            else:
                earlier.append(now[-1])
        found = mismatch(
            (now[0], now[1]), (earlier[0], earlier[1]), range(a.size), view.type, self.tolerance
        )
        if not found:
            return None
        found = found._replace(offset=found.offset + chosen.address - view.address)
        x, y = (each.view.dispatch if each.view else None for each in (a, b))
        return Difference((x, y), view, found, origin=origin)


def _launch(dispatch: RecordedDispatch) -> Hashable:
    """Floats are left out, as they may carry an earlier result's rounding. Records have padding."""
    integers = tuple(
        each.value
        for each in dispatch.parameters
        if not each.is_pointer and not dispatch.is_address(each.value) and len(each.value) <= 8
        if not (kind := element_type(each.type_name)).is_float and (kind.name or not each.type_name)
    )
    return dispatch.kernel, dispatch.grid, dispatch.block, integers


def _inputs(dispatch: RecordedDispatch) -> Hashable:
    values = (each.value for each in dispatch.parameters)
    words = (value[at : at + 8] for value in values for at in range(0, len(value), 8))
    return (
        tuple(word for word in words if not dispatch.is_address(word)),
        tuple(
            (view.before, view.address - view.buffer.address) for view in dispatch.views.values()
        ),
    )


def _arguments(dispatch: RecordedDispatch) -> Iterator[View]:
    return (view for view in dispatch.views.values() if isinstance(view.route[0], int))


def _lineage(view: View | None) -> Hashable:
    """What its buffer held at first, which tells one thread's data from another's."""
    return view and view.buffer.first_seen


def _groups(
    first: Iterable[Item], second: Iterable[Item], key: Callable[[Item], Hashable]
) -> Iterable[tuple[list[Item], list[Item]]]:
    groups: dict[Hashable, tuple[list[Item], list[Item]]] = {}
    for side, items in enumerate((first, second)):
        for item in items:
            groups.setdefault(key(item), ([], []))[side].append(item)
    return groups.values()


def _leave_to_results(dispatch: RecordedDispatch, origin: RecordedDispatch) -> None:
    for view in dispatch.views.values():
        if view.changed and not _origin(view, dispatch.time):
            view.buffer.origin = dispatch.time, origin


def _origin(view: View | None, time: int) -> RecordedDispatch | None:
    origin = view.buffer.origin if view else None
    return origin[1] if origin and origin[0] <= time else None


def _is_unchecked(result: VisibleResult) -> bool:
    return bool(_origin(result.view, result.time))


def _befores(x: View, y: View) -> Pair:
    return x.stretch(x.before), y.stretch(y.before)


def _common(x: View, y: View) -> range:
    return x.span if x.span == y.span else range(x.span.stop)


def _padding(pairs: list[tuple[View, View]]) -> Iterator[np.ndarray]:
    """The host's records differ in their unset bytes, which a kernel may carry along."""
    for x, y in pairs:
        if not (x.type.name or x.earlier_writer or y.earlier_writer):
            yield from unequal_dwords(_befores(x, y), _common(x, y))

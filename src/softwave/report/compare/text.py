"""Says what a search found."""

from __future__ import annotations

import shlex
from collections.abc import Iterable, Iterator
from signal import strsignal
from typing import TYPE_CHECKING

import numpy as np

from softwave.analysis.sources import read_lines
from softwave.arithmetic import ceil_div
from softwave.record.places import Place
from softwave.report.compare.elements import Mismatch, element_type
from softwave.report.compare.stores import LineUnknown, first_differing_store
from softwave.report.text import printable, short_name

if TYPE_CHECKING:
    from softwave.report.compare.runs import Parameter, RecordedDispatch, Run, View
    from softwave.report.compare.search import Difference, Search

_MOST_LISTED = 5


def difference_text(search: Search, difference: Difference) -> str:
    a, b = difference.dispatches
    view, found = difference.view, difference.mismatch
    lead = view.dispatch if view else a if a and (a.fault or not b) else b
    assert lead
    rows = [("dispatch", _dispatch(lead))]
    if lead.run.processes > 1 or search.runs[0].processes > 1:
        rows.append(("process", shlex.join(lead.process.command)))
    notes: list[str] = []
    if view and found:
        rows += [("buffer", _route(view)), ("element", _element(view, found))]
        for run, value, kept in zip(search.runs, found.values, found.kept, strict=True):
            rows.append((run.name, _value(value, view) + (" (unchanged)" if kept else "")))
        if found.allowed is not None and np.isfinite(found.allowed):
            rows.append(("tolerance", f"{found.allowed:.2g}"))
        rows.append(("in all", f"{_counted(found.count_of_all, 'value')} of this buffer"))
        rows.append(("store", _store(difference)))
        notes += _causes(search, difference, lead)
    else:
        for run, each in zip(search.runs, (a, b), strict=True):
            rows.append((run.name, " ".join(((each and each.fault) or "no fault").split())))
    if a and b and a.wave_size != b.wave_size and not difference.inputs:
        notes.append(
            f"A wave has {a.wave_size} lanes on {a.run.name} and {b.wave_size} on {b.run.name}: "
            "check shuffles, ballots and masks for an assumed size."
        )
    width = max(len(name) for name, _ in rows)
    lines = [f"  {name:{width}}  {text}" for name, text in rows]
    return "\n".join(map(printable, ["the first difference", *lines, *notes]))


def agreement_text(search: Search) -> str:
    parts = []
    if search.dispatches_compared or not search.results_compared:
        parts.append(_counted(search.dispatches_compared, "dispatch", "es"))
    if search.results_compared:
        parts.append(_counted(search.results_compared, "result"))
    return f"no difference in {' and '.join(parts)}"


def omissions(search: Search) -> Iterator[str]:
    """What was forgiven, compared in part, or not compared."""
    if count := search.tolerance.forgiven:
        yield f"Unequal, but within the tolerance: {_counted(count, 'float')}. --rtol 0 shows them."
    if not any(run.stopped for run in search.runs):
        first, second = (
            {short_name(each.base_name) for each in run.dispatches} for run in search.runs
        )
        for run, alone in zip(search.runs, (first - second, second - first), strict=True):
            if alone:
                yield f"Only {run.name} ran {_listed(sorted(alone))}."
        unlike = {
            each.base_name for run in search.runs for each in run.dispatches if not each.partner
        }
        if unlike := set(map(short_name, unlike)) & first & second:
            yield f"Launched differently, so compared by results alone: {_listed(sorted(unlike))}."
    if views := [f"{_route(view)} of {view.dispatch.base_name}" for view in search.left_out]:
        yield f"Not always compared, as the runs differ in size or count: {_listed(views)}."
    outside = [
        f"{_argument(dispatch, index)} of {dispatch.base_name}"
        for dispatch in search.runs[0].dispatches
        for index in dispatch.unrecorded_arguments()
    ]
    if outside:
        yield f"Not compared, as HIP did not allocate or register it: {_listed(outside)}."


def ending(run: Run) -> str:
    how = f"exit code {run.status}" if run.status >= 0 else f'"{strsignal(-run.status)}"'
    return f"{how} on {run.name}"


def _causes(search: Search, difference: Difference, lead: RecordedDispatch) -> Iterator[str]:
    a, b = difference.dispatches
    if difference.inputs:
        view, found = difference.inputs
        values = " against ".join(_value(value, view) for value in found.values)
        yield (
            f"An input differed already: {_route(view)}, element {_element(view, found)}, is "
            f"{values}. If the program seeds its data from the clock, give it a fixed seed."
        )
    if a and b and a.base_name == b.base_name:
        yield from _launches(a, b)
    elif difference.origin:
        run, other = (search.runs[1], b) if lead is a else (search.runs[0], a)
        source = f"dispatch {_dispatch(other)}" if other else "no dispatch"
        yield f"On {run.name} it comes from {source}."
    if (origin := difference.origin) and origin not in (a, b):
        yield (
            f"The cause may lie earlier: from dispatch {_dispatch(origin)} on {origin.run.name}, "
            "the runs launch differently, and only results are compared."
        )


def _store(difference: Difference) -> str:
    try:
        file, line, text = first_differing_store(difference)
    except LineUnknown as reason:
        return f"an unknown line: {reason}"
    text = (text or read_lines(file, [line]).get(str(line), "")).strip()
    return Place("", file, line).location + (text and f": {text}")


def _launches(a: RecordedDispatch, b: RecordedDispatch) -> Iterator[str]:
    facts = [
        ("The kernel", short_name(a.kernel, 120), short_name(b.kernel, 120)),
        ("The grid", *("x".join(map(str, _groups(each))) for each in (a, b))),
        ("The block", *("x".join(map(str, each.block)) for each in (a, b))),
    ]
    for index, pair in enumerate(zip(a.parameters, b.parameters, strict=False)):
        if not pair[0].is_pointer and not a.is_address(pair[0].value):
            facts.append((f"A{_argument(a, index)[1:]}", _scalar(pair[0]), _scalar(pair[1])))
    for what, first, second in facts:
        if first != second:
            yield f"{what} is {first} on {a.run.name} and {second} on {b.run.name}."


def _groups(dispatch: RecordedDispatch) -> list[int]:
    return list(map(ceil_div, dispatch.grid, dispatch.block))


def _scalar(parameter: Parameter) -> str:
    kind = element_type(parameter.type_name)
    if len(parameter.value) != kind.bytes or (parameter.type_name and not kind.name):
        return "a record"
    return str(kind.values(np.frombuffer(parameter.value, np.uint8))[0])


def _dispatch(dispatch: RecordedDispatch) -> str:
    return f"{dispatch.number}, {short_name(dispatch.kernel, 120)}"


def _argument(dispatch: RecordedDispatch, index: int) -> str:
    name = dispatch.parameters[index].name
    return f"argument {index + 1}" + (f" ({name})" if name else "")


def _route(view: View) -> str:
    root, *steps = view.route
    text = _argument(view.dispatch, root) if isinstance(root, int) else f"the variable {root}"
    for step in steps:
        if isinstance(step, int):
            text += f", through the pointer at byte {step}"
    return text


def _element(view: View, found: Mismatch) -> str:
    kind = found.type
    if not view.type.name:
        return f"at byte {found.offset} (read as {kind.name or 'int32'}: the type is unknown)"
    index, component = divmod(found.offset // kind.bytes, kind.components)
    within = f", component {component}" if kind.components > 1 else ""
    return f"{index}{within} ({kind.name})"


def _value(value: np.generic, view: View) -> str:
    if view.type.name or not isinstance(value, np.integer):
        return str(value)
    return f"{value} ({int(value) % 2**32:#010x})"


def _counted(count: int, noun: str, plural: str = "s") -> str:
    return f"{count:,} {noun}{'' if count == 1 else plural}"


def _listed(names: Iterable[str]) -> str:
    distinct = list(dict.fromkeys(names))
    more = len(distinct) - _MOST_LISTED
    return printable("; ".join(distinct[:_MOST_LISTED]) + (f" and {more} more" if more > 0 else ""))

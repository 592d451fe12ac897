"""Compares two run records, kernel by kernel."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

from msgspec import Struct

from softwave.errors import SetupError
from softwave.record import built_in
from softwave.record.run import DispatchCost, RunCosts
from softwave.report.labels import grouped, labelled
from softwave.report.text import duration, printable, short_name, table

TIME = "predicted_ns"
WHOLE_RUN = "(all kernels)"
_SHOWN = (
    *("dispatches", "instructions", "divergent_branches", "barriers", "transactions"),
    *("FETCH_SIZE", "WRITE_SIZE", "lds_conflict_cycles", "scratch_bytes"),
)
# These are averaged over the dispatches, and the rest are summed.
_RATIOS = ("L2CacheHit", "LDSBankConflict", "VALUInsts", "VALUUtilization")
_MORE_IS_BETTER = ("L2CacheHit", "VALUUtilization")
_TARGET_REGION = re.compile(r"__omp_offloading_[0-9a-f]+_[0-9a-f]+_(.+)_l(\d{1,9})(_\d+)?")


class KernelChange(Struct):
    kernel: str
    built_in: bool
    before: dict[str, float] | None  # its figures, by name
    after: dict[str, float] | None


class Regression(Struct):
    kernel: str
    counter: str
    before: float
    after: float


class RunComparison(Struct):
    """What `softwave diff` finds, in the shape of its JSON."""

    format: int
    kernels: list[KernelChange]
    regressions: list[Regression]
    notes: list[str]


def _totals(dispatches: list[DispatchCost]) -> dict[str, float]:
    totals: dict[str, float] = defaultdict(int, dispatches=len(dispatches))
    for dispatch in dispatches:
        for name, count in dispatch.counters.items():
            totals[name] += count
        totals[TIME] += dispatch.predicted_ns
    return {name: n / len(dispatches) if name in _RATIOS else n for name, n in totals.items()}


def _lasting_names(kernels: Iterable[str]) -> dict[str, str]:
    """Renames target regions by their order, as clang's names have the file's inode and line."""
    regions = filter(None, map(_TARGET_REGION.fullmatch, kernels))
    names, counts = {}, Counter[str]()
    for region in sorted(regions, key=lambda region: int(region[2])):
        counts[function := region[1]] += 1
        names[region[0]] = f"{function}, target region {counts[function]}"
    return names


def _by_kernel(record: RunCosts) -> dict[str, dict[str, float]]:
    kernels = grouped(record.dispatches, lambda dispatch: dispatch.kernel)
    names = _lasting_names(kernels)
    groups = {WHOLE_RUN: record.dispatches}
    groups |= {names.get(name, name): dispatches for name, dispatches in kernels.items()}
    return {name: {TIME: 0, **_totals(dispatches)} for name, dispatches in groups.items()}


def compare(
    a: RunCosts, b: RunCosts, watched: Sequence[str], threshold: float | None
) -> RunComparison:
    """Pairs the kernels. A watched figure that worsens by over `threshold` percent regresses."""
    before, after = _by_kernel(a), _by_kernel(b)
    for name in watched:
        if name not in before[WHOLE_RUN] or name not in after[WHOLE_RUN]:
            known = ", ".join(sorted(before[WHOLE_RUN].keys() & after[WHOLE_RUN].keys()))
            raise SetupError(printable(f"no counter {name!r} in both records; they have {known}"))
    if threshold is not None and a.dispatches and not b.dispatches:
        raise SetupError("the second record has no dispatch, so it cannot pass for an improvement")
    records = {"first": a, "second": b}
    partial = [which for which, record in records.items() if not record.complete]
    if threshold is not None and partial:
        raise SetupError("an incomplete record can pass no test: profile the program again")
    own = set(filter(built_in.is_built_in, {each.kernel for each in a.dispatches + b.dispatches}))
    kernels = [
        KernelChange(
            kernel=name,
            built_in=bool(own) if name == WHOLE_RUN else name in own,
            before=before.get(name),
            after=after.get(name),
        )
        for name in {**before, **after}
    ]
    regressions = [
        Regression(name, counter, old[counter], new[counter])
        for name, old in before.items()
        if threshold is not None and (new := after.get(name))
        for counter in watched
        if counter in old and counter in new
        if _is_worse(counter, old[counter], new[counter], threshold)
    ]
    notes = [f"The {which} record is incomplete." for which in partial]
    notes += [built_in.NOTE] if own else []
    return RunComparison(1, kernels, regressions, notes)


def _is_worse(counter: str, old: float, new: float, threshold: float) -> bool:
    loss = old - new if counter in _MORE_IS_BETTER else new - old
    return loss > old * threshold / 100


def _figures(counter: str, old: float | None, new: float | None) -> list[str]:
    def shown(value: float | None) -> str:
        if value is None:
            return "-"
        return duration(value) if counter == TIME else f"{value:,.2f}".removesuffix(".00")

    if old is None or new is None:
        change = "new" if old is None else "gone"
    else:
        change = "same" if old == new else f"{new / old - 1:+.1%}" if old else "from 0"
    return ["time (estimated)" if counter == TIME else counter, shown(old), shown(new), change]


def comparison_text(comparison: RunComparison, watched: Sequence[str]) -> str:
    rows = [["Kernel", "Figure", "Before", "After", "Change"]]
    for entry in comparison.kernels:
        old, new = entry.before or {}, entry.after or {}
        if entry.kernel == WHOLE_RUN:
            name = "(all kernels, some built-in)" if entry.built_in else WHOLE_RUN
        else:
            name = labelled(short_name(entry.kernel), entry.built_in)
        rows.append([name, *_figures(TIME, old.get(TIME), new.get(TIME))])
        for counter in dict.fromkeys((*_SHOWN, *watched)) if old and new else ():
            if counter != TIME and old.get(counter) != new.get(counter):
                rows.append(["", *_figures(counter, old.get(counter), new.get(counter))])
    lines = table(rows, "<<>>>")
    for each in comparison.regressions:
        figure, old_text, new_text, change = _figures(each.counter, each.before, each.after)
        what = f"{each.kernel}: {figure} went from {old_text} to {new_text} ({change})"
        lines.append(printable(f"Regression in {what}"))
    return "\n".join([*lines, *comparison.notes])

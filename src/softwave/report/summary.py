"""What `softwave profile` says in the terminal."""

from __future__ import annotations

import textwrap
from collections import Counter
from os.path import basename

from softwave.record.counters import Counters
from softwave.record.profiles import AdviceRecord, ProfileRecord
from softwave.record.run import DispatchRecord, RunRecord
from softwave.report.labels import copy_text, grouped, kernel_label, labelled
from softwave.report.text import duration, printable, table

_MOST_KERNELS, _MOST_ADVICE, _MOST_STALLED, _MOST_LINES = 15, 6, 4, 3
_LEAST_STALL = 0.05  # of the time of a kernel's waves
_HEADINGS = (
    *("Kernel", "Calls", "Time (model)", "Bound by", "Occupancy", "Active lanes"),
    *("Bytes used", "L2 hits", "LDS conflicts"),
)


def summary(record: RunRecord) -> str:
    if not record.dispatches:
        return "\n".join(["No kernel ran.", *record.notes])
    kernels = sorted(_by_kernel(record).values(), key=_time, reverse=True)
    gpus = ", ".join(f"{gpu.product} ({gpu.target})" for gpu in record.gpus)
    count = len(record.dispatches)
    built_in_ns = sum(each.predicted_ns for each in record.dispatches if each.built_in)
    lines = [
        f"{count:,} dispatch{'es' if count > 1 else ''} on {printable(gpus)}, "
        f"{duration(_time(record.profiles))} by a modelled estimate"
        + (f", {duration(built_in_ns)} of it in built-in kernels" if built_in_ns else ""),
        "",
        *table([_HEADINGS, *(_row(record, k) for k in kernels[:_MOST_KERNELS])], "<>><>>>>>"),
    ]
    if rest := kernels[_MOST_KERNELS:]:
        lines.append(f"and {len(rest)} more kernels")
    lines += [*_stalls(record, kernels[:_MOST_STALLED]), *_maps(record), *_operations(record)]
    for rank, advice in enumerate(record.advice[:_MOST_ADVICE], 1):
        lines += ["", *_advice(record, rank, advice)]
    if more := record.advice[_MOST_ADVICE:]:
        lines += ["", f"The report has {len(more)} more pieces of advice."]
    if record.notes:
        lines += ["", *record.notes]
    return "\n".join(lines)


def _unit_name(name: str) -> str:
    return name.upper() if len(name) <= len("dram") else name.replace("_", " ")


def _stalls(record: RunRecord, kernels: list[list[ProfileRecord]]) -> list[str]:
    """Tabulates the lines at which the waves of each kernel's longest profile spend most time."""
    rows = []
    for profile in map(_longest, kernels):
        name = kernel_label(record, profile.kernel_id, 30)
        lines = [(Counter(line.stalls), line) for line in profile.lines]
        whole = sum(stalls.total() for stalls, _ in lines)
        for stalls, line in sorted(lines, key=lambda pair: -pair[0].total())[:_MOST_LINES]:
            if stalls.total() > _LEAST_STALL * whole:
                place = f"{basename(line.file or '')}:{line.line}" if line.line else "-"
                first, *others = stalls.most_common(3)
                shown = first, *(each for each in others if each[1] > _LEAST_STALL * whole)
                reasons = (f"{_unit_name(reason)} {n / whole:.0%}" for reason, n in shown)
                rows.append((name, place, ", ".join(reasons)))
                name = ""
    headings = "Kernel", "Line", "Where its waves' time goes (model)"
    return ["", *table([headings, *rows], "<<<")] if rows else []


def _maps(record: RunRecord) -> list[str]:
    """Tabulates the copies that OpenMP's list items caused, the longest first."""
    totals = [
        (sum(e.predicted_ns for e in same), what, len(same), sum(e.bytes for e in same))
        for what, same in grouped((e for e in record.transfers if e.map), copy_text).items()
    ]
    rows = [
        (what, f"{count:,}", f"{size:,}", duration(time))
        for time, what, count, size in sorted(totals, key=lambda total: -total[0])[:_MOST_KERNELS]
    ]
    headings = "Transfer", "Copies", "Bytes", "Time (model)"
    return ["", *table([headings, *rows], "<>>>")] if rows else []


def _operations(record: RunRecord) -> list[str]:
    """Tabulates the operations and library calls that queued commands, the longest first."""
    totals = []
    for name, commands in grouped(record.commands, lambda each: each.operation).items():
        if name:
            dispatches = [each for each in commands if isinstance(each, DispatchRecord)]
            label = labelled("", any(each.built_in for each in dispatches)).strip()
            time = sum(each.predicted_ns for each in commands)
            totals.append((time, name, len(dispatches), len(commands) - len(dispatches), label))
    rows = [
        (printable(name), f"{launches:,}", f"{transfers:,}", duration(time), label)
        for time, name, launches, transfers, label in sorted(totals, reverse=True)[:_MOST_KERNELS]
    ]
    headings = ("Operation", "Dispatches", "Transfers", "Time (model)", "")
    return ["", *table([headings, *rows], "<>>><")] if rows else []


def _by_kernel(record: RunRecord) -> dict[int, list[ProfileRecord]]:
    return grouped(record.profiles, lambda profile: profile.kernel_id)


def _time(profiles: list[ProfileRecord]) -> int:
    return sum(profile.total_ns for profile in profiles)


def _longest(profiles: list[ProfileRecord]) -> ProfileRecord:
    return max(profiles, key=lambda profile: profile.total_ns)


def _row(record: RunRecord, profiles: list[ProfileRecord]) -> list[str]:
    totals = Counters[float]()
    for profile in profiles:
        for name, count in profile.counters.items():
            totals[name] = totals.get(name, 0) + count * profile.dispatches

    def percent(part: float, whole: float) -> str:
        return f"{part / whole:.0%}" if whole else "-"

    longest = _longest(profiles)
    return [
        kernel_label(record, longest.kernel_id),
        f"{sum(profile.dispatches for profile in profiles):,}",
        duration(_time(profiles)),
        _unit_name(longest.bound),
        f"{longest.occupancy.percent:.0f}%",
        percent(totals.active_lanes, totals.lane_slots),
        percent(totals.bytes_used, totals.bytes_moved),
        percent(totals.l2_hits, totals.l2_hits + totals.l2_misses),
        percent(totals.lds_conflict_cycles, totals.lds_cycles),
    ]


def _advice(record: RunRecord, rank: int, advice: AdviceRecord) -> list[str]:
    kernel = record.profiles[advice.profile_id].kernel_id
    place = f"{advice.file}:{advice.line}, " if advice.line else ""
    source = record.sources.get(advice.file or "", {}).get(str(advice.line), "").strip()
    lines = [
        f"{rank}. {advice.title} ({advice.severity})",
        f"   {place}in {kernel_label(record, kernel)}",
    ]
    if source:
        lines.append(f"     {source[:120]}")
    for paragraph in (advice.evidence, f"Fix: {advice.fix}"):
        lines += textwrap.wrap(paragraph, 100, initial_indent="   ", subsequent_indent="   ")
    if (saving := advice.saving_ns) is not None:
        whole = duration(_time(_by_kernel(record)[kernel]))
        some = f"about {duration(saving)}, of the kernel's {whole}"
        text = some if saving else "none, until the bottleneck is relieved"
        lines.append(f"   Modelled saving: {text}.")
    return list(map(printable, lines))

"""What `softwave profile` says in the terminal."""

from __future__ import annotations

import textwrap
from collections import Counter
from os.path import basename

from softwave.report.records import Entry, Record, copy_text, grouped, kernel_label, labelled
from softwave.report.text import duration, printable, table

_MOST_KERNELS, _MOST_ADVICE, _MOST_STALLED, _MOST_LINES = 15, 6, 4, 3
_LEAST_STALL = 0.05  # of the time of a kernel's waves
_HEADINGS = (
    *("Kernel", "Calls", "Time (model)", "Bound by", "Occupancy", "Active lanes"),
    *("Bytes used", "L2 hits", "LDS conflicts"),
)


def summary(record: Record) -> str:
    if not record["dispatches"]:
        return "\n".join(["No kernel ran.", *record["notes"]])
    kernels = sorted(grouped(record["profiles"], "kernel_id").values(), key=_time, reverse=True)
    gpus = ", ".join(f"{gpu['product']} ({gpu['target']})" for gpu in record["gpus"])
    count = len(record["dispatches"])
    built_in_ns = sum(each["predicted_ns"] for each in record["dispatches"] if each["built_in"])
    lines = [
        f"{count:,} dispatch{'es' * (count > 1)} on {printable(gpus)}, "
        f"{duration(_time(record['profiles']))} by a modelled estimate"
        + (f", {duration(built_in_ns)} of it in built-in kernels" if built_in_ns else ""),
        "",
        *table([_HEADINGS, *(_row(record, k) for k in kernels[:_MOST_KERNELS])], "<>><>>>>>"),
    ]
    if rest := kernels[_MOST_KERNELS:]:
        lines.append(f"and {len(rest)} more kernels")
    lines += [*_stalls(record, kernels[:_MOST_STALLED]), *_maps(record), *_operations(record)]
    for rank, advice in enumerate(record["advice"][:_MOST_ADVICE], 1):
        lines += ["", *_advice(record, rank, advice)]
    if rest := record["advice"][_MOST_ADVICE:]:
        lines += ["", f"The report has {len(rest)} more pieces of advice."]
    return "\n".join([*lines, *[""][: len(record["notes"])], *record["notes"]])


def _unit_name(name: str) -> str:
    return name.upper() if len(name) <= len("dram") else name.replace("_", " ")


def _stalls(record: Record, kernels: list[list[Entry]]) -> list[str]:
    """The lines at which the waves of each kernel's longest profile spend most of their time."""
    rows = []
    for profile in map(_longest, kernels):
        name = kernel_label(record, profile["kernel_id"], 30)
        lines = [(Counter(line.get("stalls")), line) for line in profile["lines"]]
        whole = sum(stalls.total() for stalls, _ in lines)
        for stalls, line in sorted(lines, key=lambda pair: -pair[0].total())[:_MOST_LINES]:
            if stalls.total() > _LEAST_STALL * whole:
                place = f"{basename(line['file'])}:{line['line']}" if line["line"] else "-"
                first, *others = stalls.most_common(3)
                shown = first, *(each for each in others if each[1] > _LEAST_STALL * whole)
                reasons = (f"{_unit_name(reason)} {n / whole:.0%}" for reason, n in shown)
                rows.append((name, place, ", ".join(reasons)))
                name = ""
    headings = "Kernel", "Line", "Where its waves' time goes (model)"
    return ["", *table([headings, *rows], "<<<")] if rows else []


def _maps(record: Record) -> list[str]:
    """The copies that OpenMP's list items caused, the longest first."""
    copies = [{**e, "what": copy_text(e)} for e in record["transfers"] if "map" in e]
    totals = [
        (sum(e["predicted_ns"] for e in same), what, len(same), sum(e["bytes"] for e in same))
        for what, same in grouped(copies, "what").items()
    ]
    rows = [
        (what, f"{count:,}", f"{size:,}", duration(time))
        for time, what, count, size in sorted(totals, key=lambda total: -total[0])[:_MOST_KERNELS]
    ]
    return ["", *table([("Transfer", "Copies", "Bytes", "Time (model)"), *rows], "<>>>")] * bool(
        rows
    )


def _operations(record: Record) -> list[str]:
    """The operations and library calls that caused dispatches and transfers, the longest first."""
    caused = [each for each in record["dispatches"] + record["transfers"] if "operation" in each]
    totals = [
        (
            sum(each["predicted_ns"] for each in same),
            name,
            sum("kernel" in each for each in same),
            len(same),
            labelled("", *same).strip(),
        )
        for name, same in grouped(caused, "operation").items()
    ]
    rows = [
        (printable(name), f"{launches:,}", f"{count - launches:,}", duration(time), label)
        for time, name, launches, count, label in sorted(totals, reverse=True)[:_MOST_KERNELS]
    ]
    headings = ("Operation", "Dispatches", "Transfers", "Time (model)", "")
    return ["", *table([headings, *rows], "<>>><")] if rows else []


def _time(profiles: list[Entry]) -> int:
    return sum(profile["total_ns"] for profile in profiles)


def _longest(profiles: list[Entry]) -> Entry:
    return max(profiles, key=lambda profile: profile["total_ns"])


def _row(record: Record, profiles: list[Entry]) -> list[str]:
    totals: Counter[str] = Counter()
    for profile in profiles:
        totals.update({name: n * profile["dispatches"] for name, n in profile["counters"].items()})

    def percent(part: str, *whole: str) -> str:
        total = sum(totals[name] for name in whole)
        return f"{totals[part] / total:.0%}" if total else "-"

    longest = _longest(profiles)
    bound = longest["bound"]
    return [
        kernel_label(record, longest["kernel_id"]),
        f"{sum(profile['dispatches'] for profile in profiles):,}",
        duration(_time(profiles)),
        _unit_name(bound),
        f"{longest['occupancy']['percent']:.0f}%",
        percent("active_lanes", "lane_slots"),
        percent("bytes_used", "bytes_moved"),
        percent("l2_hits", "l2_hits", "l2_misses"),
        percent("lds_conflict_cycles", "lds_cycles"),
    ]


def _advice(record: Record, rank: int, advice: Entry) -> list[str]:
    kernel = record["profiles"][advice["profile_id"]]["kernel_id"]
    place = f"{advice['file']}:{advice['line']}, " if advice["line"] else ""
    source = record["sources"].get(advice["file"], {}).get(str(advice["line"]), "").strip()
    lines = [
        f"{rank}. {advice['title']} ({advice['severity']})",
        f"   {place}in {kernel_label(record, kernel)}",
        *[f"     {source[:120]}"][: len(source)],
    ]
    for paragraph in (advice["evidence"], f"Fix: {advice['fix']}"):
        lines += textwrap.wrap(paragraph, 100, initial_indent="   ", subsequent_indent="   ")
    if (saving := advice.get("saving_ns")) is not None:
        whole = duration(_time(grouped(record["profiles"], "kernel_id")[kernel]))
        some = f"about {duration(saving)}, of the kernel's {whole}"
        text = some if saving else "none, until the bottleneck is relieved"
        lines.append(f"   Modelled saving: {text}.")
    return list(map(printable, lines))

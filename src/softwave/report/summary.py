"""What `softwave profile` says in the terminal."""

from __future__ import annotations

import textwrap
from collections import Counter

from softwave.report.records import Entry, Record, grouped
from softwave.report.text import duration, printable, short_name, table

_MOST_KERNELS, _MOST_ADVICE = 15, 6
_HEADINGS = (
    *("Kernel", "Calls", "Time (est.)", "Bound by", "Occupancy", "Active lanes"),
    *("Bytes used", "L2 hits", "LDS conflicts"),
)


def summary(record: Record) -> str:
    if not record["dispatches"]:
        return "\n".join(["No kernel ran.", *record["notes"]])
    kernels = sorted(grouped(record["profiles"], "kernel_id").values(), key=_time, reverse=True)
    gpus = ", ".join(f"{gpu['product']} ({gpu['target']})" for gpu in record["gpus"])
    count = len(record["dispatches"])
    lines = [
        f"{count:,} dispatch{'es' * (count > 1)} on {printable(gpus)}, "
        f"{duration(_time(record['profiles']))} by a {record['time_model']} estimate",
        "",
        *table([_HEADINGS, *(_row(record, k) for k in kernels[:_MOST_KERNELS])], "<>><>>>>>"),
    ]
    if rest := kernels[_MOST_KERNELS:]:
        lines.append(f"and {len(rest)} more kernels")
    for rank, advice in enumerate(record["advice"][:_MOST_ADVICE], 1):
        lines += ["", *_advice(record, rank, advice)]
    if rest := record["advice"][_MOST_ADVICE:]:
        lines += ["", f"The report has {len(rest)} more pieces of advice."]
    return "\n".join([*lines, *[""][: len(record["notes"])], *record["notes"]])


def _time(profiles: list[Entry]) -> int:
    return sum(profile["total_ns"] for profile in profiles)


def _row(record: Record, profiles: list[Entry]) -> list[str]:
    totals: Counter[str] = Counter()
    for profile in profiles:
        totals.update({name: n * profile["dispatches"] for name, n in profile["counters"].items()})

    def percent(part: str, *whole: str) -> str:
        total = sum(totals[name] for name in whole)
        return f"{totals[part] / total:.0%}" if total else "-"

    longest = max(profiles, key=lambda profile: profile["total_ns"])
    bound = longest["bound"]
    return [
        short_name(record["kernels"][longest["kernel_id"]]["name"]),
        f"{sum(profile['dispatches'] for profile in profiles):,}",
        duration(_time(profiles)),
        bound if bound in ("launch", "latency", "matrix", "scalar") else bound.upper(),
        f"{longest['occupancy']['percent']:.0f}%",
        percent("active_lanes", "lane_slots"),
        percent("bytes_used", "bytes_moved"),
        percent("l2_hits", "l2_hits", "l2_misses"),
        percent("lds_conflict_cycles", "lds_cycles"),
    ]


def _advice(record: Record, rank: int, advice: Entry) -> list[str]:
    place = f"{advice['file']}:{advice['line']}, " if advice["line"] else ""
    source = record["sources"].get(advice["file"], {}).get(str(advice["line"]), "").strip()
    lines = [
        f"{rank}. {advice['title']} ({advice['severity']})",
        f"   {place}in {short_name(advice['kernel'])}",
        *[f"     {source[:120]}"][: len(source)],
    ]
    for paragraph in (advice["evidence"], f"Fix: {advice['fix']}"):
        lines += textwrap.wrap(paragraph, 100, initial_indent="   ", subsequent_indent="   ")
    return list(map(printable, lines))

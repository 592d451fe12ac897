"""What `softwave inspect` and `softwave occupancy` print."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator

from softwave.analysis.occupancy import LIMITERS, gain_text
from softwave.analysis.sources import read_lines
from softwave.record.inspection import InspectedKernel, InspectedRow
from softwave.record.kernels import OccupancyRecord
from softwave.report.labels import grouped
from softwave.report.text import printable, table


def occupancy_rows(occupancy: OccupancyRecord) -> list[list[str]]:
    waves, most = occupancy.waves_per_simd, occupancy.max_waves_per_simd
    limits = ", ".join(f"{LIMITERS[name]} {count}" for name, count in occupancy.limits.items())
    rows = [
        ["Occupancy", f"{waves} of {most} waves per SIMD ({occupancy.percent:g}%)"],
        ["Limiter", LIMITERS[occupancy.limiter]],
        ["Each alone allows", limits],
        ["Resident", f"{occupancy.workgroups_per_device:,} workgroups on the whole GPU"],
    ]
    if not waves:
        rows[0][1] += ": not even one workgroup fits, so the launch would fail"
    elif waves < min(occupancy.limits.values()):
        rows[0][1] += ", as only whole workgroups are resident"
    for index, gain in enumerate(occupancy.next_steps):
        rows.append(["or" if index else "Next step", gain_text(gain)])
    return rows


def kernel_text(kernel: InspectedKernel) -> str:
    def spilled(count: int) -> str:
        return f", {count} spilled" if count else ""

    agprs = f", of which {kernel.agprs} are AGPRs" if kernel.agprs else ""
    stack = ", and a stack that grows" if kernel.dynamic_stack else ""
    units: Counter[str] = Counter(kernel.mix)
    mix = ", ".join(f"{count} {unit}" for unit, count in units.most_common())
    rows = [
        ["Waves", f"{kernel.wave_size} lanes, {kernel.mode.upper()} mode"],
        ["VGPRs", f"{kernel.vgprs}{agprs}{spilled(kernel.vgprs_spilled)}"],
        ["SGPRs", f"{kernel.sgprs}{spilled(kernel.sgprs_spilled)}"],
        ["LDS", f"{kernel.lds_bytes:,} bytes for each workgroup"],
        ["Scratch", f"{kernel.scratch_bytes:,} bytes for each lane{stack}"],
        ["Code", f"{sum(kernel.mix.values()):,} instructions: {mix}"],
        [
            "Workgroup",
            f"{kernel.workgroup_size} threads, of at most {kernel.max_workgroup_size}",
        ],
        *occupancy_rows(kernel.occupancy),
    ]
    if banks := kernel.vgpr_banks:
        reads = ", ".join(map(str, banks.reads))
        rows.append(["VGPR banks", f"{reads} reads of banks 0 to 3"])
        pairs = f"{banks.dual_issued} pairs among {kernel.mix.get('valu', 0)} vector instructions"
        if blocked := banks.blocked_pairs:
            pairs += f"; register banks keep {blocked} more apart"
        rows.append(["Dual issue", pairs])
    lines = [printable(kernel.name), *(f"  {line}" for line in table(rows, "<<"))]
    if kernel.instructions is not None:
        lines += ["", *map(printable, _listing(kernel.instructions))]
    return "\n".join(lines)


def _listing(instructions: list[InspectedRow]) -> Iterator[str]:
    files = grouped(instructions, lambda row: row.file)
    sources = {
        file: read_lines(file, (row.line or 0 for row in rows))
        for file, rows in files.items()
        if file is not None
    }
    place, function = None, None
    for row in instructions:
        if row.function not in (None, function):
            function = row.function
            yield f"  {function}:"
        if row.file is not None and (row.file, row.line) != place:
            place = row.file, row.line
            source = sources[row.file].get(str(row.line), "").strip()
            yield f"  ; {row.file}:{row.line}  {source}".rstrip()
        banks = " ".join(map(str, row.banks or ()))
        remarks = list(filter(None, (banks and f"banks {banks}", row.remark)))
        text = f"{row.text:64} ; {'; '.join(remarks)}" if remarks else row.text
        yield f"  {row.offset:#8x}  {text}"

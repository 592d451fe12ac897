"""Makes the run record from the journals of a run's processes."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from pathlib import Path

import msgspec

from softwave.analysis.advice import advise
from softwave.analysis.gpus import describe_gpu
from softwave.analysis.journals import read_journals
from softwave.analysis.replay import Collected, ProcessReplay
from softwave.record.counters import Counters
from softwave.record.kernels import KernelRecord
from softwave.record.run import FORMAT, RunRecord


def make_record(folder: Path, command: Sequence[str], status: int) -> RunRecord:
    run, origin = Collected(), None
    for journal in read_journals(folder):
        origin = journal.began if origin is None else origin
        ProcessReplay(run, journal, origin).replay()
    return RunRecord(
        format=FORMAT,
        command=list(command),
        exit_status=status,
        complete=not run.failures,
        time_model="simulation",
        notes=list(_notes(run)),
        advice=advise(run.profiles.in_order),
        gpus=[describe_gpu(gpu) for gpu in run.gpus],
        kernels=[
            KernelRecord(
                **msgspec.structs.asdict(kernel.resources),
                gpu_id=run.gpus[kernel.gpu],
                instructions=kernel.listing,
            )
            for kernel in run.kernels.values()
        ],
        profiles=[profile.describe() for profile in run.profiles.in_order],
        dispatches=run.dispatches,
        transfers=run.transfers,
        calls=run.calls,
        ranges=run.ranges,
        sources=run.sources.excerpts(),
    ).with_built_ins_marked()


def _notes(run: Collected) -> Iterator[str]:
    dispatches = run.dispatches
    if run.failures:
        yield (
            "This profile is incomplete: the program could not write all of its journal "
            f"({'; '.join(sorted(run.failures))}). Set TMPDIR to a disk with room, check "
            "`ulimit -f`, and run it again."
        )
    sampled = [each for each in dispatches if each.sampled]
    wholly = sum(each.counted_workgroups < Counters(each.counters).workgroups for each in sampled)
    for count, what in ((wholly, "All counters"), (len(sampled) - wholly, "The cache figures")):
        if count:
            share = f"{count:,} of {len(dispatches):,} dispatches"
            remedy = "--exact or SOFTWAVE_EXACT=1 counts more"
            yield f"{what} of {share} are sampled and scaled up; {remedy}."
    if skipped := sum(not each.executed_all for each in dispatches):
        yield (
            f"Only representative workgroups of {skipped:,} dispatches were executed, so the "
            "program's results are incomplete, and so is the data that later kernels saw."
        )
    if stopped := sum(not each.complete for each in dispatches):
        yield f"Dispatches that were stopped, and whose counters are partial: {stopped:,}."
    if calling := sum(bool(Counters(each.counters).host_calls) for each in dispatches):
        yield (
            "Dispatches that wait for the host, in printf, assert or malloc, and so take "
            f"longer on a card than is modelled: {calling:,}."
        )
    if run.lost_dispatches and not run.failures:
        yield f"Dispatches that are left out, as the program ended first: {run.lost_dispatches:,}."
    listings = (kernel.listing for kernel in run.kernels.values())
    if not all(any(row.line is not None for row in listing) for listing in listings):
        yield "Some kernels have no source lines: compile with -gline-tables-only or -g."

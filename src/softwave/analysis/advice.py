"""Finds what slows each kernel, and ranks it by the time that it keeps a unit busy in vain."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise
from math import prod
from typing import TYPE_CHECKING, NamedTuple

from softwave.analysis.occupancy import LIMITERS, gain_text
from softwave.analysis.savings import saving_ns
from softwave.arithmetic import align_up
from softwave.isa.properties import Element, Operation
from softwave.record.profiles import AdviceRecord

if TYPE_CHECKING:
    from softwave.analysis.measurement import Table
    from softwave.analysis.profiles import Profile, SourceLine
    from softwave.record.counters import Counters
    from softwave.record.kernels import ListingRow

_LEAST_SHARE = 0.005  # of a kernel's time
_SEVERITIES = ((0.3, "high"), (0.1, "medium"), (0.0, "low"))
_MOST_OF_A_KIND = 4  # for one kernel
_MANY_LAUNCHES = 1000
_ELECTION_REACH = 16  # instructions
_SWAP_LOOP_REACH = 40  # the wave's sum and the election come before the loop
_FEWEST_REQUESTS_PER_CHANNEL = 16  # fewer cannot crowd
_MOST_SAVINGS = 4  # of one profile: each takes a simulation
# These follow the advice on lines. A small test launch is no fault of the kernel's.
_ABOUT_THE_LAUNCH = ("small_grid", "many_launches", "channel_conflicts")


class Slowdown(NamedTuple):
    """What a rule has found in one profile."""

    kind: str
    title: str
    evidence: str
    fix: str
    cost_ns: float  # in one dispatch
    row: int | None = None  # the instruction that shows it best
    rows: Sequence[int] = ()  # those that a fix would change


def _ratio(part: float, whole: float) -> float:
    """Divides two counters. They are rounded means, so one can be 0 where the other is not."""
    return part / max(whole, 1)


def _worst(values: Table, rows: list[int] | None = None) -> int:
    return int(values.argmax()) if rows is None else max(rows, key=lambda row: values[row])


def _stride(profile: Profile, row: int) -> str:
    """Returns a sentence if most neighbouring lanes are equally far apart."""
    addresses = access.addresses if (access := profile.access_at(row)) else []
    strides = Counter(b - a for a, b in pairwise(addresses) if a is not None and b is not None)
    for stride, count in strides.most_common(1):
        if stride and 2 * count > strides.total():
            return f" Neighbouring lanes are {abs(stride):,} bytes apart."
    return ""


def _launched_share(profile: Profile) -> float:
    threads, wave = prod(profile.longest.shape.block), profile.kernel.resources.wave_size
    return threads / align_up(threads, wave)


def _belongs_to_an_atomic(profile: Profile, branch: int) -> bool:
    """Recognises the branches that LLVM makes of an atomic, or that only guard its loop.

    Its optimiser lets one lane add the sum of a whole wave, and where the GPU has no safe
    instruction, as for a sum of floats, it loops around a compare-and-swap.
    """
    start, end = max(branch - _ELECTION_REACH, 0), branch + _ELECTION_REACH
    traits, after = profile.kernel.traits, profile.kernel.listing[branch:end]
    around = traits[start : branch + _SWAP_LOOP_REACH]
    return any(each.is_compare_and_swap for each in around) or (
        any(each.counts_lower_lanes for each in traits[start:branch])
        and any(row.operation == Operation.ATOMIC for row in after)
    )


def _divergence(profile: Profile) -> Iterator[Slowdown]:
    totals = profile.totals
    active = _ratio(totals.active_lanes, totals.lane_slots)
    splits = profile.columns.divergent_branches.nonzero()[0].tolist()
    branches = [row for row in splits if not _belongs_to_an_atomic(profile, row)]
    if not branches or active > 0.8 * _launched_share(profile):
        return
    idle = totals.idle_lane_cycles - totals.valu_cycles * (1 - _launched_share(profile))
    row = _worst(profile.columns.divergent_branches, branches)
    times = round(profile.columns.divergent_branches[row])
    yield Slowdown(
        "divergence",
        "Lanes of a wave diverge at a branch",
        f"{active:.0%} of the lanes are active in the kernel's vector instructions. This branch "
        f"split a wave {times:,} time{'' if times == 1 else 's'}, and a wave runs "
        "every path that any of its lanes takes.",
        "Give neighbouring threads the same path: branch on the wave or the block rather than on "
        "the lane, or sort the work by its kind or its length.",
        profile.roofline.times({"valu_cycles": idle})["valu"],
        row,
    )


def _partial_waves(profile: Profile) -> Iterator[Slowdown]:
    share, wave = _launched_share(profile), profile.kernel.resources.wave_size
    if share < 0.85 and profile.totals.workgroups > 1:
        yield Slowdown(
            "partial_waves",
            "Workgroups do not fill their waves",
            f"A workgroup of {prod(profile.longest.shape.block)} threads uses {share:.0%} of the "
            f"lanes in its waves of {wave}.",
            f"Make the block size a multiple of {wave}.",
            profile.roofline.bounds["valu"] * (1 - share),
        )


def _global_rows(profile: Profile, line: SourceLine) -> list[int]:
    requests, scratch = profile.columns.memory_requests, profile.columns.scratch_requests
    return [row for row in line.rows if requests[row] > 2 * scratch[row]]


def _memory_ns(profile: Profile, own: Counters[float]) -> float:
    """Returns some instructions' time in memory. Loads overlap, so they share waits equally."""
    share = _ratio(own.vmem_loads, profile.totals.vmem_loads)
    waits = profile.totals.memory_waits * share
    return profile.roofline.memory_ns(own | {"memory_waits": waits})


def _uncoalesced(profile: Profile) -> Iterator[Slowdown]:
    moved, ideal = profile.columns.transactions, profile.columns.ideal_transactions
    beyond = profile.columns.fetch_bytes + profile.columns.write_bytes
    used = profile.columns.bytes_used
    for line in profile.lines:
        # Two lines in place of one are usual in tiles and stencils, whose other halves get used.
        rows = [
            row
            for row in _global_rows(profile, line)
            if moved[row] >= ideal[row] * (1.9 if beyond[row] > 1.8 * used[row] > 0 else 2.9)
        ]
        own = profile.counters_of(rows)
        if not own.transactions:
            continue
        row, requests = _worst(profile.columns.transactions, rows), profile.columns.memory_requests
        lines, fewest = (each[rows].sum() / requests[rows].sum() for each in (moved, ideal))
        yield Slowdown(
            "uncoalesced",
            "Uncoalesced (strided or scattered) access to global memory",
            f"A wave's access touches {lines:.1f} cache lines where {fewest:.1f} would do, and "
            f"uses {_ratio(own.bytes_used, own.bytes_moved):.0%} of the bytes that it moves."
            + _stride(profile, row),
            "Let neighbouring threads use neighbouring addresses: index the innermost dimension "
            "with threadIdx.x, store a structure of arrays, or turn the data around in LDS.",
            profile.roofline.memory_ns(own) * (1 - own.ideal_transactions / own.transactions),
            row,
            rows,
        )


def _bank_conflicts(profile: Profile) -> Iterator[Slowdown]:
    conflicts = profile.columns.lds_conflict_cycles
    for line in profile.lines:
        own = profile.counters_of([row for row in line.rows if conflicts[row]])
        extra, cycles = own.lds_conflict_cycles, own.lds_cycles
        if extra <= 0.2 * cycles:
            continue
        row = _worst(profile.columns.lds_conflict_cycles, line.rows)
        yield Slowdown(
            "bank_conflicts",
            "LDS bank conflicts",
            f"Lanes ask one bank for different words, so these accesses take "
            f"{_ratio(cycles, cycles - extra):.1f} times as long: {extra:,.0f} extra cycles."
            + _stride(profile, row),
            "Make the distance between lanes an odd number of 4-byte words: pad each row of the "
            "shared array by one element, as in tile[32][33], or index it with an XOR.",
            profile.roofline.times({"lds_cycles": extra})["lds"],
            row,
            line.rows,
        )


def _atomics(profile: Profile) -> Iterator[Slowdown]:
    conflicts = profile.columns.atomic_conflicts
    for line in profile.lines:
        own = profile.counters_of([row for row in line.rows if conflicts[row]])
        requests, waits = own.memory_requests + own.lds_requests, own.atomic_conflicts
        if not requests or waits < 3 * requests:
            continue
        # L2 takes a cycle for each atomic on one address.
        in_l2 = waits * 1000 / profile.kernel.gpu.clock_mhz
        yield Slowdown(
            "atomic_contention",
            "Lanes take turns at an atomic",
            f"In each of these atomics, {waits / requests:.0f} lanes wait for another lane that "
            "has the same address.",
            "Add up within the wave or the workgroup first, or spread the updates over copies.",
            in_l2 if own.memory_requests else profile.roofline.times({"lds_cycles": waits})["lds"],
            _worst(profile.columns.atomic_conflicts, line.rows),
            line.rows,
        )


def _scratch(profile: Profile) -> Iterator[Slowdown]:
    rows = profile.columns.scratch_requests.nonzero()[0].tolist()
    if not rows:
        return
    own, kernel = profile.counters_of(rows), profile.kernel.resources
    if spilled := kernel.vgprs_spilled:
        title = "Register pressure: values spill to scratch memory"
        cause = f"The compiler ran out of registers at {kernel.vgprs} VGPRs and spilled {spilled}."
        fix = (
            "Keep fewer values alive at once, by a smaller tile or less unrolling, or let the "
            "kernel have more registers: state its real block size in __launch_bounds__. Code "
            "that is built with -O0 always spills."
        )
    else:
        title = "Local variables live in scratch memory"
        cause = "No VGPR was spilled: variables or a call stack are in memory."
        fix = (
            "Let them be registers: drop volatile, index local arrays only with constants "
            "(unroll the loops over them), inline calls, and compile with optimisation."
        )
    line = max(profile.lines, key=lambda line: (bool(line.line), line.counters.scratch_bytes))
    share = _ratio(own.scratch_requests, profile.totals.memory_requests)
    yield Slowdown(
        "scratch",
        title,
        f"{cause} Each lane has {profile.longest.shape.scratch_bytes:,} bytes of scratch, and a "
        f"wave goes there {_ratio(own.scratch_requests, profile.totals.waves):,.0f} times: "
        f"{share:.0%} of its accesses.",
        fix,
        _memory_ns(profile, own),
        _worst(profile.columns.scratch_bytes, line.rows),
        rows,
    )


def _reuse(profile: Profile) -> Iterator[Slowdown]:
    loads, totals = profile.columns.vmem_loads, profile.totals
    rows = [row for line in profile.lines for row in _global_rows(profile, line) if loads[row]]
    own, first = profile.counters_of(rows), profile.kernel.gpu.caches[0].name
    hits, misses = own[f"{first.lower()}_hits"], own[f"{first.lower()}_misses"]
    cost = _memory_ns(profile, own)
    repeats = _ratio(own.bytes_used, own.fetch_bytes)
    # Volatile and atomic loads pass the first cache by, and a tile could not replace them.
    if repeats < 4 or hits < max(misses, 1) or totals.lds_bytes > own.bytes_used:
        return
    if cost > profile.roofline.work_ns / 4 and own.memory_requests >= 16 * totals.waves:
        yield Slowdown(
            "reuse",
            "The same data is loaded from global memory again and again",
            f"Waves load {repeats:,.0f} times the bytes that L2 fetches. "
            f"{hits / (hits + misses):.0%} of the lines hit in {first}, so a CU's waves share "
            "their data, yet each load costs a trip to the cache.",
            "Tile in LDS: let the workgroup copy a tile to a __shared__ array once, call "
            "__syncthreads(), and work from there. Several results for each thread help too.",
            cost * (1 - 1 / repeats),
            _worst(profile.columns.transactions, rows),
            rows,
        )


def _occupancy(profile: Profile) -> Iterator[Slowdown]:
    occupancy, kernel = profile.occupancy, profile.kernel.resources
    waiting = profile.roofline.bounds["latency"]
    all_resident = profile.totals.workgroups <= occupancy.workgroups_per_device
    if occupancy.percent > 50 or all_resident or not occupancy.next_steps:
        return
    limiter = LIMITERS[occupancy.limiter]
    gains = "; or ".join(map(gain_text, occupancy.next_steps))
    yield Slowdown(
        "occupancy",
        f"Low occupancy, limited by {limiter}",
        f"With {kernel.vgprs} VGPRs and {profile.longest.shape.lds_bytes:,} bytes of LDS, a "
        f"SIMD holds {occupancy.waves_per_simd} of {occupancy.max_waves_per_simd} waves, so "
        "there are fewer to run while one waits for memory.",
        f"{gains[0].upper()}{gains[1:]}.",
        waiting * (1 - occupancy.percent / 100),
        _worst(profile.columns.memory_waits),
    )


def _double_precision(profile: Profile) -> Iterator[Slowdown]:
    factor = profile.kernel.gpu.rates.f64_slowdown
    rows = [row for row, each in enumerate(profile.kernel.listing) if each.type == Element.F64]
    own = profile.counters_of(rows)
    if factor > 1 and own.valu_cycles > profile.totals.valu_cycles / 3:
        yield Slowdown(
            "double_precision",
            "Double precision is slow on this GPU",
            f"f64 instructions are {factor} times slower than f32 here, and take "
            f"{own.valu_cycles / profile.totals.valu_cycles:.0%} of the vector cycles.",
            "If float is enough, write constants as 0.5f and call sqrtf, expf and their like.",
            profile.roofline.times(own)["valu"] * (1 - 1 / factor),
            _worst(profile.columns.valu_cycles, rows),
            rows,
        )


def _small_grid(profile: Profile) -> Iterator[Slowdown]:
    gpu, used = profile.kernel.gpu, profile.spread.compute_units
    groups = profile.totals.workgroups
    if used <= gpu.compute_units / 2 and profile.work_ns > gpu.rates.launch_ns:
        yield Slowdown(
            "small_grid",
            "The grid is too small to fill the GPU",
            f"Its {groups:,} workgroup{'' if groups == 1 else 's'} can use {used:.0f} of the "
            f"{gpu.compute_units} CUs.",
            "Split the work into more workgroups, or run other work beside it in another stream.",
            profile.roofline.work_ns * (1 - used / gpu.compute_units),
        )


def _many_launches(profile: Profile) -> Iterator[Slowdown]:
    launch_ns = profile.kernel.gpu.rates.launch_ns
    if profile.dispatches >= _MANY_LAUNCHES and profile.work_ns < launch_ns:
        yield Slowdown(
            "many_launches",
            "Launches cost more than their work",
            f"Each of {profile.dispatches:,} launches works for about "
            f"{profile.work_ns:,.0f} ns, and takes about {launch_ns:,} ns to start.",
            "Do more in each launch: batch the data, or fuse kernels.",
            launch_ns,
        )


def _channels(profile: Profile) -> Iterator[Slowdown]:
    measurement = profile.longest.measurement
    count, imbalance = len(measurement.channels), measurement.channel_imbalance
    fills_gpu = profile.spread.compute_units == profile.kernel.gpu.compute_units
    # Dies take workgroups in turn, which alone can leave each with a few channels' addresses.
    least = max(4, count / profile.kernel.gpu.dies / 2, 2 * profile.kernel.gpu.dies)
    has_atomics = 4 * profile.totals.vmem_atomics > profile.totals.memory_requests
    is_busy = sum(measurement.channels) >= _FEWEST_REQUESTS_PER_CHANNEL * count
    if fills_gpu and is_busy and imbalance >= least and not has_atomics:
        yield Slowdown(
            "channel_conflicts",
            "Requests crowd on few memory channels",
            f"At any one time, the busiest of {count} channels gets {imbalance:.0f} times its "
            "share. The card may scramble addresses more than the model does.",
            "Avoid strides that are multiples of 1,024 bytes: pad each row by 256 bytes.",
            profile.roofline.bounds["l2"],
            _worst(profile.columns.l2_misses),
        )


_RULES: tuple[Callable[[Profile], Iterator[Slowdown]], ...] = (
    *(_divergence, _partial_waves, _uncoalesced, _bank_conflicts, _atomics, _scratch, _reuse),
    *(_occupancy, _double_precision, _small_grid, _many_launches, _channels),
)


def _describe(profile: Profile, slowdown: Slowdown) -> AdviceRecord:
    kernel = profile.kernel
    place = None if slowdown.row is None else _nearest_with_line(kernel.listing, slowdown.row)
    share = min(slowdown.cost_ns / max(profile.roofline.work_ns, 1), 1)
    return AdviceRecord(
        kind=slowdown.kind,
        severity=next(name for least, name in _SEVERITIES if share >= least),
        title=slowdown.title,
        kernel=kernel.resources.name,
        profile_id=profile.number,
        instruction=slowdown.row,
        file=place.file if place else None,
        line=place.line if place else None,
        evidence=slowdown.evidence,
        fix=slowdown.fix,
        cost_ns=round(slowdown.cost_ns * profile.dispatches, 1),
    )


def _nearest_with_line(listing: list[ListingRow], row: int) -> ListingRow | None:
    """Looks back, then ahead: the compiler gives no line to instructions that it has merged."""
    nearest_first = (*listing[row::-1], *listing[row:])
    return next((each for each in nearest_first if each.line is not None), None)


def _slowdowns(profile: Profile) -> Iterator[Slowdown]:
    """Applies the rules, but not to what printf or malloc does on its way to the host."""
    calling = {row for line in profile.lines if line.counters.host_calls for row in line.rows}
    least = _LEAST_SHARE * profile.roofline.work_ns
    for rule in _RULES:
        for slowdown in rule(profile):
            if slowdown.cost_ns and slowdown.cost_ns >= least and slowdown.row not in calling:
                yield slowdown


def advise(profiles: list[Profile]) -> list[AdviceRecord]:
    """Returns advice, the most costly first. A kernel's profiles with one fault share an entry."""
    found = [
        (profile, slowdown, _describe(profile, slowdown))
        for profile in profiles
        if profile.longest.measurement.complete
        for slowdown in _slowdowns(profile)
    ]
    merged: dict[tuple[object, ...], tuple[Profile, Slowdown, AdviceRecord]] = {}
    kinds: Counter[tuple[int, str]] = Counter()
    for profile, slowdown, entry in sorted(found, key=lambda each: -each[2].cost_ns):
        kernel = profile.kernel.number
        key = kernel, entry.kind, entry.file, entry.line
        if key in merged:
            first = merged[key][2]
            first.cost_ns = round(first.cost_ns + entry.cost_ns, 1)
        elif kinds[kernel, entry.kind] < _MOST_OF_A_KIND:
            kinds[kernel, entry.kind] += 1
            merged[key] = profile, slowdown, entry
    asked: Counter[int] = Counter()
    for profile, slowdown, entry in merged.values():
        asked[profile.number] += 1
        affordable = asked[profile.number] <= _MOST_SAVINGS
        saving = saving_ns(profile, slowdown.kind, list(slowdown.rows)) if affordable else None
        # The other dispatches that share the entry save in proportion to their cost.
        dispatches = entry.cost_ns / slowdown.cost_ns
        entry.saving_ns = None if saving is None else round(saving * dispatches)
    entries = (entry for *_, entry in merged.values())
    return sorted(entries, key=lambda e: (e.kind in _ABOUT_THE_LAUNCH, -e.cost_ns))

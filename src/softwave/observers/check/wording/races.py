"""Findings of races."""

from __future__ import annotations

from typing import TYPE_CHECKING

from softwave.observers.check.library import Detected
from softwave.observers.check.places import (
    allocation_of,
)
from softwave.observers.check.wording.sides import Side, memory_name
from softwave.record.findings import Finding

if TYPE_CHECKING:
    from softwave.observers.check.allocations import MemoryBlock


def _race(side: Side, other: Side, where: str, in_lds: bool) -> Finding:
    sites = [side.place(), other.place(f"earlier {other.verb}")]
    if side.party.operation != other.party.operation:
        names = [
            f"{each.work.site.operation or each.kernel or 'a ' + each.verb.split()[0]} "
            f"on stream {each.work.stream}"
            for each in (side, other)
        ]
        between = f"{names[0]} and {names[1]}, with no event or synchronisation between them"
        fix = "use one stream, or record an event after the first and make the other wait for it"
        if side.work.in_graph and other.work.in_graph and side.work.stream == other.work.stream:
            between = "two nodes of a graph, neither of which depends on the other"
            fix = "add the dependency, or in a capture, make one stream wait for the other's event"
        sites += [each.launch_place() for each in (side, other) if each.kernel]
    elif side.party.group != other.party.group:
        between = "two workgroups, which nothing orders"
        fix = (
            "use atomics or a second kernel; to hand data over through a flag or a lock, "
            "call __threadfence() before setting it"
        )
    else:
        waves = f"{side.party.wave} and {other.party.wave}"
        between = f"waves {waves} of a workgroup, with no barrier between them"
        fix = "put __syncthreads() between the two; a fence does not make other waves wait"
        if side.writes and not other.writes:
            fix = "put __syncthreads() between the two, also before the memory is used again"
        elif side.writes and side.site.pc == other.site.pc:
            fix = "give each thread a place of its own, or use an atomic"
    verbs = " and ".join(
        each.verb if each.kernel else each.verb.split()[0] for each in (side, other)
    )
    kind = "lds-race" if in_lds else "global-race"
    finding = side.finding(kind, f"race on {where}: {verbs} by {between}", fix, *sites)
    finding.kernel = side.kernel or other.kernel
    return finding


def any_race(
    side: Side, other: Side, what: Detected, address: int, block: MemoryBlock | None
) -> Finding:
    in_lds = what in (Detected.LDS_RACE, Detected.LDS_LANES_RACE)
    where = memory_name(address, block, in_lds)
    if what in (Detected.LDS_RACE, Detected.GLOBAL_RACE):
        finding = _race(side, other, where, in_lds)
    else:
        finding = side.finding(
            "lds-race" if in_lds else "global-race",
            f"race on {where}: threads of one wave write different values to it at once",
            "give each thread a place of its own, let only one write, or use an atomic",
            *(side.place(), other.place("other write")),
        )
    if block and not in_lds:
        finding.allocation = allocation_of(block, address)
    return finding

"""Findings of waves that do not meet, or that wait for ever."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from math import prod
from typing import TYPE_CHECKING

from softwave.observers.check.library import NOBODY, Detected, Waiter
from softwave.observers.check.places import (
    allocation_of,
)
from softwave.observers.check.wording.sides import Side, memory_name
from softwave.record.findings import Finding

if TYPE_CHECKING:
    from softwave.observers.check.allocations import Allocations
    from softwave.observers.check.work import CheckedWork

_MOST_DEADLOCK_SITES = 8


def divergent_barrier(side: Side, other: Side | None, what: Detected) -> Finding | None:
    if side.is_triton:  # a program's threads never part, but Triton staggers warps on purpose
        return None
    sites = [side.place("barrier")]
    if what is Detected.PARTIAL_BARRIER:
        message = "some threads of a wave skip a barrier that the others reach"
        sites = [side.place("skipped")]
    elif what is Detected.SKIPPED_BARRIER and other:
        message = f"wave {other.party.wave} ends without reaching a barrier that others wait at"
    else:
        message = "the waves of a workgroup meet at different barriers"
        sites += [other.place("other barrier")] if other else []
    fix = "let every thread reach it: move it out of the condition, and return only after it"
    return side.finding("barrier-divergence", message, fix, *sites)


def deadlock(
    waiters: Sequence[Waiter], works: Mapping[int, CheckedWork], allocations: Allocations
) -> Finding:
    by_site: dict[tuple[int, int, int], list[Waiter]] = defaultdict(list)
    for waiter in sorted(waiters, key=lambda each: (each.party.group, each.party.wave)):
        by_site[waiter.at_barrier, waiter.party.operation, waiter.party.site].append(waiter)
    sites, memory = [], None
    for (at_barrier, operation, _), those in sorted(by_site.items())[:_MOST_DEADLOCK_SITES]:
        party, address = those[0].party, those[0].address
        party.lane = NOBODY
        who = "1 wave waits" if len(those) == 1 else f"{len(those)} waves wait"
        block = None if at_barrier else allocations.holding(address)
        memory = memory or (block and allocation_of(block, address))
        what = (
            "at a barrier"
            if at_barrier
            else f"for {memory_name(address, block, address >> 32 == 0)} to change"
        )
        sites.append(Side(party, works[operation]).place(f"{who} {what},"))
    first = min(by_site)[1]
    dispatch = works[first].dispatch
    assert dispatch
    groups = prod(dispatch.workgroups)
    unstarted = (
        groups - 1 - max(each.party.group for each in waiters if each.party.operation == first)
    )
    message = "deadlock: every running wave waits for memory that nothing is going to change"
    fix = (
        "see that the awaited write is made on every path; the lanes of a wave move together, "
        "so one cannot wait for another, or for a lock that another holds"
    )
    if unstarted and len({each.party.group for each in waiters}) > 1:
        message += f", and up to {unstarted:,} more workgroups cannot start until these end"
        fix = (
            "a workgroup may only wait for those that are resident: launch fewer, or cooperatively"
        )
    return Finding("deadlock", message, sites[0].kernel, sites, fix, memory or None)

"""Puts what the probes have detected into words."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING

from softwave.observers.check import openmp
from softwave.observers.check.library import Detected, Detection
from softwave.observers.check.wording.barriers import divergent_barrier
from softwave.observers.check.wording.bounds import (
    outside_global,
    outside_heap,
    outside_lds,
    outside_private,
    overrun,
    unmapped,
)
from softwave.observers.check.wording.hazards import reached
from softwave.observers.check.wording.host import host_address
from softwave.observers.check.wording.lost_atomics import lost_atomic
from softwave.observers.check.wording.races import any_race
from softwave.observers.check.wording.sides import Side
from softwave.observers.check.wording.undefined import undefined_value
from softwave.record.findings import Finding

if TYPE_CHECKING:
    from softwave.observers.check.allocations import Allocations
    from softwave.observers.check.work import CheckedWork


def detected(
    detection: Detection, works: Mapping[int, CheckedWork], allocations: Allocations
) -> Finding | None:
    """Describes a detection, unless its operation is forgotten or nothing is wrong."""
    side, other = (
        Side(party, works[party.operation]) if party.operation in works else None
        for party in (detection.party, detection.other)
    )
    what, address = Detected(detection.kind), detection.address
    block = allocations.by_number.get(detection.region)
    if side is None or openmp.is_intended(what, side.work.dispatch, block):
        return None
    match what:
        case Detected.OUTSIDE_GLOBAL if allocations.is_reserved(address):
            return unmapped(side, address, block)
        case Detected.OUTSIDE_GLOBAL:
            return outside_global(side, address, block, allocations)
        case Detected.OUTSIDE_LDS:
            return outside_lds(side, address)
        case Detected.OUTSIDE_PRIVATE:
            return outside_private(side, address)
        case Detected.OVERRUN if other:
            return overrun(side, other.site, address)
        case Detected.OUTSIDE_HEAP:
            return outside_heap(side, detection.other, address)
        case Detected.MISALIGNED:
            message = f"{side.access} at {address:#x}, which is no multiple of {side.site.size}"
            return side.finding("misaligned", message, "atomics need their type's own alignment")
        case Detected.HOST_ADDRESS:
            return host_address(side, address, block) if block else None
        case Detected.UNDEFINED | Detected.UNDEFINED_COPY:
            return undefined_value(side, other, what, address, block)
        case Detected.REACHED:
            return reached(side, other, address, block)
        case Detected.LOST_ATOMIC:
            return lost_atomic(side, address, block)
        case Detected.PARTIAL_BARRIER | Detected.SKIPPED_BARRIER | Detected.DIFFERENT_BARRIERS:
            return divergent_barrier(side, other, what)
    return any_race(side, other, what, address, block) if other else None

"""Findings that translation foresaw, and a wave then reached."""

from __future__ import annotations

from typing import TYPE_CHECKING

from softwave.observers.check.places import (
    kernel_place,
)
from softwave.observers.check.sites import CheckSite
from softwave.observers.check.wording.sides import Side
from softwave.record.findings import Finding

if TYPE_CHECKING:
    pass

_REACHED = {
    "missing-wait": "a register is read before the wait for its load, so it may hold its old value",
    "matrix-hazard": "a matrix instruction's result is read before the hardware has written it",
    "inactive-lane": "a shuffle reads from a lane that is inactive, and gets 0",
    "misaligned": "a load that is the same for the whole wave has an address that is no multiple "
    "of 4, and the hardware drops the low bits",
}
_REACHED_FIXES = {
    "inactive-lane": "let every lane of the wave take part, and choose the result afterwards",
    "misaligned": "align the pointer to its type, or read the bytes with memcpy",
}


def reached(side: Side) -> Finding:
    site, sites = side.site, [side.place("read")]
    if site.other_pc is not None:
        sites.append(kernel_place("written", side.work, CheckSite(site.other_pc, "")))
    return side.finding(
        site.role, _REACHED[site.role], site.advice or _REACHED_FIXES[site.role], *sites
    )

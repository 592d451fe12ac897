"""Findings of uninitialised values."""

from __future__ import annotations

from typing import TYPE_CHECKING

from softwave.ir.launch import PRIVATE_BASE, SHARED_BASE
from softwave.observers.check.places import (
    allocation_of,
)
from softwave.observers.check.sites import Flags
from softwave.observers.check.wording.sides import Side
from softwave.record.findings import Finding

if TYPE_CHECKING:
    from softwave.observers.check.allocations import MemoryBlock

_USES = {
    "branch": "decides a branch",
    "address": "is used in an address",
    "access": "is stored to global memory",
}


def undefined_value(
    side: Side, load: Side | None, address: int, block: MemoryBlock | None
) -> Finding:
    space = {SHARED_BASE >> 32: "LDS", PRIVATE_BASE >> 32: "private memory"}.get(address >> 32)
    fix = {
        "LDS": "LDS starts with whatever was there: write it, then __syncthreads(), before reading",
        "private memory": "initialise the local variable or array",
        None: "hipMalloc does not clear memory: copy to it, or hipMemset it, before reading",
    }[space]
    if block and block.mapping and not space:
        fix = "map(alloc:) and map(from:) copy nothing in: use to or tofrom, or write it first"
    if block and block.made_at.operation and not space:
        fix = "torch.empty does not clear memory: use torch.zeros, or write all of it first"
    use, sites = _USES[side.site.role], [side.place("used")]
    if load and load.party.site != side.party.site:
        sites.append(load.place("read"))
    elif load and side.site.flags & Flags.UPDATES:
        use = "is updated by an atomic"
    message = f"an uninitialised value from {space or 'global memory'} {use}"
    finding = side.finding("uninitialised", message, fix, *sites)
    if block and load and not space:
        finding.allocation = allocation_of(block, address)
    return finding

"""Findings of uninitialised values, and of values from lanes that take no part."""

from __future__ import annotations

from typing import TYPE_CHECKING

from softwave.ir.launch import PRIVATE_BASE, SHARED_BASE
from softwave.observers.check.library import Detected
from softwave.observers.check.places import allocation_of, host_place
from softwave.observers.check.sites import Flags
from softwave.observers.check.wording.sides import Side
from softwave.record.findings import Finding
from softwave.runtime.memory import MemoryKind

if TYPE_CHECKING:
    from softwave.observers.check.allocations import MemoryBlock

_USES = {
    "branch": "decides a branch",
    "address": "is used in an address",
    "access": "is stored to global memory",
}
_SPACES = {SHARED_BASE >> 32: "LDS", PRIVATE_BASE >> 32: "private memory"}
_FIXES = {
    "LDS": "LDS starts with whatever was there: write it, then __syncthreads(), before reading",
    "private memory": "initialise the local variable or array",
}


def _fix_for_allocation(block: MemoryBlock | None) -> str:
    if block and block.mapping:
        return "map(alloc:) and map(from:) copy nothing in: use to or tofrom, or write it first"
    if block and (block.variables or (block.made_at.operation or "").startswith("aten::")):
        return "torch.empty does not clear memory: use torch.zeros, or write all of it first"
    if block and not block.made_at.through_hip:
        return "an empty array is not cleared: make it with zeros, or write all of it first"
    if block and block.kind is not MemoryKind.DEVICE:
        return "new pinned or managed memory need not be zero: write it before a kernel reads it"
    return "hipMalloc does not clear memory: copy to it, or hipMemset it, before reading"


def _absent_lane(side: Side, shuffle: Side) -> Finding:
    message = f"a value that a shuffle reads from an inactive lane {_USES[side.site.role]}"
    fix = "let every lane of the wave take part, and choose the result afterwards"
    return shuffle.finding("inactive-lane", message, fix, shuffle.place("read"), side.place("used"))


def undefined_value(
    side: Side, load: Side | None, what: Detected, address: int, block: MemoryBlock | None
) -> Finding:
    """`load` is the first that read the value, and `address` where it was never written."""
    if load and load.site.role == "inactive-lane" and side.kernel:
        return _absent_lane(side, load)
    space = _SPACES.get(address >> 32)
    if space or not (block and block.start <= address < block.end):
        block = None
    use = _USES[side.site.role] if side.kernel else "is read by the host"
    sites = [side.place("used") if side.kernel else host_place("used", side.work.site)]
    if load and (load.party.operation, load.party.site) != (side.party.operation, side.party.site):
        verb = "read from a copy" if what is Detected.UNDEFINED_COPY else "read"
        is_earlier_call = load.work is not side.work and load.work.site.operation
        sites.append(load.launch_place() if is_earlier_call else load.place(verb))
    elif load and side.site.flags & Flags.UPDATES:
        use = "is updated by an atomic"
    message = f"an uninitialised value from {space or 'global memory'} {use}"
    fix = _FIXES[space] if space else _fix_for_allocation(block)
    finding = side.finding("uninitialised", message, fix, *sites)
    finding.allocation = allocation_of(block, address) if block else None
    return finding

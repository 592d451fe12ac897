"""Findings of float atomics that the hardware drops."""

from __future__ import annotations

from typing import TYPE_CHECKING

from softwave.observers.check.places import allocation_of
from softwave.runtime.memory import MemoryKind

if TYPE_CHECKING:
    from softwave.observers.check.allocations import MemoryBlock
    from softwave.observers.check.wording.sides import Side
    from softwave.record.findings import Finding

_COARSE_GRAINED = {
    MemoryKind.PINNED: "allocate with hipHostMallocNonCoherent",
    MemoryKind.MANAGED: "give the memory hipMemAdviseSetCoarseGrain",
    MemoryKind.REGISTERED: "register with hipExtHostRegisterCoarseGrained",
}


def lost_atomic(side: Side, address: int, block: MemoryBlock | None) -> Finding | None:
    # An array that Python lends stands for device memory.
    if not block or (block.kind is MemoryKind.REGISTERED and not block.made_at.through_hip):
        return None
    assert side.work.program
    target = side.work.program.gpu.target
    message = f"a hardware float atomic on fine-grained memory has no effect on {target}"
    coarse = _COARSE_GRAINED.get(block.kind, "allocate with hipMalloc")
    fix = f"{coarse}; or use atomicAdd without -munsafe-fp-atomics, which compares and swaps"
    if side.is_triton:
        fix = "accumulate in a tensor on the GPU, and copy the result"
    finding = side.finding("lost-atomic", message, fix, side.place("atomic update"))
    finding.allocation = allocation_of(block, address)
    return finding

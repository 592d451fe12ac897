"""Findings of accesses outside their memory."""

from __future__ import annotations

from typing import TYPE_CHECKING

from softwave.observers.check.places import (
    allocation_of,
    bytes_text,
    subject_of,
)
from softwave.observers.check.sites import UNBOUNDED, Flags
from softwave.observers.check.wording.sides import Side
from softwave.record.findings import Finding

if TYPE_CHECKING:
    from softwave.observers.check.allocations import MemoryBlock

_NULL_BYTES = 1 << 24
_NEARBY_BYTES = 64 << 10
_GUARD = "guard the access with a bounds check or a mask, or allocate more; sizes are in bytes"
_LONGER_SECTION = "map all that the region touches; a section is [first:count], in elements"
AFTER_FREE = "free the memory only after the last work that uses it"


def _overrun(address: int, size: int, start: int, end: int) -> str:
    if address < start:
        return f"starts {bytes_text(start - address)} before"
    if address < end:
        return f"runs {bytes_text(address + size - end)} past the end of"
    return (
        "starts right at the end of"
        if address == end
        else f"starts {bytes_text(address - end)} past the end of"
    )


def unmapped(side: Side, address: int, block: MemoryBlock | None) -> Finding:
    if block and block.freed_at and block.start <= address < block.end:
        message = f"{side.access} in memory that has been unmapped"
        fix = "unmap the memory only after the last work that uses it"
        finding = side.finding("use-after-free", message, fix)
    else:
        message = f"{side.access} at {address:#x}, which is reserved, but not mapped"
        fix = "map memory there with hipMemMap and hipMemSetAccess, or guard the access"
        finding = side.finding("out-of-bounds", message, fix)
    finding.allocation = allocation_of(block, address) if block and block.shadow else None
    return finding


def outside_global(side: Side, address: int, block: MemoryBlock | None) -> Finding:
    assert side.work.dispatch
    gap = max(block.start - address, address - block.end, 0) if block else 0
    if (
        block is None
        or address < _NULL_BYTES
        or gap > max(_NEARBY_BYTES, 0 if block.registrations else block.size)
    ):
        if address < _NULL_BYTES:
            message = f"{side.access} through a null pointer (address {address:#x})"
            return side.finding(
                "invalid-pointer", message, "allocate the memory, and check that that succeeded"
            )
        return side.finding(
            "invalid-pointer",
            f"{side.access} at {address:#x}, which is in no GPU allocation: a host pointer, "
            "or an index that is far out of range",
            "pass memory from hipMalloc, hipHostMalloc or hipMallocManaged, "
            "not from malloc, new or the stack",
        )
    if not gap and address + side.site.size <= block.end and not block.variables:
        finding = side.finding(
            "use-after-free", f"{side.access} in memory that has been freed", AFTER_FREE
        )
    else:
        start, end, name = subject_of(block, address)
        what = (
            f"{name} ({bytes_text(end - start)})"
            if name
            else f"an allocation of {bytes_text(end - start)}"
        )
        finding = side.finding(
            "out-of-bounds",
            f"{side.access} {_overrun(address, side.site.size, start, end)} {what}",
            _LONGER_SECTION if block.mapping else _GUARD,
        )
    finding.allocation = allocation_of(block, address)
    return finding


def _signed(address: int) -> int:
    return address - (address >> 31 << 32)


def outside_lds(side: Side, address: int) -> Finding:
    assert side.work.dispatch
    site, total = side.site, side.work.dispatch.lds_bytes
    fixed, end = side.work.dispatch.kernel.descriptor.lds_bytes, min(site.high, total)
    fix = "check the index against the array's length, and that against the block size"
    if site.high != UNBOUNDED:
        what = f"a __shared__ array of {bytes_text(end - site.low)}"
    elif site.low or total > fixed or not fixed:
        what = f"the dynamic shared memory ({bytes_text(total - fixed)})"
        fix = "check the index, and the launch's third parameter, which counts bytes"
    else:
        what = f"the workgroup's shared memory ({bytes_text(total)})"
    overrun = _overrun(_signed(address), site.size, site.low, end)
    return side.finding("out-of-bounds", f"LDS {side.access} {overrun} {what}", fix)


def outside_private(side: Side, address: int) -> Finding:
    assert side.work.dispatch
    start, end, what = 0, side.work.dispatch.scratch_bytes, "private memory"
    fix = "check the index of the local array"
    if side.site.flags & Flags.HAS_LOCALS:
        start, end, what = side.site.low, side.site.high, "local variables"
    elif side.work.dispatch.kernel.descriptor.dynamic_stack:
        fix += ", or if the stack has overflowed, raise hipLimitStackSize"
    overrun = _overrun(_signed(address), side.site.size, start, end)
    return side.finding(
        "out-of-bounds",
        f"{side.access} {overrun} the thread's {what} ({bytes_text(end - start)})",
        fix,
    )

"""Findings of accesses outside their memory."""

from __future__ import annotations

from typing import TYPE_CHECKING

from softwave.arithmetic import align_up
from softwave.ir.attributes import Space
from softwave.observers.check.bounds.pointer_arguments import element_size, values_of
from softwave.observers.check.bounds.variables import element_name, variables_in
from softwave.observers.check.places import (
    allocation_of,
    bytes_text,
    kernel_place,
    subject_of,
)
from softwave.observers.check.sites import UNBOUNDED, ArrayInfo, CheckSite, Flags
from softwave.observers.check.wording.sides import Side
from softwave.record.findings import Finding

if TYPE_CHECKING:
    from softwave.observers.check.allocations import Allocations, MemoryBlock
    from softwave.observers.check.library import Party

_NULL_BYTES = 1 << 24
_CALL_BYTES = 4
_NEARBY_BYTES = 64 << 10
_GUARD = "guard the access with a bounds check or a mask, or allocate more; sizes are in bytes"
_MASK = "give the access a mask= that leaves such offsets out, and count strides in elements"
_LONGER_SECTION = "map all that the region touches; a section is [first:count], in elements"
_INDEX = "check the index against the array's length"
_KINDS = {"local": "local ", "shared": "__shared__ ", "global": ""}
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


def _pointer_behind(
    side: Side, address: int, allocations: Allocations
) -> tuple[int, MemoryBlock] | None:
    """Returns the argument from which an address derives, and the memory that it points into."""
    assert side.work.dispatch
    pointers = values_of(side.work.dispatch, side.site.arguments)
    pointer = min(pointers, key=lambda each: abs(each - address), default=0)
    return (pointer, block) if (block := allocations.holding(pointer)) else None


def _invalid_pointer(side: Side, address: int) -> Finding:
    if address < _NULL_BYTES:
        message = f"{side.access} through a null pointer (address {address:#x})"
        fix = "allocate the memory, and check that that succeeded"
        return side.finding("invalid-pointer", message, "pass a tensor" if side.is_triton else fix)
    message = f"{side.access} at {address:#x}, which is in no "
    if side.is_triton:
        return side.finding("invalid-pointer", f"{message}tensor that the kernel was given", _MASK)
    return side.finding(
        "invalid-pointer",
        f"{message}GPU allocation: a host pointer, or an index that is far out of range",
        "pass memory from hipMalloc, hipHostMalloc or hipMallocManaged, "
        "not from malloc, new or the stack",
    )


def _elements(side: Side, block: MemoryBlock, start: int, end: int, address: int) -> str:
    """Says which element of a tensor is meant, where its type is known."""
    assert side.work.dispatch
    name = next((name for *place, name in block.variables or () if place == [start, end]), "")
    if not (size := element_size(side.work.dispatch.kernel, name)):
        return ""
    first = end if start <= address < end else address  # a vector may begin inside
    length, index = (end - start) // size, (first - start) // size
    return f"{name} has {length:,} elements and the offset is {index:,}: "


def outside_global(
    side: Side, address: int, block: MemoryBlock | None, allocations: Allocations
) -> Finding:
    """`block` is the one nearest to the address."""
    gap = max(block.start - address, address - block.end, 0) if block else 0
    if block and not gap and address + side.site.size <= block.end and not block.variables:
        message = f"{side.access} in memory that has been freed"
        finding = side.finding("use-after-free", message, AFTER_FREE)
        finding.allocation = allocation_of(block, address)
        return finding
    pointer, block = _pointer_behind(side, address, allocations) or (address, block)
    if block is None or address < _NULL_BYTES:
        return _invalid_pointer(side, address)
    if pointer == address and gap > max(_NEARBY_BYTES, 0 if block.registrations else block.size):
        return _invalid_pointer(side, address)
    start, end, name = subject_of(block, pointer)
    what = bytes_text(end - start)
    what = f"{name} ({what})" if name else f"an allocation of {what}"
    message = f"{side.access} {_overrun(address, side.site.size, start, end)} {what}"
    fix = _MASK if side.is_triton else _LONGER_SECTION if block.mapping else _GUARD
    finding = side.finding(
        "out-of-bounds", message, _elements(side, block, start, end, address) + fix
    )
    finding.allocation = allocation_of(block, pointer)
    return finding


def _signed(value: int, bits: int = 32) -> int:
    return value - (value >> bits - 1 << bits)


def _outside_array(side: Side, array: ArrayInfo, offset: int) -> Finding:
    kind, name, size, shape = array
    if size is None:
        message = f"LDS {side.access} {_overrun(offset, 0, 0, 0)} the dynamic shared memory"
        return side.finding("out-of-bounds", message, _INDEX)
    declared = name + "".join(f"[{length}]" for length in shape)
    what = f"{_KINDS[kind]}{'array' if shape else 'variable'}"
    what = (
        f"the {what} {declared} ({bytes_text(size)})" if name else f"a {what} of {bytes_text(size)}"
    )
    where = f" at {element_name(name, size, shape, offset)}" if name and shape else ""
    message = f"{side.access}{where} {_overrun(offset, side.site.size, 0, size)} {what}"
    if kind == "shared":
        return side.finding(
            "out-of-bounds", f"LDS {message}", f"{_INDEX}, and that against the block size"
        )
    return side.finding("out-of-bounds", message, _INDEX)


def overrun(side: Side, described: CheckSite, offset: int) -> Finding:
    """Describes an access that the translated code has found to be outside its array."""
    if described.array is None:
        message = f"{side.access} outside all of the arrays that its pointer may come from"
        return side.finding("out-of-bounds", message, _INDEX)
    array, offset = ArrayInfo(*described.array), _signed(offset, 64)
    if array.kind != "register":
        return _outside_array(side, array, offset)
    message = f"index {offset:,} is outside a local array of {array.size} elements"
    return side.finding("out-of-bounds", message, _INDEX, side.place("indexed"))


def _array_of(side: Side, space: Space) -> ArrayInfo | None:
    """Returns the variable whose bounds a site has, if it is only one."""
    assert side.work.dispatch
    found = [
        ArrayInfo("shared" if space is Space.LDS else "local", name, each.size, each.shape)
        for name, each in variables_in(side.work.dispatch.kernel, space)
        if each.size
        and 0 <= each.start - side.site.low < 4
        and side.site.high in (each.start + each.size, align_up(each.start + each.size, 4))
    ]
    return found[0]._replace(name="") if found[1:] else found[0] if found else None


def outside_lds(side: Side, address: int) -> Finding:
    assert side.work.dispatch
    site, total = side.site, side.work.dispatch.lds_bytes
    fixed = side.work.dispatch.kernel.descriptor.lds_bytes
    if site.high != UNBOUNDED:
        unnamed = ArrayInfo("shared", "", site.high - site.low, (1,))
        return _outside_array(
            side, _array_of(side, Space.LDS) or unnamed, _signed(address) - site.low
        )
    what = f"the workgroup's shared memory ({bytes_text(total)})"
    fix = f"{_INDEX}, and that against the block size"
    if site.low or total > fixed or not fixed:
        what = f"the dynamic shared memory ({bytes_text(total - fixed)})"
        fix = "check the index, and the launch's third parameter, which counts bytes"
    distance = _overrun(_signed(address), site.size, site.low, total)
    return side.finding("out-of-bounds", f"LDS {side.access} {distance} {what}", fix)


def outside_private(side: Side, address: int) -> Finding:
    assert side.work.dispatch
    start, end, what = 0, side.work.dispatch.scratch_bytes, "private memory"
    fix = "check the index of the local array"
    if side.site.flags & Flags.HAS_LOCALS:
        if array := _array_of(side, Space.SCRATCH):
            return _outside_array(side, array, _signed(address) - side.site.low)
        start, end, what = side.site.low, side.site.high, "local variables"
    elif side.work.dispatch.kernel.descriptor.dynamic_stack:
        fix += ", or if the stack has overflowed, raise hipLimitStackSize"
    distance = _overrun(_signed(address), side.site.size, start, end)
    return side.finding(
        "out-of-bounds",
        f"{side.access} {distance} the thread's {what} ({bytes_text(end - start)})",
        fix,
    )


def outside_heap(side: Side, block: Party, offset: int) -> Finding | None:
    """Describes a misuse of a block from `malloc` in a kernel. native/heap.c fills in `block`."""
    assert side.work.dispatch
    is_freed, size = block.site, block.wave << 32 | block.group
    what = f"a block of {bytes_text(size)} from malloc or new in a kernel"
    if side.site.role == "heap":
        reason = "has been freed already" if is_freed else f"starts {bytes_text(offset)} earlier"
        fix = "free each block once, by the pointer that it was given"
        call = kernel_place("freed", side.work, CheckSite(block.lane - _CALL_BYTES, ""), side.party)
        return side.finding("invalid-free", f"free of {what}, which {reason}", fix, call)
    for start, length, name in side.work.dispatch.kernel.code_object.functions:
        if 0 <= side.site.pc - start < length and name.startswith("__ockl_dm_"):
            return None  # the allocator is putting a freed block to a new use
    if is_freed:
        return side.finding(
            "use-after-free", f"{side.access} in {what}, which has been freed", AFTER_FREE
        )
    message = f"{side.access} {_overrun(offset, side.site.size, 0, size)} {what}"
    return side.finding("out-of-bounds", message, _GUARD)

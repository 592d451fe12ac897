"""Says what happened, and what is likely to mend it."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from math import prod
from typing import TYPE_CHECKING

from softwave.ir.launch import PRIVATE_BASE, SHARED_BASE
from softwave.observers.check import openmp
from softwave.observers.check.library import NOBODY, Detected, Detection, Party, Waiter
from softwave.observers.check.places import (
    allocation_of,
    bytes_text,
    host_place,
    kernel_place,
    subject_of,
)
from softwave.observers.check.sites import UNBOUNDED, CheckSite, Flags
from softwave.record.findings import Finding
from softwave.record.places import Place

if TYPE_CHECKING:
    from softwave.observers.check.allocations import Allocations, MemoryBlock
    from softwave.observers.check.host_sites import HostSite
    from softwave.observers.check.work import CheckedWork

_NULL_BYTES = 1 << 24
_NEARBY_BYTES = 64 << 10
_MOST_DEADLOCK_SITES = 8
_GUARD = "guard the access with a bounds check or a mask, or allocate more; sizes are in bytes"
_LONGER_SECTION = "map all that the region touches; a section is [first:count], in elements"
_AFTER_FREE = "free the memory only after the last work that uses it"
_USES = {
    "branch": "decides a branch",
    "address": "is used in an address",
    "access": "is stored to global memory",
}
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


class _Side:
    """One party to a finding."""

    def __init__(self, party: Party, work: CheckedWork) -> None:
        self.party, self.work = party, work
        sites = work.program.sites if work.program else []
        self.site = sites[party.site] if party.site < len(sites) else CheckSite(0, "")
        self.kernel = work.dispatch.kernel.display_name if work.dispatch else None
        self.writes = bool(self.site.flags & Flags.WRITES if work.program else party.site)

    @property
    def verb(self) -> str:
        if not self.work.program:
            return (
                "fill" if self.work.is_fill else "copy into it" if self.writes else "copy from it"
            )
        return (
            "atomic update"
            if self.site.flags & Flags.UPDATES
            else "write"
            if self.writes
            else "read"
        )

    @property
    def access(self) -> str:
        return f"{self.verb} of {bytes_text(self.site.size)}"

    def place(self, description: str = "") -> Place:
        if not self.work.program:
            return host_place(description or self.verb, self.work.site)
        return kernel_place(description or self.verb, self.work, self.site, self.party)

    def launch_place(self) -> Place:
        site = self.work.site
        what = f"{site.operation} is called" if site.operation else f"{self.kernel} is launched"
        return host_place(what, site)

    def finding(self, kind: str, message: str, fix: str, *sites: Place) -> Finding:
        places, operation = list(sites) or [self.place()], self.work.site.operation
        if operation and self.kernel:  # the kernel's lines are not the user's, so the call leads
            if kind == "out-of-bounds":
                fix = "make the sizes, steps and types in the call agree with what was allocated"
            call = self.launch_place()
            places = [call, *(each for each in places if each != call)]
        return Finding(kind, message, self.kernel, places, fix, operation=operation)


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


def _unmapped(side: _Side, address: int, block: MemoryBlock | None) -> Finding:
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


def _outside_global(side: _Side, address: int, block: MemoryBlock | None) -> Finding:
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
            "use-after-free", f"{side.access} in memory that has been freed", _AFTER_FREE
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


def _outside_lds(side: _Side, address: int) -> Finding:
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


def _outside_private(side: _Side, address: int) -> Finding:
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


def _race(side: _Side, other: _Side, where: str, in_lds: bool) -> Finding:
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


def _memory_name(address: int, block: MemoryBlock | None, in_lds: bool) -> str:
    if in_lds:
        return f"byte {address:,} of LDS"
    if block is None:
        return f"address {address:#x}"
    start, _, name = subject_of(block, address)
    return f"byte {address - start:,} of {name or 'an allocation'}"


def _undefined(side: _Side, load: _Side | None, address: int, block: MemoryBlock | None) -> Finding:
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


def _barrier(side: _Side, other: _Side | None, what: Detected) -> Finding:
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


def detected(
    detection: Detection, works: Mapping[int, CheckedWork], allocations: Allocations
) -> Finding | None:
    """Describes a detection, unless its operation is forgotten or nothing is wrong."""
    side, other = (
        _Side(party, works[party.operation]) if party.operation in works else None
        for party in (detection.party, detection.other)
    )
    what, address = Detected(detection.kind), detection.address
    block = allocations.by_number.get(detection.region)
    if side is None or openmp.is_intended(what, side.site.role, side.work.dispatch, block):
        return None
    match what:
        case Detected.OUTSIDE_GLOBAL if allocations.is_reserved(address):
            return _unmapped(side, address, block)
        case Detected.OUTSIDE_GLOBAL:
            return _outside_global(side, address, block)
        case Detected.OUTSIDE_LDS:
            return _outside_lds(side, address)
        case Detected.OUTSIDE_PRIVATE:
            return _outside_private(side, address)
        case Detected.MISALIGNED:
            message = f"{side.access} at {address:#x}, which is no multiple of {side.site.size}"
            return side.finding("misaligned", message, "atomics need their type's own alignment")
        case Detected.UNDEFINED:
            return _undefined(side, other, address, block)
        case Detected.REACHED:
            return _reached(side)
        case Detected.PARTIAL_BARRIER | Detected.SKIPPED_BARRIER | Detected.DIFFERENT_BARRIERS:
            return _barrier(side, other, what)
    if not other or (side.work is not other.work and (side.work.is_gated or other.work.is_gated)):
        return None
    return _any_race(side, other, what, address, block)


def _reached(side: _Side) -> Finding:
    site, sites = side.site, [side.place("read")]
    if site.other_pc is not None:
        sites.append(kernel_place("written", side.work, CheckSite(site.other_pc, "")))
    return side.finding(
        site.role, _REACHED[site.role], site.advice or _REACHED_FIXES[site.role], *sites
    )


def _any_race(
    side: _Side, other: _Side, what: Detected, address: int, block: MemoryBlock | None
) -> Finding:
    in_lds = what in (Detected.LDS_RACE, Detected.LDS_LANES_RACE)
    where = _memory_name(address, block, in_lds)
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
            else f"for {_memory_name(address, block, address >> 32 == 0)} to change"
        )
        sites.append(_Side(party, works[operation]).place(f"{who} {what},"))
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


def transfer_after_free(work: CheckedWork, block: MemoryBlock) -> Finding:
    what = "fill" if work.is_fill else "copy"
    message = f"a {what} uses memory that has been freed"
    return Finding(
        "use-after-free",
        message,
        None,
        [host_place(what, work.site)],
        _AFTER_FREE,
        allocation_of(block, block.start),
    )


def refused_call(
    call: str, reason: str, site: HostSite, addresses: Sequence[int], blocks: Sequence[MemoryBlock]
) -> Finding:
    block = next((each for each in blocks if each.freed_at), blocks[0] if blocks else None)
    if "Free" in call:
        kind, fix = "invalid-free", "free each allocation once, by the pointer that it was given"
        if block and block.freed_at:
            reason = "the memory has been freed already"
        elif block and addresses[0] != block.start:
            reason = f"the pointer lies {bytes_text(addresses[0] - block.start)} into an allocation"
    elif block and block.freed_at:
        kind, reason, fix = "use-after-free", "the memory has been freed", _AFTER_FREE
    else:
        kind, fix = "invalid-copy", "check both pointers and the size, which is in bytes"
    memory = allocation_of(block, block.start) if block else None
    return Finding(
        kind, f"{call} failed: {reason}", None, [host_place("called", site)], fix, memory
    )


def leak(block: MemoryBlock) -> Finding:
    message = f"an allocation of {bytes_text(block.size)} is never freed"
    call = "hipMemUnmap" if block.shadow else "hipFree or hipHostFree"
    call = "hipIpcCloseMemHandle" if block.is_imported else call
    return Finding(
        "leak",
        message,
        None,
        [host_place("allocated", block.made_at)],
        f"free it with {call}",
    )

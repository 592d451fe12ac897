"""Findings of the host's calls."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from softwave.observers.check.places import (
    allocation_of,
    bytes_text,
    host_place,
)
from softwave.observers.check.wording.bounds import AFTER_FREE
from softwave.observers.check.wording.sides import Side, memory_name
from softwave.record.findings import Finding

if TYPE_CHECKING:
    from softwave.observers.check.allocations import MemoryBlock
    from softwave.observers.check.clocks import Gate
    from softwave.observers.check.host_sites import HostSite
    from softwave.observers.check.work import CheckedWork


def transfer_after_free(work: CheckedWork, block: MemoryBlock) -> Finding:
    what = "fill" if work.is_fill else "copy"
    message = f"a {what} uses memory that has been freed"
    return Finding(
        "use-after-free",
        message,
        None,
        [host_place(what, work.site)],
        AFTER_FREE,
        allocation_of(block, block.start),
    )


def free_before_use(user: Side, stream: int, site: HostSite, block: MemoryBlock) -> Finding:
    what = user.kernel or f"a {user.verb.split()[0]}"
    message = (
        f"memory is freed in the order of stream {stream}, while {what} on stream "
        f"{user.work.stream} may still use it"
    )
    fix = "free it on the stream that uses it last, or make that stream wait for the other's event"
    if user.work.in_graph and user.work.stream == stream:
        message = f"a graph frees memory in a node that does not depend on {what}, which uses it"
        fix = "make the node that frees it depend on every node that uses it"
    places = [
        host_place("freed", site),
        user.place(),
        *([user.launch_place()] if user.kernel else []),
    ]
    return Finding(
        "use-after-free", message, user.kernel, places, fix, allocation_of(block, block.start)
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
        kind, reason, fix = "use-after-free", "the memory has been freed", AFTER_FREE
    else:
        kind, fix = "invalid-copy", "check both pointers and the size, which is in bytes"
    memory = allocation_of(block, block.start) if block else None
    return Finding(
        kind, f"{call} failed: {reason}", None, [host_place("called", site)], fix, memory
    )


def short_host_buffer(site: HostSite, size: int, room: int, writes: bool) -> Finding:
    message = (
        f"a copy {'writes' if writes else 'reads'} {bytes_text(size)} "
        f"{'to' if writes else 'from'} a host buffer of at most {bytes_text(room)}"
    )
    fix = "make the two sizes agree: malloc and copies count bytes, and not elements"
    return Finding("invalid-copy", message, None, [host_place("called", site)], fix)


def stuck_streams(waits: Sequence[tuple[Gate, MemoryBlock]]) -> Finding:
    firsts = {gate.stream: (gate, block) for gate, block in reversed(waits)}
    places = [
        host_place(
            f"stream {stream} waits for {memory_name(gate.address, block, False)}", gate.site
        )
        for stream, (gate, block) in sorted(firsts.items())
    ]
    gate, block = waits[0]
    return Finding(
        "deadlock",
        "deadlock: streams wait for values that nothing is going to write",
        None,
        places,
        "write the value from work that is not behind the wait, or from the host before it waits",
        allocation_of(block, gate.address),
    )


def with_cache_advice(race: Finding) -> Finding:
    """Adds to a race on memory that PyTorch's cache has handed out a second time."""
    race.fix += (
        "; if the two use different tensors, the first was dropped while another stream still "
        "used it, and its memory reused: call record_stream(that stream) on it"
    )
    return race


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


def leaked_handle(what: str, site: HostSite) -> Finding:
    message = f"{'an' if what == 'event' else 'a'} {what} is never destroyed"
    fix = f"destroy it with hip{what.title()}Destroy"
    return Finding("leak", message, None, [host_place("created", site)], fix)

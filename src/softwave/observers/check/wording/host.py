"""Findings of the host's own loads and stores, and of the pointers that it hands to kernels."""

from __future__ import annotations

from typing import TYPE_CHECKING

from softwave.observers.check.places import allocation_of, host_place
from softwave.observers.check.wording.sides import Side, memory_name
from softwave.record.findings import Finding

if TYPE_CHECKING:
    from softwave.observers.check.allocations import MemoryBlock
    from softwave.observers.check.host_sites import HostSite


def _how_to_wait(other: Side) -> str:
    site = other.work.site
    if site.through_hip:
        return "call hipStreamSynchronize, hipEventSynchronize or hipDeviceSynchronize"
    if site.operation or other.is_triton:
        return "call torch.cuda.synchronize(), or synchronize() of its stream or of an event,"
    return "call synchronize() of the device, of its stream or of an event"


def race(site: HostSite, writes: bool, address: int, block: MemoryBlock, other: Side) -> Finding:
    what = other.kernel or f"a {other.verb.split()[0]}"
    does = "writes" if other.writes else "reads"
    message = (
        f"the host {'writes' if writes else 'reads'} {memory_name(address, block, False)} "
        f"without waiting for {what} on stream {other.work.stream}, which {does} it"
    )
    started = "a launch" if other.kernel else "an asynchronous copy or fill"
    fix = f"{started} returns before its work is done: {_how_to_wait(other)} first"
    places = [host_place(f"host {'write' if writes else 'read'}", site), other.place()]
    places += [other.launch_place()] if other.kernel else []
    return Finding("host-race", message, other.kernel, places, fix, allocation_of(block, address))


def unreleased(
    site: HostSite, address: int, block: MemoryBlock, store: Side, flag: Side, works: bool
) -> Finding:
    message = (
        f"the host reads {memory_name(address, block, False)} after a flag, with no release fence "
        "of system scope between the kernel's write and the setting of the flag"
    )
    if works:
        message += ", which works only because the memory is fine-grained"
    fix = "call __threadfence_system() before setting the flag; __threadfence() reaches one GPU"
    places = [host_place("host read", site), store.place(), flag.place("flag set")]
    kind = "fence-scope" if works else "host-race"
    return Finding(kind, message, store.kernel, places, fix, allocation_of(block, address))


def through_bar(site: HostSite, writes: bool, address: int, block: MemoryBlock) -> Finding:
    verb = "write" if writes else "read"
    return Finding(
        "host-access",
        f"the host {verb}s device memory through its pointer, which crashes on a card "
        "without a large BAR (Resizable BAR)",
        None,
        [host_place(f"host {verb}", site)],
        "copy with hipMemcpy, or allocate with hipHostMalloc or hipMallocManaged",
        allocation_of(block, address),
    )


def after_free(site: HostSite, writes: bool, block: MemoryBlock) -> Finding:
    verb = "write" if writes else "read"
    return Finding(
        "use-after-free",
        f"the host {verb}s memory that has been freed",
        None,
        [host_place(f"host {verb}", site)],
        "free the memory only after the host's last use of it",
        allocation_of(block, block.start),
    )


def host_address(side: Side, address: int, block: MemoryBlock) -> Finding:
    finding = side.finding(
        "registered-pointer",
        "a kernel uses the host's address of registered memory, which on many systems is not "
        "the GPU's, and faults",
        "pass the pointer that hipHostGetDevicePointer gives",
        side.place(),
        side.launch_place(),
    )
    finding.allocation = allocation_of(block, address)
    return finding

"""What the profiler's instrumenter knows of one translation of a kernel.

It is cached with the translation and copied into the journal, so that a run can be analysed
without the kernel's code. An instruction is named by its row: its position in the listing.
"""

from typing import Literal

import msgspec
from msgspec import Struct

from softwave.record.kernels import ListingRow, Resources

AccessSpace = Literal["global", "lds", "scratch", "flat"]
AccessUse = Literal["load", "store", "atomic", "scalar_load"]
RegisterSpan = tuple[int, int]  # the first and a count; VGPRs are numbered after the SGPRs


class CountedRegion(Struct):
    """Consecutive instructions of a basic block that run with one EXEC, and share a probe."""

    rows: list[int]
    branch: int | None  # the row that began it by changing EXEC


class AccessSite(Struct):
    """A probed memory access. LDS accesses that must conflict alike share one."""

    rows: list[int]
    space: AccessSpace
    use: AccessUse
    size: int  # bytes for each lane
    coherent: bool
    swaps: bool  # a compare-and-swap, or a float atomic, which is as slow
    ends_time_slice: bool = False  # the wave waits or branches before its next access

    @property
    def space_is_lds(self) -> bool:
        return self.space == "lds"


class WaitLimits(Struct, omit_defaults=True):
    """How many requests of each kind may stay outstanding. None is any number."""

    loads: int | None = None
    stores: int | None = None
    lds: int | None = None  # with scalar loads, unless the GPU counts those apart
    scalar_loads: int | None = None


class IssueTraits(Struct, omit_defaults=True):
    """What the timing model and the advice need of an instruction, beyond its row."""

    reads: list[RegisterSpan] = []
    writes: list[RegisterSpan] = []
    waits: WaitLimits | None = None
    issue_slots: int = 1  # none for a hint to the scheduler, and several for a long NOP
    sleep_cycles: int = 0
    is_flat_encoded: bool = False  # its address is a flat, global or scratch one
    has_generic_address: bool = False  # which may turn out to be in LDS or scratch
    is_compare_and_swap: bool = False
    counts_lower_lanes: bool = False


class Probes(Struct, omit_defaults=True):
    kernel: Resources
    listing: list[ListingRow]
    traits: list[IssueTraits]  # parallel to the listing
    regions: list[CountedRegion]
    sites: list[AccessSite]
    sees_order: bool  # its workgroups can tell in which order they run
    hostcall_argument: int | None  # the offset of that hidden argument
    # Under the model clock: the rows of each basic block, split after barriers and clock readings.
    timed_blocks: list[list[int]] = []

    @property
    def reads_clock(self) -> bool:
        return bool(self.timed_blocks)

    @staticmethod
    def from_json(stored: object) -> "Probes":
        return msgspec.convert(stored, Probes)

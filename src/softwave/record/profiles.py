"""The detail of a kernel's dispatches in a run record, and the advice that follows from it."""

from typing import Annotated

from msgspec import UNSET, Struct, UnsetType

from softwave.record.counters import StoredCounters
from softwave.record.fields import (
    Count,
    File,
    Integer,
    KernelId,
    Line,
    Number,
    ProfileId,
    Real,
    doc,
)
from softwave.record.kernels import OccupancyRecord

Extent = Annotated[tuple[Count, ...], doc("In threads: x, y and z")]
Bound = Annotated[str, doc("The bottleneck, such as launch, valu, dram or latency")]
Stalls = Annotated[dict[str, Integer], doc("Cycles of all waves together, by reason")]


class WavePicture(Struct):
    """What each wave slot of one SIMD does at the start of the dispatch."""

    duration_ns: Annotated[Real, doc("The time that it covers")]
    reasons: Annotated[list[str], doc("What a wave can be doing or waiting for")]
    slots: Annotated[
        list[str], doc("A character for each moment: an index of `reasons`, or a space if empty")
    ]


class TimingRecord(Struct):
    """What the timing model found."""

    launch_ns: Annotated[Count, doc("The part of `predicted_ns` that is the launch")]
    clock_mhz: Annotated[Count, doc("Under this load")]
    busy_ns: Annotated[dict[str, Real], doc("How long each resource works")]
    warm: Annotated[dict[str, Real], doc("For each cache, the share of the data that it had")]
    stalls: Stalls
    picture: WavePicture


class LineRecord(Struct, kw_only=True):
    """The instructions of one source line. Those with no line share an entry."""

    file: File
    line: Line
    busy_ns: Annotated[Real, doc("The time for which it keeps units busy, summed over them")]
    stalls: Stalls = {}
    counters: Annotated[dict[str, Number], doc("Those that are not zero")]


class AccessRecord(Struct, omit_defaults=True):
    """The worst execution of a memory instruction."""

    instructions: Annotated[list[Count], doc("Positions in the listing of all that go alike")]
    space: Annotated[str, doc("global, lds or scratch")]
    operation: Annotated[str, doc("load, store or atomic")]
    size: Annotated[Count, doc("Bytes for each lane")]
    addresses: Annotated[
        list[Integer | None],
        doc("Each active lane's address; in global memory, from the start of the first one's line"),
    ]
    lane_groups: Annotated[list[list[Count]], doc("In LDS, the lanes served together")] = []


class ProfileRecord(Struct, kw_only=True):
    """The mean of one kernel's dispatches that had the same shape and counters."""

    kernel_id: KernelId
    dispatches: Annotated[Count, doc("How many it stands for")]
    mixed: Annotated[bool, doc("Whether they differ, as the kernel had too many profiles")]
    grid: Extent
    block: Extent
    lds_bytes: Annotated[Count, doc("LDS of a workgroup")]
    scratch_bytes: Annotated[Count, doc("Scratch memory of a lane")]
    total_ns: Annotated[Count, doc("The predicted time of all its dispatches")]
    predicted_ns: Annotated[Count, doc("The predicted time of the mean dispatch")]
    bound: Bound
    timing: TimingRecord | UnsetType = UNSET
    bounds_ns: Annotated[dict[str, Real], doc("How long each unit would take by itself")]
    occupancy: OccupancyRecord
    counters: StoredCounters
    sampled: Annotated[bool, doc("Whether any counter was scaled up from a sample")]
    counted_workgroups: Annotated[Count, doc("How many ran with the probes")]
    traced_workgroups: Annotated[Count, doc("That the cache model replayed")]
    footprint_bytes: Annotated[Count, doc("The size of the buffers that the replay met")]
    channels: Annotated[list[Count], doc("The replay's requests to each memory channel")]
    channel_imbalance: Annotated[Real, doc("The busiest channel's multiple of an even share")]
    lines: Annotated[list[LineRecord], doc("The source lines that ran")]
    instructions: Annotated[
        dict[str, list[Number]],
        doc("For `busy_ns` and each counter that is not zero, a list parallel to the listing"),
    ]
    accesses: Annotated[list[AccessRecord], doc("One for each memory instruction that ran")]


class AdviceRecord(Struct):
    """One thing that slows a kernel, and what to do about it."""

    kind: Annotated[str, doc("Such as uncoalesced, bank_conflicts or occupancy")]
    severity: Annotated[str, doc("high, medium or low, by its share of the kernel's time")]
    title: Annotated[str, doc("What is wrong")]
    kernel: Annotated[str, doc("Its name")]
    profile_id: ProfileId
    instruction: Annotated[Count | None, doc("The position in the listing that shows it best")]
    file: File
    line: Line
    evidence: Annotated[str, doc("The figures that show it")]
    fix: Annotated[str, doc("What to do about it")]
    cost_ns: Annotated[Real, doc("How long it keeps a unit busy in vain, in all dispatches")]
    saving_ns: Annotated[Integer | None, doc("What a fix saves in the model, if known")] = None

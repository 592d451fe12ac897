"""The run record: all that the profiler learnt of a run, from which every report is made."""

from typing import Annotated, Self

from msgspec import UNSET, Meta, Struct, UnsetType

from softwave.record import built_in
from softwave.record.counters import StoredCounters
from softwave.record.fields import (
    BuiltIn,
    Count,
    GpuId,
    Integer,
    KernelId,
    Number,
    ProcessId,
    ProfileId,
    Real,
    ThreadId,
    Time,
    doc,
)
from softwave.record.kernels import KernelRecord
from softwave.record.profiles import AdviceRecord, Bound, Extent, ProfileRecord
from softwave.targets import DEFAULT_GPU, GPUS, Gpu

FORMAT = 1


class CacheRecord(Struct):
    """A cache on the vector data path."""

    name: Annotated[str, doc("L0, L1, L2, or L3 for the Infinity Cache")]
    size_bytes: Annotated[Count, doc("The size of one instance")]
    line_bytes: Annotated[Count, doc("The size of a line")]
    fill_bytes: Annotated[Count, doc("What a miss fetches")]
    ways: Annotated[Count, doc("Its associativity")]
    shared_by: Annotated[str, doc("cu, wgp, array, die or device")]
    instances: Annotated[Count, doc("How many the GPU has")]
    keeps_writes: Annotated[bool, doc("Whether it writes back, and not through")]
    bytes_per_second: Annotated[Count, doc("The bandwidth of all instances")]


class GpuRecord(Struct):
    """A GPU that the run used."""

    target: Annotated[str, doc("As LLVM names it")]
    product: Annotated[str, doc("The card's name")]
    architecture: Annotated[str, doc("Its family and generation")]
    chip_id: Annotated[Count, doc("Its PCI device ID")]
    compute_units: Annotated[Count, doc("CUs in the whole GPU")]
    dies: Annotated[Count, doc("Each has its share of the CUs, and an L2 cache")]
    clock_mhz: Annotated[Count, doc("As on the data sheet")]
    shader_engines: Annotated[Count, doc("Shader engines in the whole GPU")]
    arrays_per_engine: Annotated[Count, doc("Shader arrays in each engine")]
    wave_size: Annotated[Count, doc("The compiler's default")]
    memory_bytes: Annotated[Count, doc("The size of its memory")]
    simds_per_cu: Annotated[Count, doc("SIMDs in each CU")]
    wave_slots: Annotated[Count, doc("The most waves on a SIMD")]
    lds_banks: Annotated[Count, doc("Each serves a dword in a cycle")]
    caches: Annotated[list[CacheRecord], doc("Nearest first")]
    memory_bytes_per_second: Annotated[Count, doc("As sustained, with reads and writes mixed")]
    peak_flops: Annotated[dict[str, Real], doc("In a second, by type")]

    @property
    def chip(self) -> Gpu:
        """The built-in GPU, for facts that a record lacks. The default stands in for a new one."""
        return next((gpu for gpu in GPUS if gpu.target == self.target), DEFAULT_GPU)


class StreamCommand(Struct, kw_only=True):
    """What a dispatch and a transfer share: who queued it, where, and when it ran."""

    process: ProcessId
    gpu_id: GpuId
    device: Annotated[Count, doc("Its number in the process")]
    stream: Annotated[Count, doc("Its number in the process; the null stream is 0")]
    operation: Annotated[str | UnsetType, doc("The library call that queued it")] = UNSET
    thread: ThreadId
    call_id: Annotated[Count | None, doc("The `id` of the call that queued it")]
    start_ns: Time
    end_ns: Annotated[Integer, doc("Where it is absent, `start_ns` plus `predicted_ns`")] = 0
    predicted_ns: Annotated[Count, doc("Its time with the device to itself")]

    def __post_init__(self) -> None:
        self.end_ns = self.end_ns or self.start_ns + self.predicted_ns


class DispatchRecord(StreamCommand):
    """One launch of a kernel."""

    kernel: Annotated[str, doc("Its name")]
    kernel_id: KernelId
    profile_id: ProfileId
    grid: Extent
    block: Extent
    lds_bytes: Annotated[Count, doc("LDS of a workgroup, dynamic LDS included")]
    scratch_bytes: Annotated[Count, doc("Scratch memory of a lane")]
    bound: Bound
    complete: Annotated[bool, doc("False if it was stopped")]
    executed_all: Annotated[bool, doc("False if only representative workgroups ran")]
    sampled: Annotated[bool, doc("Whether any counter was scaled up from a sample")]
    counted_workgroups: Annotated[Count, doc("How many ran with the probes")]
    counters: StoredCounters
    built_in: BuiltIn = False


class MappedItem(Struct):
    """The OpenMP list item that a copy moves, and its directive's place."""

    item: Annotated[str, doc("Such as x[0:n]")]
    file: Annotated[str, doc("The directive's source file")]
    line: Annotated[int, doc("The directive's line")]


class TransferRecord(StreamCommand):
    """One copy or fill."""

    kind: Annotated[str, doc("copy or fill")]
    bytes: Annotated[Count, doc("How many it writes")]
    from_device: Annotated[Count | None, doc("Null for the host, and in a fill")]
    to_device: Annotated[Count | None, doc("Null for the host")]
    pageable: Annotated[bool, doc("Whether a side is host memory that is not pinned")] = False
    map: MappedItem | UnsetType = UNSET


class CallRecord(Struct):
    """One call of a function of the C libraries."""

    id: Annotated[Count, doc("From 1")]
    name: Annotated[str, doc("The function's name")]
    process: ProcessId
    thread: ThreadId
    start_ns: Time
    end_ns: Time


class RangeRecord(Struct):
    """One roctx range or mark."""

    kind: Annotated[str, doc("push, start or mark")]
    name: Annotated[str, doc("The program's message")]
    process: ProcessId
    thread: ThreadId
    start_ns: Time
    end_ns: Time


class RunRecord(Struct, kw_only=True):
    """What `softwave profile` writes as run.json.

    Times are in nanoseconds from the start of the run. An `_id` is a position in the list of that
    name, except for `call_id`. Within a format, fields, counters and the values of `kind`, `bound`
    and `time_model` may be added, so ignore what you do not know.
    """

    format: Annotated[int, Meta(ge=1, le=FORMAT), doc("It changes only if a field does")]
    command: Annotated[list[str], doc("The target and its arguments")]
    exit_status: Annotated[Integer, doc("Negative after a signal")]
    complete: Annotated[
        bool | UnsetType, doc("False if a journal was cut short; true where it is absent")
    ] = UNSET
    time_model: Annotated[str, doc("What made every estimate: simulation")]
    notes: Annotated[list[str], doc("Sentences on what was sampled, left out or built in")]
    advice: Annotated[list[AdviceRecord], doc("Best first")]
    gpus: Annotated[list[GpuRecord], doc("Each kind that the run used")]
    kernels: Annotated[list[KernelRecord], doc("In the order of their first launch")]
    profiles: Annotated[list[ProfileRecord], doc("The detail of dispatches that went alike")]
    dispatches: Annotated[list[DispatchRecord], doc("By process, in the order of submission")]
    transfers: Annotated[list[TransferRecord], doc("By process, in the order of submission")]
    calls: Annotated[list[CallRecord], doc("By process, in the order of their start")]
    ranges: Annotated[list[RangeRecord], doc("By process, in the order of their start")]
    sources: Annotated[
        dict[str, dict[str, str]], doc("For each file, the lines near the kernels', by number")
    ]

    @property
    def commands(self) -> list[DispatchRecord | TransferRecord]:
        return [*self.dispatches, *self.transfers]

    def with_built_ins_marked(self) -> Self:
        """Sets `built_in` from the kernels' names, which is all that an older record has."""
        for kernel in self.kernels:
            kernel.built_in = built_in.is_built_in(kernel.name)
        for dispatch in self.dispatches:
            dispatch.built_in = built_in.is_built_in(dispatch.kernel)
        if any(each.built_in for each in self.dispatches) and built_in.NOTE not in self.notes:
            self.notes.append(built_in.NOTE)
        return self


class DispatchCost(Struct):
    kernel: str
    predicted_ns: Number
    counters: StoredCounters


class RunCosts(Struct):
    """The part of a run record that `softwave diff` reads, so a baseline needs no more."""

    dispatches: list[DispatchCost]
    complete: bool = True

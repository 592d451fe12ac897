"""The profiler's counters, by name.

The set is open: it depends on a GPU's caches, and a release may add to it. So counters are stored
as a mapping, and those that every GPU has are also its attributes.
"""

from collections.abc import Mapping
from typing import Annotated, Generic, TypeVar

from msgspec import Meta

from softwave.record.fields import Number

T = TypeVar("T")


class _Counter:
    def __init__(self, meaning: str) -> None:
        self.meaning = meaning

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, counters: Mapping[str, T], owner: type) -> T:
        return counters[self._name]


class Counters(dict[str, T], Generic[T]):
    """The value of each counter: a total, or an array with an entry for each instruction."""

    waves = _Counter("Waves that were launched")
    workgroups = _Counter("Workgroups that were launched")

    instructions = _Counter("Instructions, once for a wave; a dual-issued pair is one")
    valu_instructions = _Counter("Vector arithmetic instructions")
    matrix_instructions = _Counter("MFMA and WMMA instructions")
    salu_instructions = _Counter("Scalar arithmetic instructions")
    smem_instructions = _Counter("Scalar memory instructions")
    vmem_instructions = _Counter("Vector memory instructions")
    lds_instructions = _Counter("LDS instructions")
    branch_instructions = _Counter("Branches, calls and returns")
    wait_instructions = _Counter("Instructions that wait on a counter")
    other_instructions = _Counter("Instructions that use no unit, such as s_nop")
    barriers = _Counter("Barrier instructions")
    vmem_loads = _Counter("Vector loads")
    vmem_stores = _Counter("Vector stores")
    vmem_atomics = _Counter("Vector atomics")
    flat_instructions = _Counter("Instructions with flat, global or scratch addresses")
    memory_waits = _Counter("Waits for a batch of loads")
    dual_issued = _Counter("Pairs of vector instructions that issue as one")
    transcendentals = _Counter("Transcendental instructions")
    flops = _Counter("Floating-point operations of active lanes, and of matrix instructions")
    flops_f16 = _Counter("The vector instructions' FLOPs in half precision")
    flops_f32 = _Counter("The vector instructions' FLOPs in single precision")
    flops_f64 = _Counter("The vector instructions' FLOPs in double precision")
    matrix_operations = _Counter("Multiplications and additions of matrix instructions")
    valu_cycles = _Counter("Issue cycles of vector instructions")
    matrix_cycles = _Counter("Issue cycles of matrix instructions")
    idle_lane_cycles = _Counter("The share of valu_cycles that inactive lanes took")
    active_lanes = _Counter("Lanes that were on, over all vector instructions")
    lane_slots = _Counter("Lanes that were on or off, over all vector instructions")
    divergent_branches = _Counter("Times that a wave switched off some active lanes, but not all")

    memory_requests = _Counter("Vector accesses to global memory or scratch")
    transactions = _Counter("Lines of the first cache that those accesses touch")
    ideal_transactions = _Counter("The fewest lines that would hold their bytes")
    bytes_used = _Counter("Distinct bytes that each access asks for")
    bytes_moved = _Counter("The size of the lines that each access touches")
    scratch_requests = _Counter("The part of memory_requests that is in scratch")
    scratch_bytes = _Counter("The part of bytes_used that is in scratch")
    lds_requests = _Counter("Accesses to LDS")
    lds_cycles = _Counter("Cycles of LDS, conflicts included")
    lds_conflict_cycles = _Counter("Cycles that LDS lost to bank conflicts")
    lds_bytes = _Counter("Bytes that lanes moved to or from LDS")
    atomic_conflicts = _Counter("Times that a lane waited for another's atomic on its address")
    host_calls = _Counter("Requests to the host by printf, assert and malloc")

    l2_hits = _Counter("Lookups that hit in L2; each cache of the GPU has such counters")
    l2_misses = _Counter("Lookups that missed in L2")
    l2_read_bytes = _Counter("Bytes that are read from L2")
    l2_write_bytes = _Counter("Bytes that are written to L2")
    fetch_bytes = _Counter("Bytes that L2 reads from the level beyond it")
    write_bytes = _Counter("Bytes that L2 writes to the level beyond it")
    dram_read_bytes = _Counter("Bytes that are read from memory")
    dram_write_bytes = _Counter("Bytes that are written to memory")
    scalar_cache_hits = _Counter("Lookups that hit in the scalar cache, without kernel arguments")
    scalar_cache_misses = _Counter("Lookups that missed in the scalar cache")
    scalar_cache_read_bytes = _Counter("Bytes that are read from the scalar cache")
    tlb_misses = _Counter("Requests to L2 whose page is not in the TLB")


MEANINGS = {
    name: each.meaning for name, each in vars(Counters).items() if isinstance(each, _Counter)
}

StoredCounters = Annotated[
    dict[str, Number],
    Meta(
        description="softwave's counters, and some of rocprof's under rocprof's names",
        extra_json_schema={
            "properties": {
                name: {"description": meaning, "type": "number"}
                for name, meaning in MEANINGS.items()
            }
        },
    ),
]

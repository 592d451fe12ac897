"""The timing model's parameters of a GPU. Each chip's module gives their values."""

from typing import NamedTuple

PAYLOAD = 0.85  # assumed: what is left of a link after headers and flow control
PCIE_4 = 16 * 16 / 8 * 128 / 130 * PAYLOAD  # 16 lanes of 16 GT/s
PCIE_5 = 2 * PCIE_4
INFINITY_FABRIC = 50.0


class Core(NamedTuple):
    """The pipelines of one CU. Times are in cycles."""

    issue_interval: int  # between two instructions of a wave
    valu_pipeline: int  # from the end of an instruction's issue until its result
    salu_latency: int
    branch_cycles: int  # more, if it is taken
    barrier_cycles: int  # after the last wave has arrived
    lds_latency: int
    scalar_latency: int  # of a hit in the scalar cache
    fill_bytes: int  # in a cycle, between the first cache and the next
    atomic_cycles: int  # in L2, between two integer atomics on one address
    wave_interval: int  # between two waves that a shader engine starts
    has_transcendental_unit: bool
    has_matrix_unit: bool  # or else the vector unit does that work
    returns_in_order: bool  # a CU's vector loads, of whichever wave


class Power(NamedTuple):
    """Shares of the limit. Those of the cores are at the full clock, and fall with its square."""

    idle_cores: float
    arithmetic: float  # more, with the vector units always busy
    memory: float  # at the full bandwidth
    reaction_ns: int  # shorter kernels keep the full clock


class Links(NamedTuple):
    """Bytes in a nanosecond, in one direction."""

    host: float
    peer: float
    duplex: bool  # each direction has an engine of its own


class Rates(NamedTuple):
    core: Core
    loaded_clock: float  # under load, over the data sheet's clock
    launch_ns: int  # of an empty kernel
    wave_start_cycles: int  # from the end of a wave until the next has its slot and runs
    first_cache_bytes_per_cycle: float
    cache_bytes_per_cycle: dict[str, float]  # of one instance, up to L2
    infinity_bytes_per_ns: float
    latency_cycles: dict[str, int]  # of a load that the cache serves, up to L2
    latency_ns: dict[str, int]  # more, for what lies beyond L2
    tlb_miss_ns: int
    read_efficiency: float  # of memory, over its peak
    mixed_efficiency: float  # with as many writes as reads
    swap_ns: int  # between two float atomics, or swaps that succeed, at one address
    flat_scratch_cycles: int  # for which a flat access to scratch holds the first cache
    f64_slowdown: int  # against f32
    f32_per_lane: int  # results in a cycle, with dual issue or packed instructions
    matrix_macs_per_cycle: dict[str, int]  # of one SIMD, by the type of the factors
    links: Links
    power: Power | None  # None where the model knows of no throttling

"""What describes a GPU. Other layers ask about these fields, never about a chip's name."""

from typing import Literal, NamedTuple

from softwave.arithmetic import ceil_div
from softwave.targets.features import Features
from softwave.targets.rates import Rates
from softwave.targets.wait_states import WaitStates

KIB, MIB, GIB = 1 << 10, 1 << 20, 1 << 30


class Cache(NamedTuple):
    name: str
    size_bytes: int  # of one instance
    line_bytes: int
    shared_by: Literal["cu", "wgp", "array", "die", "device"]
    ways: int
    fill_bytes: int  # what a miss fetches

    @property
    def keeps_writes(self) -> bool:
        """Whether it is a write-back cache. The nearer ones write through."""
        return self.shared_by in ("die", "device")


class Generation(NamedTuple):
    """What all chips with one instruction set have in common."""

    name: str  # selects the decoder's tables
    wave_sizes: tuple[int, ...]  # the default comes first
    simds_per_cu: int
    simd_lanes: int
    wave_slots: int  # per SIMD
    barriers_per_cu: int
    addressable_sgprs: int
    addressable_vgprs: int  # AGPRs included
    sgprs_per_simd: int | None  # None where every wave has a full set of its own
    lds_bytes_per_cu: int
    lds_granule_bytes: int
    lds_banks: int
    max_scratch_bytes_per_wave: int
    dropped_by_triton: tuple[int, int] | None  # the first release that no longer compiles for it
    features: Features
    wait_states: WaitStates


_SCALAR_CACHE = Cache("scalar_cache", 16 * KIB, 64, "wgp", ways=4, fill_bytes=64)
# Its reach is fitted, and its page size published.
_TLB = Cache("tlb", 256 * MIB, 2 * MIB, "device", ways=8, fill_bytes=2 * MIB)


class Gpu(NamedTuple):
    """One product: its limits, caches, features and timing parameters."""

    target: str
    product: str
    marketing_name: str  # as HIP and rocminfo report it
    architecture: str
    generation: Generation
    generic_target: str | None  # the family target whose code this chip also runs
    chip_id: int
    integrated: bool
    compute_units: int
    shader_engines: int
    arrays_per_engine: int
    clock_mhz: int
    vgprs_per_simd: int  # per lane, at the default wave size
    vgpr_granule: int  # the unit of allocation, at the default wave size
    memory_bytes: int
    memory_clock_mhz: int
    memory_bus_bits: int
    memory_bytes_per_second: int
    caches: tuple[Cache, ...]  # the vector data path, nearest first
    l2_channels: int  # of one die
    max_lds_bytes: int  # of one workgroup
    # The features that a target ID names, such as ("xnack", False), each with its setting.
    target_features: tuple[tuple[str, bool], ...]
    dies: int  # each has its share of the CUs, and an L2 cache
    wall_clock_mhz: int
    rates: Rates
    variant_file: str | None = None  # the absolute path of the TOML file that describes it

    # The same on every chip so far.
    scalar_cache: Cache = _SCALAR_CACHE
    tlb: Cache = _TLB
    l2_channel_bytes: int = 256  # consecutive bytes that belong to one channel
    write_request_bytes: int = 64
    max_workgroup_size: int = 1024  # also the limit of each dimension
    max_grid_workgroups: tuple[int, int, int] = (2**31 - 1, 65536, 65536)
    max_grid_workitems: int = 2**32 - 1  # in each dimension
    constant_memory_bytes: int = 2**31 - 1
    max_queues: int = 128
    queue_packets: tuple[int, int] = (64, 131072)  # the smallest queue and the largest

    def __hash__(self) -> int:
        return hash((self.product, self.target_features, self.variant_file))  # `rates` has dicts

    @property
    def features(self) -> Features:
        return self.generation.features

    @property
    def version(self) -> tuple[int, int, int]:
        """Major, minor and stepping, for the APIs that report them. Decide by `features`."""
        digits = self.target.removeprefix("gfx")
        return int(digits[:-2]), int(digits[-2], 16), int(digits[-1], 16)

    @property
    def compute_capability(self) -> tuple[int, int]:
        """What HIP and PyTorch report in place of NVIDIA's."""
        return self.version[:2]

    @property
    def target_id(self) -> str:
        """The target with its features, as in `gfx90a:sramecc+:xnack-`."""
        settings = (f":{name}{'+' if on else '-'}" for name, on in sorted(self.target_features))
        return self.target + "".join(settings)

    @property
    def selector(self) -> str:
        """A name by which `find_gpu` finds this very GPU, from any folder."""
        return self.variant_file or self.product + self.target_id.removeprefix(self.target)

    @property
    def xnack(self) -> bool:
        """Whether kernels retry after a page fault, and so can reach any host memory."""
        return ("xnack", True) in self.target_features

    @property
    def has_sram_ecc(self) -> bool:
        """Whether registers are checked as whole dwords, so that a load cannot fill half of one."""
        return ("sramecc", True) in self.target_features

    @property
    def wave_size(self) -> int:
        """The compiler's default, and HIP's `warpSize`."""
        return self.generation.wave_sizes[0]

    @property
    def cus_per_multiprocessor(self) -> int:
        """What HIP calls a multiprocessor is a WGP where the chip has them."""
        return 2 if self.generation.features.supports_wgp else 1

    @property
    def multiprocessors(self) -> int:
        return self.compute_units // self.cus_per_multiprocessor

    @property
    def waves_per_cu(self) -> int:
        return self.generation.simds_per_cu * self.generation.wave_slots

    @property
    def threads_per_multiprocessor(self) -> int:
        return self.cus_per_multiprocessor * self.waves_per_cu * self.wave_size

    @property
    def registers_per_multiprocessor(self) -> int:
        simds = self.cus_per_multiprocessor * self.generation.simds_per_cu
        return simds * self.vgprs_per_simd * self.wave_size

    @property
    def l2_bytes(self) -> int:
        return next(cache.size_bytes for cache in self.caches if cache.name == "L2")

    @property
    def numbered_caches(self) -> list[tuple[int, Cache]]:
        """The caches as ROCm lists them: from level 1, without the one of a shader array."""
        return list(enumerate((cache for cache in self.caches if cache.shared_by != "array"), 1))

    def instances(self, cache: Cache) -> int:
        """How many of this cache the GPU has."""
        return {
            "cu": self.compute_units,
            "wgp": ceil_div(self.compute_units, 2),
            "array": self.shader_engines * self.arrays_per_engine,
            "die": self.dies,
            "device": 1,
        }[cache.shared_by]

    def lds_lane_groups(self, wave_size: int, size: int, *, writes: bool) -> list[int]:
        """The masks of the lanes that LDS serves in one cycle, for `size` bytes in each lane."""
        if size > 8 and not writes and self.features.lds_interleaves_wide_reads:
            quads = [(0, 20), (4, 16), (8, 28), (12, 24)]
            halves = range(0, wave_size, 32)
            return [(15 << a | 15 << b) << half for half in halves for a, b in quads]
        length = 32 if size <= 4 else 16 if size <= 8 else 8
        return [(1 << length) - 1 << first for first in range(0, wave_size, length)]

    def max_scratch_bytes(self, wave_size: int) -> int:
        """The largest private segment of one lane."""
        return self.generation.max_scratch_bytes_per_wave // wave_size

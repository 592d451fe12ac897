"""What describes a GPU. Other layers ask about these fields, never about a chip's name."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple


class Cache(NamedTuple):
    name: str
    size_bytes: int  # of one instance
    line_bytes: int
    shared_by: str  # cu, wgp, array, die or device


class Generation(NamedTuple):
    """What all chips with one instruction set have in common."""

    name: str  # selects the decoder's tables
    wave_sizes: tuple[int, ...]  # the default comes first
    has_wgp: bool  # two CUs pool their SIMDs and LDS, unless a kernel asks for CU mode
    simds_per_cu: int
    simd_lanes: int
    wave_slots: int  # per SIMD
    barriers_per_cu: int
    addressable_sgprs: int
    addressable_vgprs: int  # AGPRs included
    lds_bytes_per_cu: int
    lds_granule_bytes: int
    lds_banks: int
    max_scratch_bytes_per_wave: int
    packed_workitem_ids: bool  # v0 holds x, y and z, ten bits each
    architected_flat_scratch: bool  # the hardware sets the scratch base, not the kernel
    sgprs_per_simd: int | None = None  # None where every wave has a full set of its own
    workgroup_ids_in_ttmps: bool = False  # x in ttmp9, y and z in ttmp7, the wave's ID in ttmp8
    wave_wide_permute: bool = False  # otherwise ds_permute stays within each 32 lanes
    dpp_spans_wave: bool = False  # it has wave shifts and row broadcasts
    counts_stores_apart: bool = True  # otherwise vmcnt waits for loads and stores alike
    buffer_swizzle_bits: int = 2  # with one, swizzled elements always have four bytes
    buffer_format_field: tuple[int, int] = (12, 6)  # in a descriptor's last dword: low bit, width
    buffer_conversions: str = "rdna3"  # whose measured oddities typed_buffers.py follows, if any
    checks_buffer_type: bool = True  # a descriptor whose TYPE is not 0 reaches no memory
    flushes_narrow_dots: bool = False  # dot and matrix products of f16 or bf16 have no denormals
    dot_rounding: str = "rdna3"  # of f16 and bf16 sums, if it has any: see dot_rounding.py
    buffer_range_modes: bool = True  # a buffer descriptor chooses its range check (OOB_SELECT)
    has_nan_modes: bool = True  # MODE has the IEEE and DX10_CLAMP bits
    repeats_constants: bool = True  # an inline one fills both halves, where op_sel_hi is lacking
    has_xf32: bool = False  # matrix products of f32 factors with ten bits of fraction
    fp8_format: str | None = None  # fnuz or ocp


@dataclass(frozen=True, slots=True)
class Gpu:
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
    # Target features that the chip has, such as ("xnack", False), each with its setting.
    target_features: tuple[tuple[str, bool], ...] = ()
    dies: int = 1  # each has its share of the CUs, and an L2 cache
    variant_file: str | None = None  # the absolute path of the TOML file that describes it
    max_workgroup_size: int = 1024  # also the limit of each dimension
    max_grid_workgroups: tuple[int, int, int] = (2**31 - 1, 65536, 65536)
    max_grid_workitems: int = 2**32 - 1  # in each dimension
    max_lds_bytes: int = 65536  # of one workgroup
    constant_memory_bytes: int = 2**31 - 1
    wall_clock_mhz: int = 100
    max_queues: int = 128
    queue_packets: tuple[int, int] = (64, 131072)  # the smallest queue and the largest

    @property
    def version(self) -> tuple[int, int, int]:
        """Major, minor and stepping."""
        digits = self.target.removeprefix("gfx")
        return int(digits[:-2]), int(digits[-2], 16), int(digits[-1], 16)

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
        return 2 if self.generation.has_wgp else 1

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
        """As ROCm lists them: from level 1, without the one that a shader array shares."""
        return list(enumerate((cache for cache in self.caches if cache.shared_by != "array"), 1))

    def max_scratch_bytes(self, wave_size: int) -> int:
        """The largest private segment of one lane."""
        return self.generation.max_scratch_bytes_per_wave // wave_size

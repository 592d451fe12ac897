"""The GPUs on offer.

Figures are from AMD's GPU specification table, from `rocminfo` and `hipInfo` on the cards, and
from LLVM's description of each target.
"""

from __future__ import annotations

from softwave.errors import SetupError
from softwave.targets.gpu import Cache, Generation, Gpu

KIB, MIB, GIB = 1 << 10, 1 << 20, 1 << 30

GFX11 = Generation(
    name="gfx11",
    wave_sizes=(32, 64),
    has_wgp=True,
    simds_per_cu=2,
    simd_lanes=32,
    wave_slots=16,
    barriers_per_cu=16,
    addressable_sgprs=106,
    addressable_vgprs=256,
    lds_bytes_per_cu=64 * KIB,
    lds_granule_bytes=1024,
    lds_banks=32,
    max_scratch_bytes_per_wave=256 * (2**15 - 1),
    packed_workitem_ids=True,
    architected_flat_scratch=True,
)

RADEON_8060S = Gpu(
    target="gfx1151",
    product="Radeon 8060S",
    marketing_name="AMD Radeon 8060S Graphics",
    architecture="RDNA 3.5",
    generation=GFX11,
    generic_target="gfx11-generic",
    chip_id=0x1586,
    integrated=True,
    compute_units=40,
    shader_engines=2,
    arrays_per_engine=2,
    clock_mhz=2900,
    vgprs_per_simd=1536,
    vgpr_granule=24,
    memory_bytes=64 * GIB,  # it shares the system's memory: this is half of the largest system's
    memory_clock_mhz=1000,
    memory_bus_bits=256,
    memory_bytes_per_second=256 * 10**9,
    caches=(
        Cache("L0", 32 * KIB, 128, "cu"),
        Cache("L1", 256 * KIB, 128, "array"),
        Cache("L2", 2 * MIB, 128, "device"),
        Cache("L3", 32 * MIB, 64, "device"),
    ),
)

GPUS: tuple[Gpu, ...] = (RADEON_8060S,)


def find_gpu(name: str) -> Gpu:
    """Finds a GPU by target or product, ignoring case, spacing and the brand."""
    wanted = _essence(name)
    for gpu in GPUS:
        if wanted in (gpu.target, _essence(gpu.product)):
            return gpu
    choices = ", ".join(f"{gpu.target} ({gpu.product})" for gpu in GPUS)
    raise SetupError(f"unknown GPU {name!r}; softwave can be: {choices}")


def _essence(name: str) -> str:
    letters = "".join(filter(str.isalnum, name.lower()))
    for brand in ("amd", "radeon", "instinct"):
        letters = letters.removeprefix(brand)
    return letters.removesuffix("graphics")

"""Strix Halo, RDNA 3.5: a GPU that shares the host's memory."""

from softwave.targets.chips.gfx1100 import RX_7900_XTX
from softwave.targets.generations import GFX11
from softwave.targets.gpu import GIB, KIB, MIB, Cache, Gpu
from softwave.targets.rates import Links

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
        Cache("L0", 32 * KIB, 128, "cu", ways=4, fill_bytes=128),
        Cache("L1", 256 * KIB, 128, "array", ways=16, fill_bytes=128),
        Cache("L2", 2 * MIB, 128, "device", ways=16, fill_bytes=128),
        Cache("L3", 32 * MIB, 64, "device", ways=16, fill_bytes=64),
    ),
    l2_channels=8,
    max_lds_bytes=64 * KIB,
    target_features=(),
    dies=1,
    wall_clock_mhz=100,
    rates=RX_7900_XTX.rates._replace(
        launch_ns=5000,  # fitted
        cache_bytes_per_cycle={"L1": 525, "L2": 1010},  # assumed, from the number of channels
        infinity_bytes_per_ns=940,  # fitted
        read_efficiency=0.90,  # fitted
        mixed_efficiency=0.89,  # fitted
        swap_ns=115,  # fitted
        flat_scratch_cycles=27,  # fitted
        links=Links(86.0, 86.0, duplex=False),  # fitted: one engine, in the host's memory
    ),
)

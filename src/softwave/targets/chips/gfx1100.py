"""Navi 31, RDNA 3."""

from softwave.targets.chips.gfx1030 import RX_6900_XT
from softwave.targets.generations import GFX11
from softwave.targets.gpu import GIB, KIB, MIB, Cache, Gpu

RX_7900_XTX = Gpu(
    target="gfx1100",
    product="Radeon RX 7900 XTX",
    marketing_name="AMD Radeon RX 7900 XTX",
    architecture="RDNA 3",
    generation=GFX11,
    generic_target="gfx11-generic",
    chip_id=0x744C,
    integrated=False,
    compute_units=96,
    shader_engines=6,
    arrays_per_engine=2,
    clock_mhz=2500,
    vgprs_per_simd=1536,
    vgpr_granule=24,
    memory_bytes=24 * GIB,
    memory_clock_mhz=1250,
    memory_bus_bits=384,
    memory_bytes_per_second=960 * 10**9,
    caches=(
        Cache("L0", 32 * KIB, 128, "cu", ways=4, fill_bytes=128),
        Cache("L1", 256 * KIB, 128, "array", ways=16, fill_bytes=128),
        Cache("L2", 6 * MIB, 128, "device", ways=16, fill_bytes=128),
        Cache("L3", 96 * MIB, 64, "device", ways=16, fill_bytes=64),
    ),
    l2_channels=24,
    max_lds_bytes=64 * KIB,
    target_features=(),
    dies=1,
    wall_clock_mhz=100,
    rates=RX_6900_XT.rates._replace(
        loaded_clock=1,  # assumed
        cache_bytes_per_cycle={"L1": 525, "L2": 3030},  # assumed, from the number of channels
        infinity_bytes_per_ns=2900,  # assumed, likewise
        f32_per_lane=2,  # published
        matrix_macs_per_cycle={"f16": 128, "i8": 128, "i4": 256},  # published
    ),
)

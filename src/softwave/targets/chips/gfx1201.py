"""Navi 48, RDNA 4."""

from softwave.targets.chips.gfx1100 import RX_7900_XTX
from softwave.targets.generations import GFX12
from softwave.targets.gpu import GIB, KIB, MIB, Cache, Gpu
from softwave.targets.rates import PCIE_5, Links

RX_9070_XT = Gpu(
    target="gfx1201",
    product="Radeon RX 9070 XT",
    marketing_name="AMD Radeon RX 9070 XT",
    architecture="RDNA 4",
    generation=GFX12,
    generic_target="gfx12-generic",
    chip_id=0x7550,
    integrated=False,
    compute_units=64,
    shader_engines=4,
    arrays_per_engine=2,
    clock_mhz=2970,
    vgprs_per_simd=1536,
    vgpr_granule=24,
    memory_bytes=16 * GIB,
    memory_clock_mhz=1258,
    memory_bus_bits=256,
    memory_bytes_per_second=640 * 10**9,
    caches=(
        Cache("L0", 32 * KIB, 128, "cu", ways=4, fill_bytes=128),
        Cache("L2", 8 * MIB, 256, "device", ways=16, fill_bytes=256),
        Cache("L3", 64 * MIB, 64, "device", ways=16, fill_bytes=64),
    ),
    l2_channels=16,
    max_lds_bytes=64 * KIB,
    target_features=(),
    dies=1,
    wall_clock_mhz=100,
    rates=RX_7900_XTX.rates._replace(
        core=RX_7900_XTX.rates.core._replace(returns_in_order=False),
        loaded_clock=2730 / 2970,  # published
        cache_bytes_per_cycle={"L2": 2020},  # assumed
        infinity_bytes_per_ns=2200,  # fitted
        mixed_efficiency=0.91,  # fitted
        swap_ns=66,  # fitted, to rows that are not scored
        f64_slowdown=32,  # published
        matrix_macs_per_cycle={"f16": 256, "i8": 512, "f8": 512, "i4": 1024},  # published
        links=Links(PCIE_5, PCIE_5, duplex=True),
    ),
)

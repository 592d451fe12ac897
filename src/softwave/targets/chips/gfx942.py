"""Aqua Vanjaram, CDNA 3: the MI300 series."""

from softwave.targets.chips.gfx90a import MI210
from softwave.targets.generations import GFX942
from softwave.targets.gpu import GIB, KIB, MIB, Cache, Gpu
from softwave.targets.rates import INFINITY_FABRIC, PCIE_5, Links, Power

MI300X = Gpu(
    target="gfx942",
    product="Instinct MI300X",
    marketing_name="AMD Instinct MI300X",
    architecture="CDNA 3",
    generation=GFX942,
    generic_target="gfx9-4-generic",
    chip_id=0x74A1,
    integrated=False,
    compute_units=304,
    shader_engines=32,
    arrays_per_engine=1,
    clock_mhz=2100,
    vgprs_per_simd=512,
    vgpr_granule=8,
    memory_bytes=192 * GIB,
    memory_clock_mhz=1300,
    memory_bus_bits=8192,
    memory_bytes_per_second=5_324_800 * 10**6,
    caches=(
        Cache("L1", 32 * KIB, 128, "cu", ways=64, fill_bytes=128),
        Cache("L2", 4 * MIB, 128, "die", ways=16, fill_bytes=128),
        Cache("L3", 256 * MIB, 64, "device", ways=16, fill_bytes=64),
    ),
    target_features=(("sramecc", True), ("xnack", False)),
    dies=8,
    l2_channels=16,
    max_lds_bytes=64 * KIB,
    wall_clock_mhz=100,
    rates=MI210.rates._replace(
        cache_bytes_per_cycle={"L2": 1640},  # fitted
        infinity_bytes_per_ns=17200,  # published
        latency_cycles={"L1": 107, "L2": 201},  # fitted
        latency_ns={"L3": 115, "DRAM": 265},  # fitted
        tlb_miss_ns=80,  # fitted
        read_efficiency=0.79,  # fitted
        mixed_efficiency=0.74,  # fitted
        swap_ns=220,  # assumed: a trip beyond L2, as the dies must agree
        matrix_macs_per_cycle={  # published
            "f16": 256,
            "i8": 512,
            "f8": 512,
            "xf32": 128,
            "f32": 32,
            "f64": 32,
        },
        # The shares are fitted, and the time is assumed.
        power=Power(idle_cores=0.42, arithmetic=1.87, memory=0.85, reaction_ns=1_000_000),
        links=Links(PCIE_5, INFINITY_FABRIC, duplex=True),
    ),
)

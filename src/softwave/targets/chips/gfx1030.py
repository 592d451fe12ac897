"""Navi 21, RDNA 2."""

from softwave.targets.generations import GFX10
from softwave.targets.gpu import GIB, KIB, MIB, Cache, Gpu
from softwave.targets.rates import PCIE_4, Core, Links, Rates

RX_6900_XT = Gpu(
    target="gfx1030",
    product="Radeon RX 6900 XT",
    marketing_name="AMD Radeon RX 6900 XT",
    architecture="RDNA 2",
    generation=GFX10,
    generic_target="gfx10-3-generic",
    chip_id=0x73BF,
    integrated=False,
    compute_units=80,
    shader_engines=4,
    arrays_per_engine=2,
    clock_mhz=2250,
    vgprs_per_simd=1024,
    vgpr_granule=16,
    memory_bytes=16 * GIB,
    memory_clock_mhz=1000,
    memory_bus_bits=256,
    memory_bytes_per_second=512 * 10**9,
    caches=(
        Cache("L0", 16 * KIB, 128, "cu", ways=4, fill_bytes=128),
        Cache("L1", 128 * KIB, 128, "array", ways=16, fill_bytes=128),
        Cache("L2", 4 * MIB, 128, "device", ways=16, fill_bytes=128),
        Cache("L3", 128 * MIB, 64, "device", ways=16, fill_bytes=64),
    ),
    l2_channels=16,
    max_lds_bytes=64 * KIB,
    target_features=(),
    dies=1,
    wall_clock_mhz=100,
    rates=Rates(
        core=Core(
            issue_interval=1,  # published
            valu_pipeline=4,  # published
            salu_latency=2,  # published
            branch_cycles=12,  # fitted
            barrier_cycles=16,  # assumed
            lds_latency=40,  # fitted
            scalar_latency=40,  # assumed
            fill_bytes=128,  # published
            atomic_cycles=2,  # assumed
            wave_interval=1,  # assumed
            has_transcendental_unit=True,
            has_matrix_unit=False,
            returns_in_order=True,
        ),
        loaded_clock=2560 / 2250,  # published
        launch_ns=3000,  # fitted
        wave_start_cycles=100,  # fitted
        first_cache_bytes_per_cycle=114,  # fitted
        cache_bytes_per_cycle={"L1": 525, "L2": 2020},  # fitted
        infinity_bytes_per_ns=1950,  # fitted
        latency_cycles={"L0": 70, "L1": 121, "L2": 219},  # fitted
        latency_ns={"L3": 78, "DRAM": 160},  # fitted
        tlb_miss_ns=800,  # fitted
        read_efficiency=0.98,  # fitted
        mixed_efficiency=0.85,  # fitted
        swap_ns=100,  # assumed
        flat_scratch_cycles=27,  # assumed
        f64_slowdown=16,  # published
        f32_per_lane=1,  # published
        matrix_macs_per_cycle={},
        links=Links(PCIE_4, PCIE_4, duplex=True),
        power=None,
    ),
)

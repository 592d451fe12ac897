"""Aldebaran, CDNA 2: the MI200 series."""

from softwave.targets.generations import GFX90A
from softwave.targets.gpu import GIB, KIB, MIB, Cache, Gpu
from softwave.targets.rates import (
    INFINITY_FABRIC,
    PAYLOAD,
    PCIE_4,
    Core,
    Links,
    Rates,
)

MI210 = Gpu(
    target="gfx90a",
    product="Instinct MI210",
    marketing_name="AMD Instinct MI210",
    architecture="CDNA 2",
    generation=GFX90A,
    generic_target=None,
    chip_id=0x740F,
    integrated=False,
    compute_units=104,
    shader_engines=8,
    arrays_per_engine=1,
    clock_mhz=1700,
    vgprs_per_simd=512,
    vgpr_granule=8,
    memory_bytes=64 * GIB,
    memory_clock_mhz=1600,
    memory_bus_bits=4096,
    memory_bytes_per_second=1_638_400 * 10**6,
    caches=(
        Cache("L1", 16 * KIB, 64, "cu", ways=64, fill_bytes=64),
        Cache("L2", 8 * MIB, 128, "device", ways=16, fill_bytes=64),
    ),
    target_features=(("sramecc", True), ("xnack", False)),
    wall_clock_mhz=25,
    l2_channels=32,
    max_lds_bytes=64 * KIB,
    dies=1,
    rates=Rates(
        core=Core(
            issue_interval=4,  # published
            valu_pipeline=0,  # published
            salu_latency=4,  # published
            branch_cycles=12,  # assumed
            barrier_cycles=16,  # assumed
            lds_latency=48,  # published
            scalar_latency=48,  # published
            fill_bytes=64,  # published
            atomic_cycles=2,  # assumed
            wave_interval=4,  # assumed
            has_transcendental_unit=False,
            has_matrix_unit=True,
            returns_in_order=True,
        ),
        loaded_clock=1,  # published
        launch_ns=1500,  # fitted
        wave_start_cycles=100,  # fitted
        first_cache_bytes_per_cycle=60,  # fitted
        cache_bytes_per_cycle={"L2": 2700},  # fitted
        infinity_bytes_per_ns=0,
        latency_cycles={"L1": 112, "L2": 241},  # fitted
        latency_ns={"DRAM": 195},  # fitted
        tlb_miss_ns=80,  # fitted
        read_efficiency=0.85,  # fitted
        mixed_efficiency=0.79,  # fitted
        swap_ns=150,  # assumed: a trip to L2
        flat_scratch_cycles=54,  # assumed: as on RDNA for each lane
        f64_slowdown=1,  # published
        f32_per_lane=2,  # published
        matrix_macs_per_cycle={"f16": 128, "i8": 128, "f32": 32, "f64": 32},  # published
        links=Links(PCIE_4, INFINITY_FABRIC * PAYLOAD, duplex=True),
        power=None,
    ),
)

# One of the card's two dies: HIP shows each as a device.
MI250X = MI210._replace(
    product="Instinct MI250X",
    marketing_name="AMD Instinct MI250X",
    chip_id=0x7408,
    compute_units=110,
)

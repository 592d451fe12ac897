"""The GPUs on offer.

Figures are from AMD's GPU specification table, from `rocminfo` and `hipInfo` on the cards, and
from LLVM's description of each target.
"""

from __future__ import annotations

from dataclasses import replace

from softwave.targets.generations import GFX10, GFX11, GFX12, GFX90A, GFX942
from softwave.targets.gpu import Cache, Gpu

KIB, MIB, GIB = 1 << 10, 1 << 20, 1 << 30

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
        Cache("L0", 32 * KIB, 128, "cu"),
        Cache("L1", 256 * KIB, 128, "array"),
        Cache("L2", 6 * MIB, 128, "device"),
        Cache("L3", 96 * MIB, 64, "device"),
    ),
)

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
        Cache("L0", 16 * KIB, 128, "cu"),
        Cache("L1", 128 * KIB, 128, "array"),
        Cache("L2", 4 * MIB, 128, "device"),
        Cache("L3", 128 * MIB, 64, "device"),
    ),
)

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
        Cache("L0", 32 * KIB, 128, "cu"),
        Cache("L2", 8 * MIB, 256, "device"),
        Cache("L3", 64 * MIB, 64, "device"),
    ),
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
        Cache("L1", 16 * KIB, 64, "cu"),
        Cache("L2", 8 * MIB, 128, "device"),
    ),
    target_features=(("sramecc", True), ("xnack", False)),
    wall_clock_mhz=25,
)

# One of the card's two dies: HIP shows each as a device.
MI250X = replace(
    MI210,
    product="Instinct MI250X",
    marketing_name="AMD Instinct MI250X",
    chip_id=0x7408,
    compute_units=110,
)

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
        Cache("L1", 32 * KIB, 128, "cu"),
        Cache("L2", 4 * MIB, 128, "die"),
        Cache("L3", 256 * MIB, 64, "device"),
    ),
    target_features=(("sramecc", True), ("xnack", False)),
    dies=8,
)

# One for each target, and then with the further products that share a target.
GPUS: tuple[Gpu, ...] = (RADEON_8060S, RX_7900_XTX, RX_6900_XT, RX_9070_XT, MI210, MI300X)
PRODUCTS: tuple[Gpu, ...] = (*GPUS, MI250X)

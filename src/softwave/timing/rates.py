"""How fast each GPU's units are. docs/profiling.md says which figures were measured."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from softwave.targets import Gpu

LAUNCH_NS = 3000  # of an empty kernel
COPY_NS = 5000  # of an empty copy
CALL_NS = 1000  # on the host, of a call that does not wait
QUARTER_RATE = 4  # of transcendentals and 32-bit integer multiplies


class Rates(NamedTuple):
    cache_bytes_per_cycle: dict[str, float]  # of one instance
    latency_cycles: dict[str, int]  # of a load that the level serves
    memory_efficiency: float  # streaming bandwidth over the peak
    host_bytes_per_ns: float
    f64_slowdown: int  # against f32
    f32_per_lane: int  # results in a cycle, with dual issue or packed instructions
    matrix_macs_per_cycle: dict[str, int]  # of one SIMD, by the type of the factors


_RDNA2 = Rates(
    cache_bytes_per_cycle={"L0": 114, "L1": 512, "L2": 2020, "L3": 865},
    latency_cycles={"L0": 73, "L1": 124, "L2": 222, "L3": 423, "DRAM": 800},
    memory_efficiency=0.9,
    host_bytes_per_ns=25,
    f64_slowdown=16,
    f32_per_lane=1,
    matrix_macs_per_cycle={},
)
_RDNA3 = _RDNA2._replace(
    cache_bytes_per_cycle={"L0": 114, "L1": 512, "L2": 3030, "L3": 1300},
    f32_per_lane=2,
    matrix_macs_per_cycle={"f16": 128, "i8": 128, "i4": 256},
)
_CDNA2 = Rates(
    cache_bytes_per_cycle={"L1": 60, "L2": 2840},
    latency_cycles={"L1": 125, "L2": 254, "DRAM": 587},
    memory_efficiency=0.79,
    host_bytes_per_ns=25,
    f64_slowdown=1,
    f32_per_lane=2,
    matrix_macs_per_cycle={"f16": 128, "i8": 128, "f32": 32, "f64": 32},
)
_RATES = {
    "gfx1030": _RDNA2,
    "gfx1100": _RDNA3,
    "gfx1151": _RDNA3._replace(
        cache_bytes_per_cycle={"L0": 114, "L1": 512, "L2": 1010, "L3": 242},
        memory_efficiency=0.89,
        host_bytes_per_ns=86,
    ),
    "gfx1201": _RDNA3._replace(
        cache_bytes_per_cycle={"L0": 114, "L2": 2020, "L3": 865},
        memory_efficiency=0.94,
        host_bytes_per_ns=50,
        f64_slowdown=32,
        matrix_macs_per_cycle={"f16": 256, "i8": 512, "f8": 512, "i4": 1024},
    ),
    "gfx90a": _CDNA2,
    "gfx942": _CDNA2._replace(
        cache_bytes_per_cycle={"L1": 60, "L2": 1640, "L3": 8190},
        latency_cycles={"L1": 120, "L2": 213, "L3": 456, "DRAM": 882},
        memory_efficiency=0.76,
        host_bytes_per_ns=50,
        matrix_macs_per_cycle={"f16": 256, "i8": 512, "f8": 512, "xf32": 128, "f32": 32, "f64": 32},
    ),
}


def rates_of(gpu: Gpu) -> Rates:
    return _RATES[gpu.target]


def memory_bytes_per_ns(gpu: Gpu) -> float:
    return gpu.memory_bytes_per_second * rates_of(gpu).memory_efficiency / 1e9


def issue_cycles(gpu: Gpu, wave_size: int, instruction: dict[str, str | int]) -> float:
    """For how long a row of a listing keeps a SIMD's vector or matrix unit busy."""
    rates, type = rates_of(gpu), str(instruction.get("type"))
    if instruction["unit"] == "matrix":
        macs = rates.matrix_macs_per_cycle
        return int(instruction["operations"]) / 2 / macs.get(type, macs["f16"])
    is_slow = instruction.get("operation") in ("transcendental", "wide_multiply")
    slowdown = (QUARTER_RATE if is_slow else 1) * (rates.f64_slowdown if type == "f64" else 1)
    return wave_size / gpu.generation.simd_lanes * slowdown


def peak_flops(gpu: Gpu) -> dict[str, float]:
    """In a second."""
    rates, generation = rates_of(gpu), gpu.generation
    cycles = gpu.compute_units * generation.simds_per_cu * gpu.clock_mhz * 1e6
    one_fma = 2 * generation.simd_lanes * cycles
    peaks = {"f32": one_fma * rates.f32_per_lane, "f64": one_fma / rates.f64_slowdown}
    if macs := rates.matrix_macs_per_cycle.get("f16"):
        peaks["matrix_f16"] = 2 * macs * cycles
    return peaks


def copy_ns(gpu: Gpu, size: int, source: int | None, to: int | None) -> int:
    """Each side is a device's number, or None for the host."""
    within_device = source == to and to is not None
    speed = memory_bytes_per_ns(gpu) / 2 if within_device else rates_of(gpu).host_bytes_per_ns
    return COPY_NS + round(size / speed)


def fill_ns(gpu: Gpu, size: int) -> int:
    return LAUNCH_NS + round(size / memory_bytes_per_ns(gpu))

"""How fast a GPU's units are, from its parameters."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from softwave.targets import Gpu
    from softwave.targets.gpu import Cache

QUARTER_RATE = 4  # of transcendentals and 32-bit integer multiplies


def loaded_clock_mhz(gpu: Gpu) -> float:
    return gpu.clock_mhz * gpu.rates.loaded_clock


def memory_bytes_per_ns(gpu: Gpu, written_share: float = 0.5) -> float:
    """The bus loses time whenever it turns between reading and writing."""
    rates, turns = gpu.rates, 4 * written_share * (1 - written_share)
    efficiency = rates.read_efficiency + turns * (rates.mixed_efficiency - rates.read_efficiency)
    return gpu.memory_bytes_per_second * efficiency / 1e9


def cache_bytes_per_cycle(gpu: Gpu, cache: Cache, clock_mhz: float, users: float) -> float:
    """Of all the instances of a cache that so many CUs use."""
    rates = gpu.rates
    if cache is gpu.caches[0]:
        return rates.first_cache_bytes_per_cycle * users
    if cache.name == "L3":
        return rates.infinity_bytes_per_ns * 1000 / clock_mhz
    arrays = gpu.shader_engines * gpu.arrays_per_engine
    instances = {"array": arrays, "die": gpu.dies, "device": 1}[cache.shared_by]
    return rates.cache_bytes_per_cycle[cache.name] * min(instances, users)


def latencies(gpu: Gpu, clock_mhz: float) -> list[float]:
    """In cycles, of a load that each level serves: the caches, nearest first, then memory."""
    rates = gpu.rates
    beyond = (
        rates.latency_cycles["L2"] + ns * clock_mhz / 1000 for ns in rates.latency_ns.values()
    )
    return [*(rates.latency_cycles[c.name] for c in gpu.caches if c.name != "L3"), *beyond]


def issue_cycles(gpu: Gpu, wave_size: int, instruction: dict[str, str | int]) -> float:
    """For how long a row of a listing keeps a SIMD's vector or matrix unit busy."""
    rates, type = gpu.rates, str(instruction.get("type"))
    if instruction["unit"] == "matrix":
        macs = rates.matrix_macs_per_cycle
        return int(instruction["operations"]) / 2 / macs.get(type, macs["f16"])
    is_slow = instruction.get("operation") in ("transcendental", "wide_multiply")
    slowdown = (QUARTER_RATE if is_slow else 1) * (rates.f64_slowdown if type == "f64" else 1)
    return wave_size / gpu.generation.simd_lanes * slowdown


def peak_flops(gpu: Gpu) -> dict[str, float]:
    """In a second."""
    rates, generation = gpu.rates, gpu.generation
    cycles = gpu.compute_units * generation.simds_per_cu * gpu.clock_mhz * 1e6
    one_fma = 2 * generation.simd_lanes * cycles
    peaks = {"f32": one_fma * rates.f32_per_lane, "f64": one_fma / rates.f64_slowdown}
    if macs := rates.matrix_macs_per_cycle.get("f16"):
        peaks["matrix_f16"] = 2 * macs * cycles
    return peaks

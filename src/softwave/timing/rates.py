"""How fast a GPU's units are, from its parameters."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from softwave.targets import Cache, Gpu


def loaded_clock_mhz(gpu: Gpu) -> float:
    return gpu.clock_mhz * gpu.rates.loaded_clock


def memory_bytes_per_ns(gpu: Gpu, written_share: float = 0.5) -> float:
    """Returns the sustained bandwidth. The bus loses time at each read-write turnaround."""
    rates, mixing = gpu.rates, 4 * written_share * (1 - written_share)
    efficiency = rates.read_efficiency + mixing * (rates.mixed_efficiency - rates.read_efficiency)
    return gpu.memory_bytes_per_second * efficiency / 1e9


def cache_bytes_per_cycle(gpu: Gpu, cache: Cache, clock_mhz: float, users: float) -> float:
    """Returns the bandwidth of all the instances of a cache that so many CUs use."""
    rates = gpu.rates
    if cache is gpu.caches[0]:
        return rates.first_cache_bytes_per_cycle * users
    if cache.name == "L3":
        return rates.infinity_bytes_per_ns * 1000 / clock_mhz
    return rates.cache_bytes_per_cycle[cache.name] * min(gpu.instances(cache), users)


def latencies(gpu: Gpu, clock_mhz: float) -> list[float]:
    """Returns the cycles of a load that each level serves: the nearest cache first, memory last."""
    rates = gpu.rates
    beyond = (
        rates.latency_cycles["L2"] + ns * clock_mhz / 1000 for ns in rates.latency_ns.values()
    )
    return [*(rates.latency_cycles[c.name] for c in gpu.caches if c.name != "L3"), *beyond]


def peak_flops(gpu: Gpu) -> dict[str, float]:
    """Returns the FLOPs of a second at the data sheet's clock, by type."""
    rates, generation = gpu.rates, gpu.generation
    cycles = gpu.compute_units * generation.simds_per_cu * gpu.clock_mhz * 1e6
    one_fma = 2 * generation.simd_lanes * cycles
    peaks = {"f32": one_fma * rates.f32_per_lane, "f64": one_fma / rates.f64_slowdown}
    if macs := rates.matrix_macs_per_cycle.get("f16"):
        peaks["matrix_f16"] = 2 * macs * cycles
    return peaks

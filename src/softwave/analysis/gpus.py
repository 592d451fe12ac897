"""Describes a GPU for the run record."""

from __future__ import annotations

from softwave.record.run import CacheRecord, GpuRecord
from softwave.targets import Cache, Gpu
from softwave.timing import rates


def describe_gpu(gpu: Gpu) -> GpuRecord:
    return GpuRecord(
        target=gpu.target,
        product=gpu.product,
        architecture=gpu.architecture,
        chip_id=gpu.chip_id,
        compute_units=gpu.compute_units,
        dies=gpu.dies,
        clock_mhz=gpu.clock_mhz,
        shader_engines=gpu.shader_engines,
        arrays_per_engine=gpu.arrays_per_engine,
        wave_size=gpu.wave_size,
        memory_bytes=gpu.memory_bytes,
        simds_per_cu=gpu.generation.simds_per_cu,
        wave_slots=gpu.generation.wave_slots,
        lds_banks=gpu.generation.lds_banks,
        caches=[_describe_cache(gpu, cache) for cache in gpu.caches],
        memory_bytes_per_second=round(rates.memory_bytes_per_ns(gpu) * 1e9),
        peak_flops=rates.peak_flops(gpu),
    )


def _describe_cache(gpu: Gpu, cache: Cache) -> CacheRecord:
    per_cycle = rates.cache_bytes_per_cycle(gpu, cache, gpu.clock_mhz, gpu.compute_units)
    return CacheRecord(
        name=cache.name,
        size_bytes=cache.size_bytes,
        line_bytes=cache.line_bytes,
        fill_bytes=cache.fill_bytes,
        ways=cache.ways,
        shared_by=cache.shared_by,
        instances=gpu.instances(cache),
        keeps_writes=cache.keeps_writes,
        bytes_per_second=round(per_cycle * gpu.clock_mhz * 10**6),
    )

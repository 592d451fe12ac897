"""A kernel's occupancy, the least changes that would raise it, and its curves."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from softwave.record.kernels import (
    Curve,
    OccupancyCurves,
    OccupancyGain,
    OccupancyRecord,
    Resources,
)
from softwave.targets import Gpu, Occupancy, occupancy

LIMITERS = {
    "wave_slots": "wave slots",
    "vgprs": "VGPRs",
    "sgprs": "SGPRs",
    "lds": "LDS",
    "barriers": "barriers",
}
_CHANGES = {
    "vgprs": "at most {} VGPRs",
    "sgprs": "at most {} SGPRs",
    "lds_bytes": "at most {:,} bytes of LDS",
    "workgroup_size": "workgroups of {} threads",
}


class Demand(NamedTuple):
    """What one workgroup needs: the arguments of the occupancy rule."""

    vgprs: int
    sgprs: int
    lds_bytes: int
    workgroup_size: int
    wave_size: int
    wgp_mode: bool

    @classmethod
    def of(cls, kernel: Resources, workgroup_size: int, lds_bytes: int) -> Demand:
        vgprs, wgp_mode = kernel.allocated.vgprs + kernel.allocated.agprs, kernel.mode == "wgp"
        return cls(vgprs, kernel.sgprs, lds_bytes, workgroup_size, kernel.wave_size, wgp_mode)

    def on(self, gpu: Gpu) -> Occupancy:
        return occupancy(gpu, **self._asdict())

    def but(self, amounts: Mapping[str, int]) -> Demand:
        return Demand(**{**self._asdict(), **amounts})


def describe_occupancy(gpu: Gpu, demand: Demand) -> OccupancyRecord:
    result, slots = demand.on(gpu), gpu.generation.wave_slots
    return OccupancyRecord(
        waves_per_simd=result.waves_per_simd,
        max_waves_per_simd=slots,
        percent=round(100 * result.waves_per_simd / slots, 1),
        limiter=result.limiter,
        limits=result.limits,
        workgroups_per_multiprocessor=result.workgroups_per_multiprocessor,
        workgroups_per_device=result.workgroups_per_device,
        next_steps=_gains(gpu, demand) if result.waves_per_simd < slots else [],
    )


def _gains(gpu: Gpu, demand: Demand) -> list[OccupancyGain]:
    """Returns the least changes that gain a wave: of the limiting resources, and of the block."""
    now, gains = demand.on(gpu), []
    granules = {"vgprs": 1, "sgprs": 1, "lds_bytes": gpu.generation.lds_granule_bytes}
    # Resources that admit the same number of workgroups have to shrink together.
    changes: dict[str, int] = {}
    while (result := demand.but(changes).on(gpu)).waves_per_simd <= now.waves_per_simd:
        name = {"lds": "lds_bytes"}.get(result.limiter, result.limiter)
        if name not in granules:
            break
        changes[name] = (getattr(demand.but(changes), name) - 1) // granules[name] * granules[name]
    else:
        gains.append(OccupancyGain(changes, result.waves_per_simd))
    sizes = sorted(_whole_waves(gpu, demand), key=lambda size: abs(size - demand.workgroup_size))
    for size in sizes:
        waves = demand._replace(workgroup_size=size).on(gpu).waves_per_simd
        if waves > now.waves_per_simd:
            return [*gains, OccupancyGain({"workgroup_size": size}, waves)]
    return gains


def _whole_waves(gpu: Gpu, demand: Demand) -> range:
    return range(demand.wave_size, gpu.max_workgroup_size + 1, demand.wave_size)


def occupancy_curves(gpu: Gpu, demand: Demand) -> OccupancyCurves:
    def curve(name: str, amounts: Iterable[int]) -> Curve:
        points = [(each, demand.but({name: each}).on(gpu).waves_per_simd) for each in amounts]
        following = [*(waves for _, waves in points[1:]), None]
        return [point for point, waves in zip(points, following, strict=True) if point[1] != waves]

    granule = gpu.generation.lds_granule_bytes
    return OccupancyCurves(
        vgprs=curve("vgprs", range(4, gpu.generation.addressable_vgprs + 1, 4)),
        lds_bytes=curve("lds_bytes", range(granule, gpu.max_lds_bytes + 1, granule)),
        workgroup_size=curve("workgroup_size", _whole_waves(gpu, demand)),
    )


def gain_text(gain: OccupancyGain) -> str:
    changes = " and ".join(_CHANGES[name].format(value) for name, value in gain.change.items())
    return f"{changes} would give {gain.waves_per_simd} waves per SIMD"

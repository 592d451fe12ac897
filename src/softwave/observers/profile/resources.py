"""What a kernel needs of the GPU, and what that does to its occupancy."""

from __future__ import annotations

import struct
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, NamedTuple

from softwave.targets import Gpu, Occupancy, occupancy

if TYPE_CHECKING:
    from softwave.codeobject.kernel import Kernel

_RESOURCE_WORDS = struct.Struct("<44xII")  # of a descriptor: COMPUTE_PGM_RSRC3 and RSRC1


def resources_of(kernel: Kernel, gpu: Gpu) -> dict[str, Any]:
    descriptor, code_object = kernel.descriptor, kernel.code_object
    place = code_object.symbols[f"{kernel.name}.kd"].address
    third, first = _RESOURCE_WORDS.unpack(code_object.read(place, _RESOURCE_WORDS.size))
    has_agprs, shares_sgprs = gpu.features.unified_register_file, gpu.generation.sgprs_per_simd
    ordinary_vgprs = ((third & 63) + 1) * 4 if has_agprs else descriptor.vgprs
    return {
        "name": kernel.display_name,
        "symbol": kernel.name,
        "wave_size": descriptor.wave_size,
        "mode": "wgp" if descriptor.wgp_mode and gpu.features.supports_wgp else "cu",
        "vgprs": kernel.vgprs_used,
        "agprs": kernel.agprs_used,
        "sgprs": kernel.sgprs_used,
        "vgprs_spilled": kernel.vgprs_spilled,
        "sgprs_spilled": kernel.sgprs_spilled,
        "lds_bytes": descriptor.lds_bytes,
        "scratch_bytes": descriptor.scratch_bytes,
        "dynamic_stack": descriptor.dynamic_stack,
        "max_workgroup_size": kernel.max_workgroup_size,
        # As the descriptor asks for them, which is what rocprof shows.
        "allocated": {
            "vgprs": ordinary_vgprs,
            "agprs": descriptor.vgprs - ordinary_vgprs,
            "sgprs": ((first >> 6 & 15) // 2 + 1) * 16 if shares_sgprs else 128,
        },
    }


class Demand(NamedTuple):
    """The arguments of the occupancy rule."""

    vgprs: int
    sgprs: int
    lds_bytes: int
    workgroup_size: int
    wave_size: int
    wgp_mode: bool

    @classmethod
    def of(cls, resources: dict[str, Any], workgroup_size: int, lds_bytes: int) -> Demand:
        vgprs = resources["allocated"]["vgprs"] + resources["allocated"]["agprs"]
        modes = resources["wave_size"], resources["mode"] == "wgp"
        return cls(vgprs, resources["sgprs"], lds_bytes, workgroup_size, *modes)

    def on(self, gpu: Gpu) -> Occupancy:
        return occupancy(gpu, **self._asdict())

    def but(self, changes: dict[str, Any]) -> Demand:
        return self._replace(**changes)


def describe_occupancy(gpu: Gpu, demand: Demand) -> dict[str, Any]:
    result, slots = demand.on(gpu), gpu.generation.wave_slots
    return {
        "waves_per_simd": result.waves_per_simd,
        "max_waves_per_simd": slots,
        "percent": round(100 * result.waves_per_simd / slots, 1),
        "limiter": result.limiter,
        "limits": result.limits,
        "workgroups_per_multiprocessor": result.workgroups_per_multiprocessor,
        "workgroups_per_device": result.workgroups_per_device,
        "next_steps": _next_steps(gpu, demand) if result.waves_per_simd < slots else [],
    }


def _next_steps(gpu: Gpu, demand: Demand) -> list[dict[str, Any]]:
    """Each is the least change that gains a wave: of the limiting resources, or of the block."""
    now, steps = demand.on(gpu), []
    strides = {"vgprs": 1, "sgprs": 1, "lds_bytes": gpu.generation.lds_granule_bytes}
    # Resources that admit the same number of workgroups have to shrink together.
    changes: dict[str, int] = {}
    while (result := demand.but(changes).on(gpu)).waves_per_simd <= now.waves_per_simd:
        name = {"lds": "lds_bytes"}.get(result.limiter, result.limiter)
        if name not in strides:
            break
        changes[name] = (getattr(demand.but(changes), name) - 1) // strides[name] * strides[name]
    else:
        steps.append({"change": changes, "waves_per_simd": result.waves_per_simd})
    sizes = sorted(_whole_waves(gpu, demand), key=lambda size: abs(size - demand.workgroup_size))
    for size in sizes:
        waves = demand._replace(workgroup_size=size).on(gpu).waves_per_simd
        if waves > now.waves_per_simd:
            return [*steps, {"change": {"workgroup_size": size}, "waves_per_simd": waves}]
    return steps


def _whole_waves(gpu: Gpu, demand: Demand) -> range:
    return range(demand.wave_size, gpu.max_workgroup_size + 1, demand.wave_size)


def occupancy_curves(gpu: Gpu, demand: Demand) -> dict[str, list[list[int]]]:
    """For each resource, the others held: the largest amount of each step, and its waves."""

    def curve(name: str, amounts: Iterable[int]) -> list[list[int]]:
        points = [[each, demand.but({name: each}).on(gpu).waves_per_simd] for each in amounts]
        following = [*(waves for _, waves in points[1:]), None]
        return [point for point, waves in zip(points, following, strict=True) if point[1] != waves]

    granule = gpu.generation.lds_granule_bytes
    return {
        "vgprs": curve("vgprs", range(4, gpu.generation.addressable_vgprs + 1, 4)),
        "lds_bytes": curve("lds_bytes", range(granule, gpu.max_lds_bytes + 1, granule)),
        "workgroup_size": curve("workgroup_size", _whole_waves(gpu, demand)),
    }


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


def step_text(step: dict[str, Any]) -> str:
    changes = " and ".join(_CHANGES[name].format(value) for name, value in step["change"].items())
    return f"{changes} would give {step['waves_per_simd']} waves per SIMD"

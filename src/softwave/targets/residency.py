"""The occupancy rule: how many waves of a kernel a GPU keeps resident, and what stops more."""

from typing import NamedTuple

from softwave.arithmetic import align_up, ceil_div
from softwave.errors import LaunchError
from softwave.targets.gpu import Gpu

_RESERVED_SGPRS = 6  # a kernel's count includes VCC, the scratch base and the XNACK mask


class Occupancy(NamedTuple):
    waves_per_simd: int  # on the fullest SIMD, counting whole workgroups only
    limiter: str  # wave_slots, vgprs, sgprs, lds or barriers
    workgroups: int  # in one WGP, or a CU in CU mode; 0 if even one does not fit
    workgroups_per_multiprocessor: int
    workgroups_per_device: int
    # Waves per SIMD that each resource alone admits. The smallest is the figure that clang
    # reports, which does not round the registers' limit down to whole workgroups. Clang
    # also ignores the unit in which LDS is allocated.
    limits: dict[str, int]


def occupancy(
    gpu: Gpu,
    *,
    vgprs: int,
    lds_bytes: int,
    workgroup_size: int,
    wave_size: int | None = None,
    wgp_mode: bool = True,
    sgprs: int = 0,
) -> Occupancy:
    """Raises `LaunchError` for a kernel that is beyond the GPU's limits."""
    generation = gpu.generation
    if wave_size is None:
        wave_size = gpu.wave_size
    if wave_size not in generation.wave_sizes:
        sizes = " or ".join(map(str, generation.wave_sizes))
        raise LaunchError(f"a wave on {gpu.target} has {sizes} lanes, not {wave_size}")
    for what, value, least, most in (
        ("VGPRs", vgprs, 0, generation.addressable_vgprs),
        ("SGPRs", sgprs, 0, generation.addressable_sgprs + _RESERVED_SGPRS),
        ("bytes of LDS", lds_bytes, 0, gpu.max_lds_bytes),
        ("work-items", workgroup_size, 1, gpu.max_workgroup_size),
    ):
        if not least <= value <= most:
            raise LaunchError(
                f"a workgroup on {gpu.target} can have {least} to {most} {what}, not {value}"
            )

    cus = gpu.cus_per_multiprocessor if wgp_mode else 1
    simds = cus * generation.simds_per_cu
    group_waves = ceil_div(workgroup_size, wave_size)
    vgprs_allocated = align_up(max(vgprs, 1) * wave_size // gpu.wave_size, gpu.vgpr_granule)

    # Waves that each resource admits in the WGP or CU. Of equal limits, the first is the limiter.
    admitted = {
        "wave_slots": simds * generation.wave_slots // group_waves * group_waves,
        "vgprs": simds * (gpu.vgprs_per_simd // vgprs_allocated),
    }
    if sgprs and generation.sgprs_per_simd:
        admitted["sgprs"] = simds * (generation.sgprs_per_simd // sgprs)
    if lds_bytes:
        lds_allocated = align_up(lds_bytes, generation.lds_granule_bytes)
        admitted["lds"] = group_waves * (cus * generation.lds_bytes_per_cu // lds_allocated)
    if group_waves > 1:
        admitted["barriers"] = group_waves * cus * generation.barriers_per_cu

    limiter = min(admitted, key=lambda resource: admitted[resource] // group_waves)
    workgroups = admitted[limiter] // group_waves
    return Occupancy(
        waves_per_simd=ceil_div(workgroups * group_waves, simds),
        limiter=limiter,
        workgroups=workgroups,
        workgroups_per_multiprocessor=workgroups * gpu.cus_per_multiprocessor // cus,
        workgroups_per_device=workgroups * (gpu.compute_units // cus),
        limits={resource: ceil_div(waves, simds) for resource, waves in admitted.items()},
    )

"""The occupancy rule, against the figure that clang reports for each kernel."""

import re
import subprocess

import pytest

from softwave.errors import LaunchError
from softwave.targets import GPUS, find_gpu, occupancy
from softwave.toolchain.tools import zig

KERNEL = """
__attribute__((amdgpu_kernel, amdgpu_flat_work_group_size({block}, {block}))) void k{number}() {{
  static __attribute__((address_space(3), loader_uninitialized)) volatile char lds[{lds}];
  lds[0] = 1;
  __asm__ volatile("" ::: "v{last_vgpr}", "s{last_sgpr}");
}}
"""
VGPRS = (8, 64, 65, 72, 96, 97, 120, 128)
SHAPES = [
    *((256, 1024, vgprs, 8) for vgprs in (*VGPRS, 129, 144, 168, 192, 216, 240, 256)),
    *((block, kib << 10, 8, 8) for block in (64, 256, 512) for kib in (8, 16, 20, 32, 64)),
    *((256, 1024, 8, sgprs) for sgprs in (80, 94, 96, 100)),
]
MODES = [(gpu, gpu.wave_size, True) for gpu in GPUS]
MODES += [(find_gpu("gfx1151"), 64, True), (find_gpu("gfx1030"), 64, True)]
MODES += [(find_gpu("gfx1151"), 32, False)]


def clang_reports(gpu, wave_size, wgp_mode):
    """The SGPRs and the occupancy of each of SHAPES."""
    source = "".join(
        KERNEL.format(number=n, block=block, lds=lds, last_vgpr=vgprs - 1, last_sgpr=sgprs - 1)
        for n, (block, lds, vgprs, sgprs) in enumerate(SHAPES)
    )
    command = [zig(), "clang", "--target=amdgcn-amd-amdhsa", f"-mcpu={gpu.target_id}", "-nogpulib"]
    command += ["-mwavefrontsize64"] * (wave_size == 64) + ["-mcumode"] * (not wgp_mode)
    command += ["-O1", "-S", "-x", "c", "-", "-o", "-"]
    listing = subprocess.run(command, input=source, capture_output=True, text=True, check=True)
    pattern = r"; TotalNumSgprs: (\d+).*?; Occupancy: (\d+)"
    return [tuple(map(int, pair)) for pair in re.findall(pattern, listing.stdout, re.DOTALL)]


@pytest.mark.compiler
@pytest.mark.parametrize(
    ("gpu", "wave_size", "wgp_mode"), MODES, ids=lambda x: getattr(x, "target", x)
)
def test_limits_are_clangs(gpu, wave_size, wgp_mode):
    reports = clang_reports(gpu, wave_size, wgp_mode)
    for (block, lds, vgprs, _), (sgprs, waves) in zip(SHAPES, reports, strict=True):
        resources = {"vgprs": vgprs, "sgprs": sgprs, "lds_bytes": lds, "workgroup_size": block}
        result = occupancy(gpu, wave_size=wave_size, wgp_mode=wgp_mode, **resources)
        assert min(result.limits.values()) == waves, resources


def test_only_whole_workgroups_are_resident(gpu):
    """168 VGPRs admit 9 waves a SIMD, so 36 a WGP, which hold four groups of eight."""
    result = occupancy(gpu, vgprs=168, lds_bytes=0, workgroup_size=256)
    assert (result.limits["vgprs"], result.workgroups, result.waves_per_simd) == (9, 4, 8)
    assert (result.limiter, result.workgroups_per_device) == ("vgprs", 80)


@pytest.mark.parametrize(
    ("target", "resources", "limiter"),
    [
        ("gfx1151", {}, "wave_slots"),
        ("gfx1151", {"lds_bytes": 32768}, "lds"),
        ("gfx90a", {"vgprs": 512}, "vgprs"),
        ("gfx942", {"sgprs": 102}, "sgprs"),
    ],
)
def test_limiter(target, resources, limiter):
    resources = {"vgprs": 8, "lds_bytes": 0, "workgroup_size": 256} | resources
    assert occupancy(find_gpu(target), **resources).limiter == limiter


@pytest.mark.parametrize(
    ("target", "resources", "message"),
    [
        ("gfx1151", {"vgprs": 257}, "0 to 256 VGPRs, not 257"),
        ("gfx942", {"lds_bytes": 65537}, "0 to 65536 bytes of LDS, not 65537"),
        ("gfx1030", {"workgroup_size": 0}, "1 to 1024 work-items, not 0"),
        ("gfx90a", {"wave_size": 32}, "has 64 lanes, not 32"),
    ],
)
def test_what_is_beyond_the_gpu_is_named(target, resources, message):
    resources = {"vgprs": 8, "lds_bytes": 0, "workgroup_size": 256} | resources
    with pytest.raises(LaunchError, match=message):
        occupancy(find_gpu(target), **resources)

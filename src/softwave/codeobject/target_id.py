"""Target IDs, such as `gfx90a:xnack-`: reading them from ELF flags, and matching them to a GPU."""

from __future__ import annotations

from collections.abc import Collection
from typing import TYPE_CHECKING

from softwave.errors import CodeObjectError

if TYPE_CHECKING:
    from softwave.targets import Gpu

# EF_AMDGPU_MACH, from LLVM's AMDGPUUsage.
# fmt: off
_PROCESSORS = {
    0x28: "gfx801", 0x29: "gfx802", 0x2A: "gfx803", 0x2B: "gfx810", 0x2C: "gfx900", 0x2D: "gfx902",
    0x2E: "gfx904", 0x2F: "gfx906", 0x30: "gfx908", 0x31: "gfx909", 0x32: "gfx90c",
    0x33: "gfx1010", 0x34: "gfx1011", 0x35: "gfx1012", 0x36: "gfx1030", 0x37: "gfx1031",
    0x38: "gfx1032", 0x39: "gfx1033", 0x3C: "gfx805", 0x3D: "gfx1035", 0x3E: "gfx1034",
    0x3F: "gfx90a", 0x40: "gfx940", 0x41: "gfx1100", 0x42: "gfx1013", 0x43: "gfx1150",
    0x44: "gfx1103", 0x45: "gfx1036", 0x46: "gfx1101", 0x47: "gfx1102", 0x48: "gfx1200",
    0x49: "gfx1250", 0x4A: "gfx1151", 0x4B: "gfx941", 0x4C: "gfx942", 0x4E: "gfx1201",
    0x4F: "gfx950", 0x51: "gfx9-generic", 0x52: "gfx10-1-generic", 0x53: "gfx10-3-generic",
    0x54: "gfx11-generic", 0x55: "gfx1152", 0x58: "gfx1153", 0x59: "gfx12-generic",
    0x5A: "gfx1251", 0x5F: "gfx9-4-generic",
}
# fmt: on
_FEATURE_SHIFTS = {"sramecc": 10, "xnack": 8}
_FEATURE_SIGNS = {2: "-", 3: "+"}  # 0 and 1 mean that the code runs with either setting


def target_id_from_flags(flags: int) -> str:
    parts = [_PROCESSORS.get(flags & 0xFF, f"unknown-{flags & 0xFF:#x}")]
    for feature, shift in _FEATURE_SHIFTS.items():
        if sign := _FEATURE_SIGNS.get(flags >> shift & 3):
            parts.append(feature + sign)
    return ":".join(parts)


def best_target(target_ids: Collection[str], gpu: Gpu) -> str | None:
    """The ID that suits the GPU best: its own target before its family's, then the most exact."""
    settings = set(gpu.target_id.split(":")[1:])
    ranks = {}
    for target_id in target_ids:
        processor, *features = target_id.split(":")
        if processor in (gpu.target, gpu.generic_target) and settings.issuperset(features):
            ranks[target_id] = (processor == gpu.target, len(features))
    return max(ranks, key=ranks.__getitem__, default=None)


def _gpus_that_run(target_ids: Collection[str]) -> list[str]:
    """Their names, with features only where the defaults will not do."""
    from softwave.targets import GPUS

    names = []
    for gpu in GPUS:
        if best_target(target_ids, gpu):
            names.append(gpu.target)
        else:
            names += [name for name in target_ids if name.startswith(f"{gpu.target}:")][:1]
    return names


class NoCodeForGpu(CodeObjectError):
    """The code is sound, but was built for other GPUs."""

    def __init__(self, gpu: Gpu, target_ids: Collection[str]) -> None:
        self.targets = sorted(set(target_ids))
        remedy = f"rebuild it with --offload-arch={gpu.target}"
        if others := _gpus_that_run(self.targets):
            remedy = f"pass --gpu {' or --gpu '.join(others)}, or {remedy}"
        present = ", ".join(self.targets) or "no GPU"
        super().__init__(f"no code for {gpu.target_id}: this was built for {present}; {remedy}")

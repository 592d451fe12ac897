"""Target IDs, such as `gfx90a:xnack-`: reading them from ELF flags, and matching them to a GPU."""

from __future__ import annotations

from collections.abc import Collection
from typing import TYPE_CHECKING

from softwave.errors import CodeObjectError
from softwave.targets.processors import processor_name

if TYPE_CHECKING:
    from softwave.targets import Gpu

_FEATURE_SHIFTS = {"sramecc": 10, "xnack": 8}
_FEATURE_SIGNS = {2: "-", 3: "+"}  # 0 and 1 mean that the code runs with either setting


def target_id_from_flags(flags: int) -> str:
    parts = [processor_name(flags & 0xFF)]
    for feature, shift in _FEATURE_SHIFTS.items():
        if sign := _FEATURE_SIGNS.get(flags >> shift & 3):
            parts.append(feature + sign)
    return ":".join(parts)


def best_target(target_ids: Collection[str], gpu: Gpu) -> str | None:
    """Picks the ID for a GPU: its own target before its family's, then the most exact."""
    settings = set(gpu.target_id.split(":")[1:])
    ranks = {}
    for target_id in target_ids:
        processor, *features = target_id.split(":")
        if processor in (gpu.target, gpu.generic_target) and settings.issuperset(features):
            ranks[target_id] = (processor == gpu.target, len(features))
    return max(ranks, key=ranks.__getitem__, default=None)


def _gpus_that_run(target_ids: Collection[str]) -> list[str]:
    """Names the GPUs that can run any of the IDs, with features only where they are needed."""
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

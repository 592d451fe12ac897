"""Finds the release fences in CDNA code, where they look like any wait for a load.

Treating every such wait as a fence would be right, but slow on a back end where fences cost.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from softwave.isa.instruction import Instruction

_VMCNT = 0xC00F
_SHARED_MEMORY = ("global_", "flat_", "buffer_")


def _synchronises(inst: Instruction) -> bool:
    """Code without any of these has no way to read a flag that it sets."""
    is_coherent = inst.fields.get("glc") or "_atomic_" in inst.name or "_inv" in inst.name
    return inst.name.startswith(_SHARED_MEMORY) and bool(is_coherent)


def _writes(inst: Instruction) -> bool:
    return inst.name.startswith(_SHARED_MEMORY) and "_load" not in inst.name


def mark_releases(runs: Sequence[list[Instruction]]) -> None:
    """Renames the waits that may be for stores as RDNA names them."""
    if not any(_synchronises(inst) for run in runs for inst in run):
        return
    for run in runs:
        awaits_load = False
        for index, inst in enumerate(run):
            if inst.name == "s_waitcnt" and not inst.fields["simm16"] & _VMCNT:
                if not awaits_load or any(map(_writes, run[index + 1 : index + 2])):
                    run[index] = replace(inst, name="s_waitcnt_vscnt")
                awaits_load = False
            elif inst.name.startswith(_SHARED_MEMORY) and inst.dst:
                awaits_load = True

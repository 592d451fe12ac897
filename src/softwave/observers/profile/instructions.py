"""What kind of work each instruction is, and a kernel's listing."""

from __future__ import annotations

import re
from collections.abc import Iterable
from functools import cache
from typing import TYPE_CHECKING, Any, NamedTuple

from softwave.isa.disassembler import Disassembler

if TYPE_CHECKING:
    from softwave.codeobject.kernel import Kernel
    from softwave.isa.instruction import Instruction
    from softwave.targets import Gpu

_MATRIX = re.compile(r"v_(?:mfma|wmma)_\w+?_(\d+)x(\d+)x(\d+)(?:_(\d+)b)?_([a-z]+\d+)")
_MATRIX_TYPES = {"bf16": "f16", "fp8": "f8", "bf8": "f8", "iu8": "i8", "iu4": "i4"}
_FLOAT_OPERATIONS = {  # and the FLOPs of one lane
    r"v_(pk_)?(add|sub|subrev)_": ("add", 1),
    r"v_(pk_)?mul(_dx9_zero|lit)?_": ("multiply", 1),
    r"v_(pk_)?(fma|fmac|fmaak|fmamk|mac|mad|madak|madmk|div_fmas)_": ("fma", 2),
    r"v_(s_)?(rcp|rsq|sqrt|exp|log|sin|cos)_": ("transcendental", 1),
}
_SCALAR_UNITS = {
    r"s_(buffer_)?(load|store|atomic|prefetch)|s_(dcache|gl1|atc|memtime|memrealtime)": "smem",
    r"s_(c?branch|setpc|swappc|call)": "branch",
    r"s_barrier(_wait)?$": "barrier",
    r"s_wait": "wait",
    r"s_(nop|delay_alu|clause|endpgm|sendmsg|sleep|trap|barrier|setprio|set_inst|code)": "other",
}
_AWAITS_LOADS = re.compile(r"s_waitcnt.*vmcnt|s_wait_loadcnt")


class Work(NamedTuple):
    unit: str  # valu, matrix, salu, smem, vmem, lds, branch, barrier, wait or other
    operation: str = ""
    type: str = ""  # of floating-point and matrix operands
    operations: int = 0  # of arithmetic: for each lane, or for the wave in a matrix instruction


def work_of(inst: Instruction) -> Work:
    if not inst.halves:
        return _work_named(inst.name)
    halves = [_work_named(half.name) for half in inst.halves]
    type = next((half.type for half in halves if half.operations), "")
    return Work("valu", "dual", type, sum(half.operations for half in halves))


@cache
def _work_named(name: str) -> Work:
    if name.startswith("v_"):
        return _vector_work(name)
    if name.startswith("s_"):
        units = (unit for pattern, unit in _SCALAR_UNITS.items() if re.match(pattern, name))
        return Work(next(units, "salu"), "end" if name.startswith("s_endpgm") else "")
    verb = re.search(r"_(load|store|atomic|b?permute|swizzle|nop)(_|$)", name)
    if name.startswith("ds_"):
        operation = verb[1] if verb else "atomic"
        return Work("lds", operation if operation in ("load", "store", "atomic") else "permute")
    return Work("vmem", verb[1] if verb else "cache_control")


def _vector_work(name: str) -> Work:
    if matrix := _MATRIX.match(name):
        m, n, k, blocks = (int(size or 1) for size in matrix.groups()[:4])
        return Work("matrix", "", _MATRIX_TYPES.get(matrix[5], matrix[5]), 2 * m * n * k * blocks)
    if dot := re.match(r"v_dot(\d)(acc)?_b?f\d+_", name):
        return Work("valu", "dot", "f16", 2 * int(dot[1]))
    types = re.findall(r"_(f16|f32|f64)(?=_|$)", name)
    if not types:
        is_wide = re.match(r"v_(mul_(lo|hi)_[ui]32$|mad_[ui]64)", name)
        return Work("valu", "wide_multiply" if is_wide else "")
    type = "f32" if "_mix" in name else max(types)
    for pattern, (operation, flops) in _FLOAT_OPERATIONS.items():
        if re.match(pattern, name):
            return Work("valu", operation, type, flops * (2 if "_pk_" in name else 1))
    return Work("valu", "convert" if name.startswith("v_cvt") else "", type)


def listing(kernel: Kernel, gpu: Gpu, instructions: Iterable[Instruction]) -> list[dict[str, Any]]:
    """A row for each, as a run record has them."""
    disassembler = Disassembler(gpu, kernel.descriptor.wave_size)
    rows: list[dict[str, Any]] = []
    last_load = None
    for inst in instructions:
        work, text = work_of(inst), disassembler.text(inst) if inst.raw else inst.name
        row: dict[str, Any] = {"offset": inst.address - kernel.entry, "text": text}
        if work.unit == "vmem" and inst.dst:
            last_load = row
        elif last_load and _AWAITS_LOADS.match(text):
            last_load["awaited"] = True  # the loads before it overlap with it
        row |= {name: value for name, value in work._asdict().items() if value}
        if place := kernel.code_object.source_line(inst.address):
            row["file"], row["line"] = place
        rows.append(row)
    return rows

"""What can be said of a kernel without running it."""

from __future__ import annotations

from collections import Counter
from itertools import pairwise
from math import prod
from typing import TYPE_CHECKING, Any

from softwave.codeobject.demangle import demangle
from softwave.errors import UnsupportedError
from softwave.isa.disassembler import Disassembler
from softwave.isa.instruction import Instruction, Kind, Operand
from softwave.lift.control import find_code
from softwave.observers.profile.instructions import listing, work_of
from softwave.observers.profile.resources import Demand, describe_occupancy, resources_of

if TYPE_CHECKING:
    from softwave.codeobject.kernel import Kernel
    from softwave.targets import Gpu

_USUAL_WORKGROUP = 256
_BANKS = 4
# What may be either half of a dual-issue pair, and what may be only the second.
_FIRST_HALVES = frozenset(
    f"v_{name}"
    for name in (
        *("fmac_f32", "fmaak_f32", "fmamk_f32", "mul_f32", "add_f32", "sub_f32", "subrev_f32"),
        *("mul_dx9_zero_f32", "mov_b32", "cndmask_b32", "max_f32", "min_f32", "dot2acc_f32_f16"),
    )
)
_HALVES = _FIRST_HALVES | {"v_add_nc_u32", "v_lshlrev_b32", "v_and_b32"}


def inspect_kernel(
    kernel: Kernel, gpu: Gpu, block: int | None, dynamic_lds: int, *, with_listing: bool
) -> dict[str, Any]:
    described = resources_of(kernel, gpu)
    is_bounded = kernel.max_workgroup_size < gpu.max_workgroup_size
    usual = kernel.max_workgroup_size if is_bounded else _USUAL_WORKGROUP
    block = block or prod(kernel.required_workgroup_size or (usual,))
    demand = Demand.of(described, block, described["lds_bytes"] + dynamic_lds)
    described |= {"workgroup_size": block, "occupancy": describe_occupancy(gpu, demand)}
    try:
        found = find_code(kernel, gpu).instructions
    except UnsupportedError:  # the rest of the kernel is still worth seeing
        rows = _bare_listing(kernel, gpu)
        described["mix"] = {"unclassified": len(rows)}
        return described | ({"instructions": rows} if with_listing else {})

    code = [found[address] for address in sorted(found)]
    described["mix"] = dict(Counter(work_of(inst).unit for inst in code))
    rows = listing(kernel, gpu, code) if with_listing else [{} for _ in code]
    if gpu.features.vopd and described["wave_size"] == 32:
        described["vgpr_banks"] = _note_banks(code, rows)
    functions = {address: name for address, _, name in kernel.code_object.functions}
    for inst, row in zip(code, rows, strict=True) if with_listing else ():
        if inst.address in functions:
            row["function"] = demangle(functions[inst.address])
    return described | ({"instructions": rows} if with_listing else {})


def _bare_listing(kernel: Kernel, gpu: Gpu) -> list[dict[str, Any]]:
    symbol = kernel.code_object.symbols.get(kernel.name)
    code = kernel.code_object.read(symbol.address, symbol.size) if symbol else b""
    lines = Disassembler(gpu, kernel.descriptor.wave_size).lines(code)
    return [{"offset": line.address, "text": line.text} for line in lines]


def _is_vgpr(operand: Operand | None) -> bool:
    return bool(operand and operand.kind is Kind.VECTOR)


def _sources(inst: Instruction) -> list[Operand]:
    accumulates = inst.dst and ("fmac" in inst.name or "acc_" in inst.name)
    return [*inst.src, *([inst.dst] if inst.dst and accumulates else [])]


def _vgprs_read(inst: Instruction) -> list[int]:
    return [
        operand.value + dword
        for half in inst.halves or (inst,)
        for operand in _sources(half)
        if _is_vgpr(operand)
        for dword in range(operand.dwords)
    ]


def _bank_obstacle(first: Instruction, second: Instruction) -> str | None:
    """Of two instructions that could issue together, if their registers were others."""
    names = {first.name, second.name}
    if not (first.dst and second.dst and names <= _HALVES and names & _FIRST_HALVES):
        return None
    plain = all(len(each.raw) == 4 for each in (first, second))
    if not plain or first.dst.value in (second.dst.value, *_vgprs_read(second)):
        return None
    for port, (a, b) in enumerate(zip(first.src, second.src, strict=False)):
        if _is_vgpr(a) and _is_vgpr(b) and a.value % _BANKS == b.value % _BANKS:
            return f"both read bank {a.value % _BANKS} as source {port}"
    if first.dst.value % 2 == second.dst.value % 2:
        return f"both write an {'odd' if first.dst.value % 2 else 'even'} register"
    return None


def _note_banks(code: list[Instruction], rows: list[dict[str, Any]]) -> dict[str, Any]:
    """A VGPR's bank is its number modulo four."""
    reads, blocked = [0] * _BANKS, set[int]()
    for inst, row in zip(code, rows, strict=True):
        if work_of(inst).unit == "valu":
            row["banks"] = [register % _BANKS for register in _vgprs_read(inst)]
            for bank in row["banks"]:
                reads[bank] += 1
    for index, pair in enumerate(pairwise(code), 1):
        if index - 1 not in blocked and (obstacle := _bank_obstacle(*pair)):
            blocked.add(index)
            rows[index]["remark"] = f"cannot pair with the one before: {obstacle}"
    dual = sum(bool(inst.halves) for inst in code)
    return {"reads": reads, "dual_issued": dual, "blocked_pairs": len(blocked)}

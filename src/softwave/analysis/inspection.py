"""What can be said of a kernel without running it."""

from __future__ import annotations

from collections import Counter
from itertools import pairwise
from math import prod
from typing import TYPE_CHECKING

from msgspec.structs import asdict

from softwave.analysis.listing import listing_of
from softwave.analysis.occupancy import Demand, describe_occupancy
from softwave.analysis.resources import resources_of
from softwave.codeobject.demangle import demangle
from softwave.errors import UnsupportedError
from softwave.isa.disassembler import Disassembler
from softwave.isa.properties import DualIssue, Unit
from softwave.lift.control import find_code
from softwave.record.inspection import InspectedKernel, InspectedRow, VgprBanks

if TYPE_CHECKING:
    from softwave.codeobject.code_object import Kernel
    from softwave.isa.instruction import Instruction, Operand
    from softwave.targets import Gpu

_USUAL_WORKGROUP = 256
_BANKS = 4  # a VGPR's bank is its number modulo this


def inspect_kernel(
    kernel: Kernel, gpu: Gpu, block: int | None, dynamic_lds: int, *, with_listing: bool
) -> InspectedKernel:
    resources = resources_of(kernel, gpu)
    is_bounded = kernel.max_workgroup_size < gpu.max_workgroup_size
    usual = kernel.max_workgroup_size if is_bounded else _USUAL_WORKGROUP
    block = block or prod(kernel.required_workgroup_size or (usual,))
    occupancy = describe_occupancy(
        gpu, Demand.of(resources, block, resources.lds_bytes + dynamic_lds)
    )
    result = InspectedKernel(**asdict(resources), workgroup_size=block, occupancy=occupancy, mix={})
    try:
        found = find_code(kernel, gpu).instructions
    except UnsupportedError:  # the rest of the kernel is still worth seeing
        rows = _bare_listing(kernel, gpu)
        result.mix = {"unclassified": len(rows)}
        result.instructions = rows if with_listing else None
        return result

    code = [found[address] for address in sorted(found)]
    result.mix = dict(Counter(inst.properties.unit.value for inst in code))
    if with_listing:
        result.instructions = _listing(kernel, gpu, code)
    if gpu.features.vopd and resources.wave_size == 32:
        result.vgpr_banks = _note_banks(code, result.instructions)
    return result


def _listing(kernel: Kernel, gpu: Gpu, code: list[Instruction]) -> list[InspectedRow]:
    rows = [InspectedRow(**asdict(row)) for row in listing_of(kernel, gpu, code)]
    functions = {address: name for address, _, name in kernel.code_object.functions}
    for inst, row in zip(code, rows, strict=True):
        if inst.address in functions:
            row.function = demangle(functions[inst.address])
    return rows


def _bare_listing(kernel: Kernel, gpu: Gpu) -> list[InspectedRow]:
    symbol = kernel.code_object.symbols.get(kernel.name)
    code = kernel.code_object.read(symbol.address, symbol.size) if symbol else b""
    lines = Disassembler(gpu, kernel.descriptor.wave_size).lines(code)
    return [InspectedRow(line.address, line.text) for line in lines]


def _vgprs(*operands: Operand) -> list[int]:
    return [each.number for operand in operands for each in operand.registers if each.is_vector]


def _bank_obstacle(first: Instruction, second: Instruction) -> str | None:
    """Returns what keeps two instructions from dual issue, if it is only their registers."""
    halves = {first.properties.dual_issue, second.properties.dual_issue}
    if None in halves or DualIssue.EITHER not in halves or {len(first.raw), len(second.raw)} != {4}:
        return None
    (written,), (other,) = _vgprs(*first.results()), _vgprs(*second.results())
    if written in (other, *_vgprs(*second.sources())):
        return None
    for port, operands in enumerate(zip(first.src, second.src, strict=False)):
        banks = [register % _BANKS for register in _vgprs(*operands)]
        if len(banks) == 2 and banks[0] == banks[1]:
            return f"both read bank {banks[0]} as source {port}"
    if written % 2 == other % 2:
        return f"both write an {'odd' if written % 2 else 'even'} register"
    return None


def _note_banks(code: list[Instruction], rows: list[InspectedRow] | None) -> VgprBanks:
    """Counts the reads of each bank and the pairs that banks keep apart, and annotates `rows`."""
    banks = {
        index: [register % _BANKS for register in _vgprs(*inst.sources())]
        for index, inst in enumerate(code)
        if inst.properties.unit is Unit.VALU
    }
    remarks: dict[int, str] = {}
    for index, pair in enumerate(pairwise(code), 1):
        if index - 1 not in remarks and (obstacle := _bank_obstacle(*pair)):
            remarks[index] = f"cannot pair with the one before: {obstacle}"
    for index, row in enumerate(rows or ()):
        row.banks, row.remark = banks.get(index), remarks.get(index)
    reads = Counter(bank for own in banks.values() for bank in own)
    dual_issued = sum(bool(inst.halves) for inst in code)
    return VgprBanks([reads[bank] for bank in range(_BANKS)], dual_issued, len(remarks))

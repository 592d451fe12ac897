"""Explains why HIP's `_sync` functions trap: they assert that their mask is the active lanes.

The traps of a kernel are merged and have no line, so the comparison is probed instead.
"""

from __future__ import annotations

import linecache
from typing import TYPE_CHECKING

from softwave.ir.matching import is_const
from softwave.isa.instruction import Instruction, Kind, Operand
from softwave.isa.properties import Flow
from softwave.lift.values import U32, U64, select
from softwave.observers.check.probes.probing import add_probe, add_site, lanes_where
from softwave.observers.check.sites import CheckSite
from softwave.observers.check.waves.call_sites import is_in_warp_function, users_address

if TYPE_CHECKING:
    from softwave.lift.control import Code
    from softwave.lift.wave import Wave

_ASSERTING_MACROS = ("__hip_check_mask(", "__hip_do_sync(")


def _is_exec(wave: Wave, operand: Operand) -> bool:
    is_mask = operand.kind is Kind.SCALAR and 32 * operand.dwords == wave.size
    return is_mask and wave.read(operand, wave.mask_type).node is wave.exec.node


class SyncMaskProbes:
    def __init__(self, code: Code, sites: list[CheckSite]) -> None:
        self._code_object, self._sites = code.kernel.code_object, sites
        self._may_trap = any(block.flow is Flow.TRAP for block in code.blocks.values())

    def _is_asserted(self, inst: Instruction) -> bool:
        file, line = self._code_object.innermost_line(inst.address) or ("", 0)
        return linecache.getline(file, line).lstrip().startswith(_ASSERTING_MACROS)

    def probe(self, wave: Wave, inst: Instruction) -> bool:
        """Is given a comparison. Returns whether it belongs to such an assertion."""
        if not self._may_trap:
            return False
        dwords = max(each.dwords for each in inst.src)
        if is_in_warp_function(wave, inst):  # whose narrow comparisons are of pointers with -1
            may_have_mask = dwords == 2
        else:
            may_have_mask = any(_is_exec(wave, each) for each in inst.src)
        if not (may_have_mask and self._is_asserted(inst)):  # as lines are slow to read
            return False
        b, active = wave.builder, wave.exec.to(U64)
        first, second = (wave.read(each, U64 if dwords == 2 else U32).to(U64) for each in inst.src)
        mask = select(first == active, second, select(second == active, first, active))
        wrong = lanes_where(b, ((mask != active) & (mask != 0) & wave.active).node)
        if not is_const(wrong, 0):
            site = add_site(self._sites, CheckSite(inst.address, "sync-mask"))
            operands = wrong, users_address(wave, inst), *(x.node for x in mask.pieces(U32))
            add_probe(b, "check_sync_mask", site, wave.active.node, *operands, guarded=True)
        return True

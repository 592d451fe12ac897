"""Marks what a wave reads from lanes that take no part. It is a fault only if it is used.

DPP and `v_permlane` are left out, as each says what an inactive source is to give.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from softwave.ir.attributes import Probe
from softwave.ir.builder import Builder
from softwave.ir.graph import Block, Function, Node
from softwave.ir.matching import is_const
from softwave.ir.ops import Op
from softwave.ir.types import INT1, INT32, INT64
from softwave.isa.instruction import Kind
from softwave.isa.properties import CrossLane, Unit
from softwave.lift.semantics.lanes import addressed_lane, swizzled_lane
from softwave.lift.values import U64, Value, select, wrap
from softwave.observers.check.probes.probing import add_probe, add_site
from softwave.observers.check.sites import CheckSite

if TYPE_CHECKING:
    from softwave.isa.instruction import Instruction, Operand
    from softwave.isa.registers import Register
    from softwave.lift.wave import Wave

# Stands for its first datum while the kernel is optimised. The second is the lanes in doubt.
_MARKER = "absent"


class AbsentLanes:
    """Puts a marker on the result of each shuffle or lane read, as it is lifted."""

    def __init__(self) -> None:
        self._absent: Node | None = None
        self._writes: dict[Register, tuple[Node, Node]] = {}  # the last value, and its lanes

    def before(self, wave: Wave, inst: Instruction) -> None:
        kind, unit = inst.properties.cross_lane, inst.properties.unit
        self._absent = None
        if unit is Unit.LDS and kind in (CrossLane.GATHER_ACTIVE, CrossLane.PATTERN):
            find = addressed_lane if kind is CrossLane.GATHER_ACTIVE else swizzled_lane
            absent = wave.active & _is_inactive(wave, find(wave, inst))
            self._absent = absent.apply(Op.BALLOT, to=wave.mask_type).to(U64).node
        elif kind is CrossLane.ONE_LANE and len(inst.src) == 2 and inst.src[0].kind is Kind.VECTOR:
            # An inactive lane keeps what it had, so it only lacks a value that was made without it.
            register = inst.src[0].register
            if self._writes.get(register) == (wave.get(register).node, wave.active.node):
                absent = _is_inactive(wave, wave.read(inst.src[1]) & wave.size - 1)
                self._absent = select(absent & (wave.exec != 0), wave.const(U64, -1), 0).node

    def after(self, wave: Wave, inst: Instruction) -> None:
        if inst.dst is None:
            return
        if self._absent and not is_const(self._absent, 0):
            _mark(wave, inst.dst, self._absent, inst.address)
        # Spills of scalars write one lane, and matrix products all, whatever EXEC says.
        obeys_exec = inst.properties.cross_lane is not CrossLane.ONE_LANE
        if inst.dst.kind is Kind.VECTOR and obeys_exec and not inst.properties.matrix:
            for register in inst.dst.registers:
                self._writes[register] = wave.get(register).node, wave.active.node


def _is_inactive(wave: Wave, lane: Value) -> Value:
    return (wave.exec >> lane.to(wave.mask_type) & 1) == 0


def _mark(wave: Wave, result: Operand, absent: Node, pc: int) -> None:
    b, is_vector = wave.builder, result.kind is Kind.VECTOR
    lanes = wave.active.node if is_vector else b.const(INT1, 1)
    operands = b.const(INT32, 0), lanes, wave.read(result).node, absent
    marker = b.effect(Op.PROBE, INT32, *operands, attr=Probe(_MARKER, pc), varying=is_vector)
    wave.write(result, wrap(b, marker))


def probe_absent_lanes(function: Function, sites: list[CheckSite]) -> dict[Node, tuple[Node, int]]:
    """Turns each marker into a `copy`. Returns their lanes in doubt, and their sites."""
    copies, b = {}, Builder(function, Block(0))
    for block in function.blocks:
        nodes, block.nodes, b.block = block.nodes, [], block
        for node in nodes:
            if node.op is Op.PROBE and node.probe.function == _MARKER:
                value, absent = node.data
                if not is_const(absent, 0):
                    site = add_site(sites, CheckSite(node.probe.site, "inactive-lane"))
                    add_probe(b, "check_absent_lanes", site, node.active, absent, guarded=True)
                    # A copy, so that no rule merges it away before its users have been traced.
                    copies[node] = function.draft(Op.COPY, INT64, absent), site
                    block.nodes.append(copies[node][0])
                function.edit(node, Op.COPY, value)
                node.attr = None
            block.nodes.append(node)
    return copies

"""Probes what wait_counts.py is in doubt about, so that native/in_flight.c can settle it.

Compilers leave no doubt about registers, so most kernels get none of these probes.
"""

from __future__ import annotations

from functools import reduce
from operator import or_
from typing import TYPE_CHECKING

from softwave.ir.attributes import Probe, Space
from softwave.ir.builder import Builder
from softwave.ir.ops import ACCESSES, Op
from softwave.ir.types import INT1, VOID
from softwave.isa.properties import CrossLane, Flow
from softwave.isa.waits import Counter
from softwave.observers.check.probes.probing import add_probe, add_site
from softwave.observers.check.probes.waiting import waiting_loops
from softwave.observers.check.sites import CheckSite, Flags
from softwave.observers.check.waits.footprints import VECTOR_REGISTERS, ranges_in
from softwave.observers.check.waits.wait_counts import (
    ACCESS_KINDS,
    GLOBAL_STORE,
    LDS_READ,
    LDS_WRITE,
    LOAD_INTO_LDS,
    Effect,
    Effects,
    find_doubts,
)

if TYPE_CHECKING:
    from softwave.ir.graph import Function, Node
    from softwave.isa.instruction import Instruction
    from softwave.lift.control import Code
    from softwave.lift.wave import Wave
    from softwave.targets import Gpu

_QUEUES = {counter: number for number, counter in enumerate(Counter)}
_NO_QUEUE, _QUEUE_BITS = len(_QUEUES), 3
_UNLIMITED = 1 << 20  # scalar loads finish in any order, so their number says nothing
_AT_BARRIER = "check_pending_at_barrier"
_FLAGS = {Op.LOAD: 0, Op.STORE: Flags.WRITES, Op.ATOMIC: Flags.WRITES | Flags.UPDATES}


class WaitProbes:
    def __init__(self, code: Code, gpu: Gpu, sites: list[CheckSite]) -> None:
        self._code, self._sites, self._effects = code, sites, Effects(code, gpu)
        self._doubts = find_doubts(code, self._effects)
        self._kinds = reduce(or_, self._doubts.by_queue.values(), 0) & ACCESS_KINDS

    def before(self, wave: Wave, inst: Instruction) -> None:
        if not (doubted := self._doubts.by_queue):
            return
        b, effect, pc = wave.builder, self._effects.of(inst), inst.address
        everyone = b.const(INT1, 1)

        def probe(function: str, role: str, halves: int, queue: Counter | None) -> None:
            ignores_exec = inst.properties.cross_lane is CrossLane.ONE_LANE
            for each in ranges_in(halves & ~ACCESS_KINDS):
                is_masked = VECTOR_REGISTERS >> each.start & 1 and not ignores_exec
                number = _NO_QUEUE if queue is None else _QUEUES[queue]
                advice = self._wait_for(inst, queue) if queue else ""
                site = CheckSite(pc, role, each.start, each.stop, number, advice=advice)
                lanes = wave.active.node if is_masked else everyone
                add_probe(b, function, add_site(self._sites, site), lanes)

        probe("check_arrived", "early-read", self._doubts.reads.get(pc, 0), None)
        probe("check_arrived", "early-write", self._doubts.writes.get(pc, 0), effect.follows)
        for queue in filter(doubted.__contains__, effect.limits):
            number = effect.limits[queue] << _QUEUE_BITS | _QUEUES[queue]
            add_probe(b, "check_wait", number, everyone)
        for queue in filter(doubted.__contains__, effect.queues):
            most = _UNLIMITED if queue is Counter.KM else inst.subtarget.counters.capacity(queue)
            add_probe(b, "check_issue", most << _QUEUE_BITS | _QUEUES[queue], everyone)
            if queue is effect.queues[0] and effect.writes & doubted[queue]:
                probe("check_results", "pending", effect.writes, queue)
        if inst.flow is Flow.BARRIER and self._kinds:
            kinds = self._doubts.reads.get(pc, 0)
            queues = {_QUEUES[queue] for queue, each in doubted.items() if each & kinds}
            add_probe(b, _AT_BARRIER, sum(1 << queue for queue in queues), everyone)

    @staticmethod
    def _wait_for(inst: Instruction, queue: Counter) -> str:
        counters = inst.subtarget.counters
        return counters.drain_text(counters.counting(queue))

    def finish(self, function: Function) -> None:
        if not self._doubts.by_queue:
            return
        # A wave that waits for a flag may be ordered by that, and not by the barrier.
        has_flags = bool(self._kinds and waiting_loops(function))
        for block in function.blocks:
            b, nodes, block.nodes = Builder(function, block), block.nodes, []
            if block is function.blocks[0]:
                add_probe(b, "check_start_counting", 0, b.const(INT1, 1))
            for node in nodes:
                if node.op in ACCESSES and self._kinds:
                    self._probe_access(b, node)
                if not (has_flags and node.op is Op.PROBE and node.probe.function == _AT_BARRIER):
                    block.nodes.append(node)

    def _may_overtake(self, node: Node) -> bool:
        if node.access.space is Space.GLOBAL:  # stores of one value by many waves are common
            return bool(self._kinds & GLOBAL_STORE) and node.op is Op.LOAD
        conflicting = LDS_WRITE | LOAD_INTO_LDS | (0 if node.op is Op.LOAD else LDS_READ)
        return node.access.space is Space.LDS and bool(self._kinds & conflicting)

    def _may_be_overtaken(self, node: Node, effect: Effect) -> bool:
        space = Space.GLOBAL if effect.kind == GLOBAL_STORE else Space.LDS
        is_volatile = space is Space.GLOBAL and node.access.coherent
        return bool(effect.kind & self._kinds) and node.access.space is space and not is_volatile

    def _probe_access(self, b: Builder, node: Node) -> None:
        inst, access = self._code.instructions[node.access.pc], node.access
        effect = self._effects.of(inst)

        def probe(verb: str) -> None:
            queue, space = effect.queues[0], access.space.name.lower()
            site = CheckSite(
                access.pc,
                f"{verb}-{space}",
                low=_QUEUES[queue],
                size=access.size,
                flags=int(_FLAGS[node.op]),
                advice=self._wait_for(inst, queue),
            )
            attr = Probe(f"check_{verb}_{space}", add_site(self._sites, site), has_address=True)
            b.effect(Op.PROBE, VOID, node.address, node.active, attr=attr)

        if effect.queues and self._may_overtake(node):
            probe("overtaking")
        if self._may_be_overtaken(node, effect):
            probe("pending")

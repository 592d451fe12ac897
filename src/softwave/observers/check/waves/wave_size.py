"""Finds code that was written for waves of the other size.

Tiles of 32 lanes use the same shuffles and ballots as code that takes a wave for 32 lanes. They
differ in what becomes of the upper half: correct code uses it. So while a kernel is lifted, markers
tie values to their instructions. In the optimised IR, a marker whose upper half has no use becomes
a probe, which warns if that half holds something. The other markers go. Reductions whose steps
are not constants are left to reduction_probes.py.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from functools import cached_property
from itertools import filterfalse
from typing import TYPE_CHECKING

from softwave.ir.analyses.slices import forward_slice
from softwave.ir.attributes import Space
from softwave.ir.builder import Builder
from softwave.ir.graph import Function, Node
from softwave.ir.matching import is_const, with_const
from softwave.ir.ops import Op
from softwave.ir.passes.rebuild import rebuild
from softwave.ir.types import INT1, INT64, VOID
from softwave.isa.instruction import Instruction, Kind
from softwave.isa.properties import CrossLane, Unit
from softwave.lift.semantics.lanes import addressed_lane
from softwave.lift.values import U64
from softwave.observers.check.probes.probing import add_probe, add_site, complain
from softwave.observers.check.sites import CheckSite
from softwave.observers.check.waves.call_sites import note_call, users_address
from softwave.observers.check.waves.lane_demand import KnownLanes, demanded_lanes
from softwave.observers.check.waves.reduction_probes import ReductionProbes, may_reduce
from softwave.observers.check.waves.sync_masks import SyncMaskProbes

if TYPE_CHECKING:
    from softwave.lift.control import Code
    from softwave.lift.wave import Wave

_HALF = 32
_LOWER_LANES = (1 << _HALF) - 1
_SUMS = (Op.ADD, Op.FADD)
_COPIES = (Op.BITCAST, Op.PACK, Op.TRUNC, Op.HIGH, Op.PROBE)  # see absent_lanes.py for the last
# A marker's site is its instruction's address.
_BALLOT, _SHUFFLE, _LANE_READ = _MARKERS = "ballot_marker", "shuffle_marker", "lane_read_marker"
_LEADERS = 1 | 1 << _HALF  # of groups of 32


def _shifted(distance: int) -> tuple[int, ...]:
    """Returns where each lane of a wave64 reads in a shuffle down, or if negative, up."""
    return tuple(lane + distance if lane + distance in range(64) else lane for lane in range(64))


_STEPS_OF_16 = _shifted(16), tuple(lane ^ 16 for lane in range(64))


def _is_comparison(inst: Instruction) -> bool:
    if inst.properties.unit is Unit.SALU:
        return inst.dst is None
    return inst.properties.unit is Unit.VALU and bool(inst.dst and inst.dst.kind is Kind.SCALAR)


class WaveSizeProbes:
    def __init__(self, code: Code, sites: list[CheckSite]) -> None:
        self._sites, self._sync_masks = sites, SyncMaskProbes(code, sites)
        self._voted_at: dict[Node, int] = {}  # by ballot
        self._votes: dict[int, int | None] = {}  # by the address of their use
        self._shuffled: tuple[Node, ...] = ()  # the value and the source lanes, of this instruction

    def before(self, wave: Wave, inst: Instruction) -> None:
        if inst.properties.cross_lane is CrossLane.GATHER_ACTIVE:
            self._shuffled = wave.read(inst.src[0]).node, addressed_lane(wave, inst).node
        note_call(wave, inst)
        compares = len(inst.src) == 2 and _is_comparison(inst)
        if (compares and self._sync_masks.probe(wave, inst)) or wave.size == _HALF:
            return
        b = wave.builder
        for operand in inst.src:
            if len(operand.registers) == 1:
                node = wave.dword(operand.register).node
                if node.op is Op.TRUNC and node.operand.op is Op.BALLOT:
                    self._votes[inst.address] = self._voted_at.get(node.operand)
                    add_probe(b, _BALLOT, inst.address, b.const(INT1, 1), node.operand)
        if compares:
            self._probe_mask_test(wave, inst)

    def _probe_mask_test(self, wave: Wave, inst: Instruction) -> None:
        """Finds a ballot that is compared with 0xffffffff, by the program or a `_sync` function."""
        for mask, other in (inst.src, inst.src[::-1]):
            if mask.kind is not Kind.SCALAR or mask.dwords != 2:
                continue
            is_mask = mask == wave.exec_operand or wave.read(mask, U64).node.op is Op.BALLOT
            if is_mask and is_const(wave.read(other, U64).node, _LOWER_LANES):
                b, site = wave.builder, CheckSite(inst.address, "short-mask")
                complain(b, self._sites, site, wave.active.node, b.const(INT64, ~_LOWER_LANES))

    def after(self, wave: Wave, inst: Instruction) -> None:
        moves = inst.properties.cross_lane
        if moves is CrossLane.GATHER_ACTIVE:
            operands = wave.read(inst.dst).node, *self._shuffled, users_address(wave, inst)
            add_probe(wave.builder, _SHUFFLE, inst.address, wave.active.node, *operands)
        elif moves is CrossLane.ONE_LANE and wave.size > _HALF:
            result = wave.read(inst.dst).node
            if result.op is Op.READ_LANE and result.rhs.op is not Op.CONST:
                add_probe(wave.builder, _LANE_READ, inst.address, wave.active.node, result)
        elif inst.dst and inst.dst.dwords == 2 and _is_comparison(inst):
            self._voted_at[wave.read(inst.dst, U64).node] = inst.address

    def finish(self, function: Function) -> None:
        if markers := list(filter(_is_marker, function.nodes())):
            _Judge(function, markers, self._sites, self._votes).replace_markers()


def _is_marker(node: Node) -> bool:
    return node.op is Op.PROBE and node.probe.function in _MARKERS


class _Judge:
    def __init__(
        self,
        function: Function,
        markers: list[Node],
        sites: list[CheckSite],
        votes: dict[int, int | None],
    ) -> None:
        self._function, self._markers, self._sites, self._votes = function, markers, sites, votes
        # The first use of a ballot is often a copy, which has no line of its own.
        self._last_uses = {each.data[0]: each for each in markers if each.probe.function == _BALLOT}
        self._known = KnownLanes(function.wave_size, {each.active for each in markers})
        self._nodes = [
            node for node in function.nodes() if node.op is not Op.PROBE or node.type is not VOID
        ]
        self._users: dict[Node, list[Node]] = defaultdict(list)
        for node in self._nodes:
            for arg in node.args:
                self._users[arg].append(node)

    def _reduction_probes(self) -> ReductionProbes | None:
        results = [each.data[0] for each in self._markers if each.probe.function == _SHUFFLE]
        if self._function.wave_size == _HALF or not may_reduce(self._nodes, results, self._known):
            return None
        return ReductionProbes(self._function, results, self._known, self._sites)

    def replace_markers(self) -> None:
        reductions = self._reduction_probes()
        for block in self._function.blocks:
            b, nodes, block.nodes = Builder(self._function, block), block.nodes, []
            for node in nodes:
                if not _is_marker(node):
                    block.nodes.append(node)
                    if reductions:
                        reductions.follow(b, node)
                elif self._last_uses.get(node.data[0]) is node:
                    self._judge_ballot(b, node)
                elif node.probe.function == _SHUFFLE:
                    self._judge_shuffle(b, node)
                    if reductions:
                        reductions.add_step(b, node)
        rebuild(self._function)

    def _halves_used(self, ballot: Node) -> tuple[list[Node], bool]:
        """Returns the users of the lower half, and whether the upper is taken out as well."""
        users = self._users[ballot]
        lower = [user for each in users if each.op is Op.TRUNC for user in self._users[each]]
        return lower, any(each.op in (Op.HIGH, Op.LSHR, Op.ASHR) for each in users)

    @cached_property
    def _splits_ballots(self) -> bool:
        """Whether one has only its upper half used, as when a vote is repeated for each half."""
        uses = (self._halves_used(node) for node in self._nodes if node.op is Op.BALLOT)
        return any(uses_upper and not lower for lower, uses_upper in uses)

    def _judge_ballot(self, b: Builder, marker: Node) -> None:
        [ballot] = marker.data
        lower, uses_upper = self._halves_used(ballot)
        picks_bits = all(with_const(each, Op.AND) or with_const(each, Op.LSHR) for each in lower)
        if not (picks_bits or uses_upper or self._splits_ballots):
            upper = b.binary(Op.AND, ballot, ~_LOWER_LANES)
            site = CheckSite(pc := marker.probe.site, "short-ballot", other_pc=self._votes[pc])
            complain(b, self._sites, site, marker.active, upper)

    def _sources(self, node: Node) -> tuple[int, ...] | None:
        """Returns where each lane reads, if this is a constant shuffle."""
        return self._known.values(node.rhs) if node.op is Op.PERMUTE else None

    def _distance(self, node: Node) -> int | None:
        return sources[0] if (sources := self._sources(node)) else None

    def _after(self, sources: list[Node]) -> set[Node]:
        return forward_slice(sources, self._nodes, lambda node: node.args if node.varying else ())

    def _demanded_by(self, nodes: Iterable[Node]) -> dict[Node, int]:
        reads = (each for each in self._markers if each.probe.function == _LANE_READ)
        readers = {each.data[0]: each.active for each in reads if each.data[0].op is Op.READ_LANE}
        return demanded_lanes(nodes, self._known, readers)

    @cached_property
    def _demanded(self) -> dict[Node, int]:
        return self._demanded_by(self._nodes)

    def _is_stored_by_all(self, node: Node) -> bool:
        is_global_store = node.op is Op.STORE and node.access.space is Space.GLOBAL
        return is_global_store and self._known.where(node.active) == self._known.all

    @cached_property
    def _demanded_by_leaders(self) -> dict[Node, int]:
        """Every lane may use a butterfly's result, but each group has one that records it."""
        return self._demanded_by(filterfalse(self._is_stored_by_all, self._nodes))

    @cached_property
    def _from_both_halves(self) -> set[Node]:
        permutes = (node for node in self._nodes if node.op is Op.PERMUTE)
        return self._after([each for each in permutes if self._distance(each) not in range(_HALF)])

    @cached_property
    def _from_step_of_8(self) -> set[Node]:
        return self._after([node for node in self._nodes if self._distance(node) == 8])

    @cached_property
    def _from_lds(self) -> set[Node]:
        loads = (node for node in self._nodes if node.op is Op.LOAD)
        return self._after([each for each in loads if each.access.space is Space.LDS])

    def _reduces_lower_half(self, shuffle: Node) -> bool:
        """Returns whether it is the longest step, first or last, of a reduction into lane 0."""
        if self._sources(shuffle) not in _STEPS_OF_16:
            return False
        lanes = self._demanded_by_leaders.get(shuffle, 0)
        is_step = lanes == 0xFFFF or (lanes == 1 and shuffle in self._from_step_of_8)
        return is_step and shuffle not in self._from_both_halves

    def _later_steps(self, shuffle: Node) -> list[Node]:
        return [node for node in self._after([shuffle]) if node.op is Op.PERMUTE]

    def _begins_short_scan(self, shuffle: Node) -> bool:
        """Returns whether a scan's steps go on into the upper half, and the longest is of 16."""
        if self._sources(shuffle) != _shifted(-1):
            return False
        steps = {self._sources(step): step for step in self._later_steps(shuffle)}
        if steps.keys() & {None, _shifted(-_HALF)} or _shifted(-16) not in steps:
            return False
        lanes = self._demanded.get(steps[_shifted(-16)], 0)
        return _shifted(-8) in steps and lanes == self._known.all & ~0xFFFF

    def _has_second_leader(self, shuffle: Node) -> bool:
        """Returns whether it is a step of 32 down, in a reduction that ends in lanes 0 and 32."""
        if self._sources(shuffle) != _shifted(_HALF):
            return False
        ends = (self._demanded.get(step) == _LEADERS for step in self._later_steps(shuffle))
        return bool(self._demanded.get(shuffle, 0) >> _HALF & 1) and any(ends)

    def _copies(self, node: Node) -> set[Node]:
        """Returns a dword, and the numbers that it is the bits of, or half of."""
        while node.op in (Op.BITCAST, Op.TRUNC, Op.HIGH):
            node = node.operand
        copies, pending = {node}, [node]
        while pending:
            new = {user for user in self._users[pending.pop()] if user.op in _COPIES} - copies
            copies |= new
            pending += new
        return copies

    def _are_added(self, a: Node, b: Node) -> bool:
        firsts, seconds = self._copies(a), self._copies(b)
        sums = (user for each in firsts for user in self._users[each] if user.op in _SUMS)
        return any(
            x in firsts and y in seconds for each in sums for x, y in (each.args, each.args[::-1])
        )

    def _judge_shuffle(self, b: Builder, marker: Node) -> None:
        (result, value, source, _), pc = marker.data, marker.probe.site
        if self._function.wave_size == _HALF:
            is_own = self._known.values(source) == tuple(range(_HALF))
            if is_own and self._are_added(result, value):
                site = CheckSite(pc, "long-shuffle")
                complain(b, self._sites, site, marker.active, b.const(INT64, -1))
        elif role := self._fault_in_wave64(result, value):
            site = CheckSite(pc, role, size=int(result in self._from_lds))
            add_probe(b, "check_upper_half", add_site(self._sites, site), marker.active, value)

    def _fault_in_wave64(self, result: Node, value: Node) -> str | None:
        if self._reduces_lower_half(result):
            return "short-reduction"
        if self._begins_short_scan(result):
            return "short-scan"
        is_twice = self._has_second_leader(result) and self._are_added(result, value)
        return "second-leader" if is_twice else None

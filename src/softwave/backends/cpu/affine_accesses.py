"""Loads and stores at affine addresses: one test for each run of lanes, then vector moves.

A run's offsets are constants, so it is known which elements of memory its lanes want. If those are
dense, the whole stretch moves at once and a constant shuffle sorts it. If not, each lane's record
moves by itself (records.py). A test that fails sends the wave through the C helper.
"""

from __future__ import annotations

from collections.abc import Sequence
from itertools import pairwise

from softwave.backends.cpu.accesses import WaveAccess
from softwave.backends.cpu.affine import LaneRun, address_tree, runs_of
from softwave.backends.cpu.records import LaneAddresses, load_records
from softwave.backends.cpu.scatters import RunStore
from softwave.backends.cpu.waves import group_member
from softwave.backends.llvm.values import TRUE, LlvmValue, vector
from softwave.ir.attributes import Space
from softwave.ir.graph import Node
from softwave.ir.matching import is_const
from softwave.ir.ops import Op


def _needs_no_test(node: Node) -> bool:
    """Whether it is known to be in bounds, or is a load from LDS, whose base has been clamped."""
    assert node.affine
    is_clamped = node.op is Op.LOAD and node.access.space is Space.LDS
    return node.affine.in_bounds or (is_clamped and is_const(node.guard, 1))


def affine_access_operands(node: Node) -> Sequence[Node]:
    """Returns the values that must have been computed before such an access."""
    if node.access.space is Space.LDS and _needs_no_test(node):
        return node.bases
    return [*address_tree(node.address)[1], node.active, *node.data, node.guard, *node.bases]


class AffineAccess(WaveAccess):
    def move(self) -> list[LlvmValue]:
        out, node, runs = self.out, self.node, runs_of(self.node)
        if _needs_no_test(node):
            return self._move_runs(runs)
        safe = out.operand(node.guard)
        for _, base, offsets in runs:
            first = out.binary("add", out.operand(base), min(offsets))
            span = max(offsets) - min(offsets) + self.reach
            safe = out.binary("and", self.is_reachable(first, span), safe)
            if self.space is Space.SCRATCH and node.address.bits & self.unit - 1:
                aligned = out.test("eq", out.binary("and", first, self.unit - 1), 0)
                safe = out.binary("and", safe, aligned)
        return out.either(safe, lambda: self._move_runs(runs), self.lane_by_lane)

    def _move_runs(self, runs: list[LaneRun]) -> list[LlvmValue]:
        if self.space is Space.SCRATCH:
            return self.move_scratch_rows(self.out.operand(self.node.address))
        if self.loads:
            columns = zip(*map(self._load_run, runs), strict=True)
            return [self.out.concatenate(list(column)) for column in columns]
        for run in runs:
            self._store_run(run)
        return []

    def _is_dense(self, offsets: Sequence[int], fields: int) -> bool:
        """Whether shuffling all the memory that the lanes span beats moving each one's record."""
        if any(each % self.unit for each in offsets):
            return False
        length = (max(offsets) + self.size) // self.unit
        budget = self.out.host.shuffle_budget * len(offsets)
        if self.loads:
            return fields * length <= budget
        # A stretch needs masks too. A record needs extracting, and three dwords take two stores.
        return (fields + 2) * length <= (3 if self.size == 12 else 2) * budget

    def _addresses(self, run: LaneRun) -> LaneAddresses:
        low = min(run.offsets)
        offsets = [each - low for each in run.offsets]
        return LaneAddresses.known(self.affine_pointer(run.base, low), offsets)

    def _load_run(self, run: LaneRun) -> list[LlvmValue]:
        out, addresses = self.out, self._addresses(run)
        offsets = addresses.constants
        if not (any(offsets) and self.positions):
            return self.broadcast(addresses.base, len(offsets))
        if not self._is_dense(offsets, len(self.positions)):
            return load_records(out, addresses, self.element, self.positions)
        stretch = vector((max(offsets) + self.size) // self.unit, self.element)
        memory = out.load(stretch, addresses.base)
        return [
            out.shuffle(memory, [(offset + at) // self.unit for offset in offsets])
            for at in self.positions
        ]

    def _store_run(self, run: LaneRun) -> None:
        out, node = self.out, self.node
        if not node.address.varying:
            self._store_last_active(self.affine_pointer(run.base, run.offsets[0]))
            return
        fields, addresses = [out.wide(each) for each in node.data], self._addresses(run)
        store, offsets = RunStore(self, run.lanes, fields), sorted(addresses.constants)
        steps = {later - earlier for earlier, later in pairwise(offsets)}
        # Without predication, a masked store that skips gaps costs more than a store for each lane.
        may_skip = out.host.has_predication or self.space is Space.LDS
        is_apart = min(steps) >= self.size and (may_skip or steps == {self.size})
        if is_apart and self._is_dense(offsets, len(fields)):
            store.store_stretch(addresses)
        else:
            store.scatter(addresses)

    def _store_last_active(self, address: LlvmValue) -> None:
        """Stores the highest active lane's value, which stays where all have one address."""
        out = self.out
        bits = out.bits_of(self.node.active)
        leading_zeros = out.intrinsic("ctlz", out.binary("or", bits, 1), TRUE)
        last = out.binary("xor", leading_zeros, out.width - 1)
        values = [out.extract(out.operand(each), last) for each in self.node.data]
        address = out.select(out.test("ne", bits, 0), address, group_member(out, "spare"))
        if self.is_in_halves:
            values = [out.pack(*values)]
        for index, value in enumerate(values):
            out.store(value, out.offset(address, 4 * index))

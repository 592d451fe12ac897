"""Loads and stores at affine addresses: one test for each run of lanes, then vector moves.

A run's offsets are constants, so it is known which elements of memory its lanes want. If those are
dense, the whole stretch moves at once and a constant shuffle sorts it. If not, it is a gather or a
scatter. A test that fails sends the wave through the C helper.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from softwave.backends.cpu.accesses import WaveAccess
from softwave.backends.cpu.affine import LaneRun, address_tree, runs_of
from softwave.backends.cpu.bounds import LaneAddresses
from softwave.backends.cpu.scatters import Scatter
from softwave.backends.cpu.waves import ROW_ALIGNMENT, WAVE_SCRATCH, group_member
from softwave.backends.llvm.values import I1, I32, I64, TRUE, LlvmValue, constant_vector, vector
from softwave.ir.attributes import Space
from softwave.ir.graph import Node
from softwave.ir.matching import is_const
from softwave.ir.ops import Op
from softwave.ir.types import INT32

_SPARSEST = 8  # memory is moved whole while at least one element in this many is wanted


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


class _Stretch(NamedTuple):
    """The elements from a run's lowest address to its highest."""

    firsts: list[int]  # the first that each lane wants
    length: int


class AffineAccess(WaveAccess):
    def move(self) -> list[LlvmValue]:
        out, node, runs = self.out, self.node, runs_of(self.node)
        if _needs_no_test(node):
            return self._move_runs(runs)
        safe = out.operand(node.guard)
        for _, base, offsets in runs:
            first = out.binary("add", out.operand(base), min(offsets))
            span = max(offsets) - min(offsets) + self.size
            safe = out.binary("and", self.is_reachable(first, span), safe)
            if self.space is Space.SCRATCH and node.address.bits & self.unit - 1:
                aligned = out.test("eq", out.binary("and", first, self.unit - 1), 0)
                safe = out.binary("and", safe, aligned)
        return out.either(safe, lambda: self._move_runs(runs), self.lane_by_lane)

    def _move_runs(self, runs: list[LaneRun]) -> list[LlvmValue]:
        if self.space is Space.SCRATCH:
            return self._move_scratch_rows()
        if self.loads:
            columns = zip(*map(self._load_run, runs), strict=True)
            return [self.out.concatenate(list(column)) for column in columns]
        for run in runs:
            self._store_run(run)
        return []

    @property
    def _is_in_halves(self) -> bool:
        """Whether it has two dwords, which other threads may treat as one relaxed atomic."""
        return self.size == 8 and self.unit == 4

    def _dense_stretch(self, offsets: Sequence[int]) -> _Stretch | None:
        low = min(offsets)
        length = (max(offsets) - low + self.size) // self.unit
        if any((each - low) % self.unit for each in offsets) or length > _SPARSEST * len(offsets):
            return None
        return _Stretch([(each - low) // self.unit for each in offsets], length)

    def _addresses(self, run: LaneRun, position: int = 0) -> LaneAddresses:
        low = min(run.offsets)
        offsets = constant_vector(I32, (each - low for each in run.offsets))
        return LaneAddresses(self.affine_pointer(run.base, low + position), offsets)

    def _load_run(self, run: LaneRun) -> list[LlvmValue]:
        out, low = self.out, min(run.offsets)
        if low == max(run.offsets):
            words = self._load_scalars(self.affine_pointer(run.base, low))
            return [out.shuffle(out.assemble([word]), [0] * len(run.lanes)) for word in words]
        if stretch := self._dense_stretch(run.offsets):
            memory = out.load(
                vector(stretch.length, self.element), self.affine_pointer(run.base, low)
            )
            return [
                out.shuffle(memory, [first + at // self.unit for first in stretch.firsts])
                for at in self.positions
            ]
        if self._is_in_halves:
            whole = out.gather(I64, out.offset(*self._addresses(run)))
            return [self.bytes_at(whole, at, I32) for at in self.positions]
        return [
            out.gather(self.element, out.offset(*self._addresses(run, at))) for at in self.positions
        ]

    def _load_scalars(self, address: LlvmValue) -> list[LlvmValue]:
        if self._is_in_halves and self.node.access.coherent:
            whole = self.load_untorn(address)
            return [self.bytes_at(whole, at, I32) for at in self.positions]
        return [self.out.load(self.element, self.out.offset(address, at)) for at in self.positions]

    def _store_run(self, run: LaneRun) -> None:
        out, node = self.out, self.node
        if not node.address.varying:
            self._store_last_active(self.affine_pointer(run.base, run.offsets[0]))
            return
        data, mask = [out.wide(each) for each in node.data], out.wide(node.active)
        firsts, length = self._dense_stretch(run.offsets) or ([], 0)
        # For each element of the stretch that is written: where it is in the concatenated data.
        sources = {
            first + index: index * out.width + lane
            for lane, first in zip(run.lanes, firsts, strict=False)
            for index in range(len(data))
        }
        addresses, is_unmasked = self._addresses(run), is_const(node.active, 1)
        values = [out.pack(*data)] if self._is_in_halves else data
        scatter = Scatter(out, addresses, run.lanes, values, mask)
        has_gaps = len(sources) < length
        # Without predication, a masked store that skips gaps costs more than a store for each lane.
        avoids_gaps = not out.host.has_predication and self.space is not Space.LDS
        if len(sources) < len(run.lanes) * len(data) or (has_gaps and avoids_gaps):
            scatter.write(is_unmasked=is_unmasked)
            return
        value = out.shuffle(out.concatenate(data), [sources.get(at, 0) for at in range(length)])
        if is_unmasked and not has_gaps:
            out.store(value, addresses.base)
            return
        # An index past the mask's own lanes picks a false from the shuffle's other operand.
        owners = [sources[at] % out.width if at in sources else out.width for at in range(length)]
        self._store_masked(value, addresses.base, out.shuffle(mask, owners), scatter)

    def _store_masked(
        self, value: LlvmValue, address: LlvmValue, mask: LlvmValue, scatter: Scatter
    ) -> None:
        """Stores under a mask. Without predication, that can cost twenty plain stores."""
        out = self.out

        def masked() -> list[LlvmValue]:
            out.masked_store(value, address, mask)
            return []

        def plain() -> list[LlvmValue]:
            out.store(value, address)
            return []

        if out.host.has_predication:
            masked()
        elif self.space is Space.LDS:  # no other thread touches it
            # Unless the load is volatile, LLVM makes a masked store of this again.
            old = out.load(value.type, address, volatile=True)
            out.store(out.select(mask, value, old), address)
        else:
            is_whole = out.call(I1, f"llvm.vector.reduce.and.{mask.type.mangled}", mask)
            has_instruction = self.unit in out.host.masked_store_bytes
            out.either(is_whole, plain, masked if has_instruction else scatter.from_active_lanes)

    def _store_last_active(self, address: LlvmValue) -> None:
        """Stores the highest active lane's value, which stays where all have one address."""
        out = self.out
        bits = out.bits_of(self.node.active)
        leading_zeros = out.intrinsic("ctlz", out.binary("or", bits, 1), TRUE)
        last = out.binary("xor", leading_zeros, out.width - 1)
        values = [out.extract(out.operand(each), last) for each in self.node.data]
        address = out.select(out.test("ne", bits, 0), address, group_member(out, "spare"))
        if self._is_in_halves:
            values = [out.pack(*values)]
        for index, value in enumerate(values):
            out.store(value, out.offset(address, 4 * index))

    def _move_scratch_rows(self) -> list[LlvmValue]:
        """Moves whole rows: scratch is interleaved, so a row is one dword of every lane."""
        out, node = self.out, self.node
        address, row_type = out.operand(node.address), out.per_lane(I32)
        dword = out.cast("zext", out.binary("and", address, -4), I64)
        first = out.offset(WAVE_SCRATCH, out.binary("mul", dword, out.width))
        shift = None  # of a byte or a half within its dword
        if self.unit < 4:
            shift = out.splat(out.binary("shl", out.binary("and", address, 3), 3))
        if self.loads:
            rows = [
                out.load(row_type, out.offset(first, at * out.width), ROW_ALIGNMENT)
                for at in self.positions
            ]
            return [
                out.cast("trunc", out.binary("lshr", row, shift), self.element) if shift else row
                for row in rows
            ]
        for index, data in enumerate(node.data):
            row = out.offset(first, 4 * index * out.width)
            new, old = out.cast("zext", out.wide(data), I32), out.load(row_type, row, ROW_ALIGNMENT)
            if shift:
                field = out.binary("shl", out.constant(INT32, data.type.mask, True), shift)
                kept = out.binary("and", old, out.binary("xor", field, -1))
                new = out.binary("or", kept, out.binary("shl", new, shift))
            out.store(out.select(out.operand(node.active), new, old), row, ROW_ALIGNMENT)
        return []

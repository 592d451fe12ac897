"""Stores that go to a separate place for each lane."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from softwave.backends.cpu.accesses import WaveAccess
from softwave.backends.cpu.bounds import (
    CONTIGUOUS_LANES,
    LaneAddresses,
    are_below,
    are_contiguous,
    of_active_lanes,
    room_in_segment,
    within_cached_bounds,
)
from softwave.backends.cpu.native_library import MAX_LANES
from softwave.backends.cpu.waves import ROW_ALIGNMENT, WaveEmitter, group_member
from softwave.backends.llvm.values import I1, I32, I64, TRUE, LlvmValue, integer, vector
from softwave.ir.attributes import Space


class Scatter(NamedTuple):
    """The store of one run of lanes, into memory that is known to be reachable."""

    out: WaveEmitter
    addresses: LaneAddresses  # of these lanes
    lanes: range
    values: Sequence[
        LlvmValue
    ]  # of the whole wave, as `mask` is; a lane's follow each other in memory
    mask: LlvmValue

    @property
    def _element_bytes(self) -> int:
        return self.values[0].type.bits // 8

    def _active_bits(self) -> LlvmValue:
        return self.out.bitcast(self.out.shuffle(self.mask, self.lanes), integer(len(self.lanes)))

    def write(self, *, is_unmasked: bool) -> None:
        out, everywhere = self.out, vector(len(self.lanes), I1).constant(TRUE.name)
        if is_unmasked:
            self._by_intrinsic(everywhere)
        elif out.host.has_predication:
            self._by_intrinsic(out.shuffle(self.mask, self.lanes))
        else:
            is_whole = out.test("eq", self._active_bits(), -1)
            out.either(is_whole, lambda: self._by_intrinsic(everywhere), self.from_active_lanes)

    def _by_intrinsic(self, mask: LlvmValue) -> list[LlvmValue]:
        out = self.out
        for index, value in enumerate(out.shuffle(each, self.lanes) for each in self.values):
            first = out.offset(self.addresses.base, self._element_bytes * index)
            out.scatter(value, out.offset(first, self.addresses.offsets), mask)
        return []

    def from_active_lanes(self) -> list[LlvmValue]:
        """Loops over the active lanes. LLVM's own expansion would branch on each lane in turn."""
        out, element, size = self.out, self.values[0].type.element, self._element_bytes
        rows = [group_member(out, "data", MAX_LANES * size * n) for n in range(len(self.values))]
        for value, row in zip(self.values, rows, strict=True):
            out.store(out.shuffle(value, self.lanes), row)
        offsets = group_member(out, "addresses")
        out.store(self.addresses.offsets, offsets, ROW_ALIGNMENT)
        with out.each_lane(out.cast("zext", self._active_bits(), I64)) as lane:
            offset = out.load(I32, out.offset(offsets, out.binary("mul", lane, 4)))
            for index, row in enumerate(rows):
                value = out.load(element, out.offset(row, out.binary("mul", lane, size)))
                out.store(value, out.offset(out.offset(self.addresses.base, offset), size * index))
        return []


class IrregularStore(WaveAccess):
    """A store whose addresses are not affine: one test for the wave, then a scatter."""

    def move(self) -> list[LlvmValue]:
        out = self.out
        words = [out.wide(each) for each in self.node.data]
        if self.space is Space.GLOBAL:
            return within_cached_bounds(self, lambda addresses: self._store(addresses, words))
        if self.space is not Space.LDS:
            return self.lane_by_lane()
        offsets = of_active_lanes(self, out.wide(self.node.address))
        fits = are_below(out, offsets, room_in_segment(self, "lds_bytes"))
        in_lds = LaneAddresses(out.field("lds"), offsets)
        return out.either(fits, lambda: self._store(in_lds, words), self.lane_by_lane)

    def _store(self, addresses: LaneAddresses, words: list[LlvmValue]) -> list[LlvmValue]:
        out = self.out

        def contiguous() -> list[LlvmValue]:
            whole = out.concatenate(words)
            for run, start in enumerate(addresses.run_starts(out)):
                lanes = range(run * CONTIGUOUS_LANES, (run + 1) * CONTIGUOUS_LANES)
                order = [index * out.width + lane for lane in lanes for index in range(len(words))]
                out.store(out.shuffle(whole, order), start)
            return []

        def scattered() -> list[LlvmValue]:
            values = [out.pack(*words)] if self.size == 8 else words  # it may be a relaxed atomic
            scatter = Scatter(out, addresses, range(out.width), values, out.wide(self.node.active))
            if not out.host.has_fast_gathers or self.size not in (4, 8):
                return scatter.from_active_lanes()
            scatter.write(is_unmasked=False)
            return []

        return out.either(are_contiguous(self, addresses), contiguous, scattered, hint="")

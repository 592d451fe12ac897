"""Stores that go to a separate place for each lane."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

from softwave.backends.cpu.native_library import MAX_LANES
from softwave.backends.cpu.windows import (
    RUN,
    Arm,
    Places,
    are_in_runs,
    holds_everywhere,
    of_active_lanes,
    within_window,
)
from softwave.backends.llvm.emitter import mangled, split
from softwave.ir.access import Space
from softwave.ir.graph import Node

if TYPE_CHECKING:
    from softwave.backends.cpu.waves import WaveEmitter


class Scatter(NamedTuple):
    """Of one run of lanes, within memory that is known to be reachable."""

    out: WaveEmitter
    places: Places  # of these lanes
    lanes: range
    values: Sequence[str]  # of the whole wave, as `mask` is; a lane's follow each other in memory
    mask: str

    @property
    def _element(self) -> tuple[str, int]:
        """Its type and its bytes."""
        name = split(self.values[0])[0][:-1].split()[-1]
        return name, int(name[1:]) // 8

    def _active_bits(self) -> str:
        mask = self.out.shuffle(self.mask, self.lanes)
        return self.out.cast("bitcast", mask, f"i{len(self.lanes)}")

    def write(self, *, is_unmasked: bool) -> None:
        out, everywhere = self.out, f"<{len(self.lanes)} x i1> splat (i1 true)"
        if is_unmasked or out.level >= 4:
            self._by_intrinsic(everywhere if is_unmasked else out.shuffle(self.mask, self.lanes))
        else:
            is_whole = out.test("eq", self._active_bits(), -1)
            out.either(is_whole, lambda: self._by_intrinsic(everywhere), self.from_active_lanes)

    def _by_intrinsic(self, mask: str) -> list[str]:
        out = self.out
        for index, value in enumerate(out.shuffle(each, self.lanes) for each in self.values):
            first = out.offset(self.places.base, self._element[1] * index)
            name = f"llvm.masked.scatter.{mangled(split(value)[0])}.v{len(self.lanes)}p0"
            out.call("void", name, value, out.offset(first, self.places.offsets), mask)
        return []

    def from_active_lanes(self) -> list[str]:
        """With no instruction for a masked store, LLVM would branch on each lane in turn."""
        out, (element, size) = self.out, self._element
        rows = [out.member("data", MAX_LANES * size * at) for at in range(len(self.values))]
        for value, row in zip(self.values, rows, strict=True):
            out.store(out.shuffle(value, self.lanes), row)
        distances = out.member("addresses")
        out.store(self.places.offsets, distances, 64)
        with out.each_lane(out.cast("zext", self._active_bits(), "i64")) as lane:
            distance = out.load("i32", out.offset(distances, out.binary("mul", lane, 4)))
            for index, row in enumerate(rows):
                value = out.load(element, out.offset(row, out.binary("mul", lane, size)))
                out.store(value, out.offset(out.offset(self.places.base, distance), size * index))
        return []


def store_anywhere(out: WaveEmitter, store: Node, lane_by_lane: Arm) -> list[str]:
    """For addresses with no pattern. `lane_by_lane` writes the same store with every check."""
    (address, mask, *data), size = store.args, store.attr.size
    words = [out.wide(each) for each in data]

    def scattered(places: Places) -> list[str]:
        values = [out.pack(*words)] if size == 8 else words  # it may be a relaxed atomic
        scatter = Scatter(out, places, range(out.width), values, out.wide(mask))
        if out.level < 5 or size not in (4, 8):
            return scatter.from_active_lanes()
        scatter.write(is_unmasked=False)
        return []

    def in_runs(places: Places) -> list[str]:
        whole = out.concatenate(words)
        for run, start in enumerate(places.run_starts(out)):
            lanes = range(run * RUN, (run + 1) * RUN)
            order = [index * out.width + lane for lane in lanes for index in range(len(words))]
            out.store(out.shuffle(whole, order), start)
        return []

    def move(places: Places) -> list[str]:
        arms = partial(in_runs, places), partial(scattered, places)
        return out.either(are_in_runs(out, store, places), *arms, likely=False)

    if store.attr.space is Space.GLOBAL:
        return within_window(out, store, move, lane_by_lane)
    if store.attr.space is not Space.LDS:
        return lane_by_lane()
    places = Places(out.field("lds"), of_active_lanes(out, store, out.wide(address)))
    room = out.intrinsic("usub.sat", out.field("lds_bytes"), f"i32 {size - 1}")
    fits = holds_everywhere(out, out.test("ult", places.offsets, out.splat(room)))
    return out.either(fits, partial(move, places), lane_by_lane)

"""Loads whose addresses follow no pattern: one test for the wave, then a gather for each dword."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from softwave.backends.cpu.native_library import LDS_CAPACITY
from softwave.backends.cpu.windows import (
    RUN,
    Arm,
    Places,
    are_in_runs,
    holds_everywhere,
    of_active_lanes,
    within_window,
)
from softwave.backends.llvm.emitter import vector_of
from softwave.ir.access import Space
from softwave.ir.graph import INT32, Node

if TYPE_CHECKING:
    from softwave.backends.cpu.waves import WaveEmitter


class Gather:
    """`lane_by_lane` writes the same load with every check."""

    def __init__(
        self, out: WaveEmitter, load: Node, positions: Sequence[int], lane_by_lane: Arm
    ) -> None:
        self.out, self.load, self.positions, self.lane_by_lane = out, load, positions, lane_by_lane
        self.size = load.attr.size
        self.addresses = out.wide(load.args[0])
        self.dwords = out.type_text(INT32, True)

    def write(self) -> list[str]:
        space = self.load.attr.space
        if space is Space.LDS:
            limit = self.out.constant(INT32, LDS_CAPACITY, True)
            return self._fetch(
                self.out.field("lds"), self.out.intrinsic("umin", self.addresses, limit)
            )
        if space is Space.SCRATCH:
            return self._from_scratch()
        if space is Space.GLOBAL:
            return within_window(self.out, self.load, self._from_global, self.lane_by_lane)
        return self.lane_by_lane()

    def _from_global(self, places: Places) -> list[str]:
        out, unit = self.out, min(self.size, 4)

        def in_runs() -> list[str]:
            per_lane = self.size // unit
            run_type = f"<{RUN * per_lane} x i{8 * unit}>"
            memory = out.concatenate([out.load(run_type, each) for each in places.run_starts(out)])
            return [
                out.shuffle(memory, range(at // unit, out.width * per_lane, per_lane))
                for at in self.positions
            ]

        return out.either(
            are_in_runs(out, self.load, places), in_runs, lambda: self._fetch(*places), likely=False
        )

    def _fetch(self, base: str, offsets: str, spacing: int = 1) -> list[str]:
        out, is_global = self.out, self.load.attr.space is Space.GLOBAL
        if self.size == 8 and is_global:  # it may be a relaxed atomic
            whole = out.gather("i64", out.offset(base, offsets))
            words = [out.binary("lshr", whole, 8 * at) for at in self.positions]
        elif len(self.positions) == 1 and is_global and out.level < 5:
            words = [self._one_by_one(out.offset(base, self.positions[0]), offsets)]
        else:
            starts = [out.offset(base, at * spacing) for at in self.positions]
            words = [out.gather("i32", out.offset(start, offsets)) for start in starts]
        result = self.dwords.replace("i32", f"i{8 * min(self.size, 4)}")
        return [out.cast("trunc", word, result) for word in words]

    def _one_by_one(self, base: str, offsets: str) -> str:
        """Measured faster than the gather instruction on Zen 5."""
        out = self.out
        staged = out.member("addresses")
        out.store(offsets, staged, 64)
        slots = (out.offset(staged, 4 * lane) for lane in range(out.width))
        places = [out.load("i32", slot, 4, "volatile ") for slot in slots]
        return out.assemble([out.load("i32", out.offset(base, place)) for place in places])

    def _from_scratch(self) -> list[str]:
        out = self.out
        addresses = of_active_lanes(out, self.load, self.addresses)
        room = out.intrinsic("usub.sat", out.field("scratch_bytes"), f"i32 {self.size - 1}")
        aligned = out.test("eq", out.binary("and", addresses, min(self.size, 4) - 1), 0)
        safe = out.binary("and", out.test("ult", addresses, out.splat(room)), aligned)

        def fast() -> list[str]:
            rows = out.binary("mul", out.binary("and", addresses, -4), out.width)
            places = out.binary("or", rows, vector_of("i32", range(0, 4 * out.width, 4)))
            if self.size >= 4:
                return self._fetch(out.scratch, places, out.width)
            word = out.gather("i32", out.offset(out.scratch, places))
            shifted = out.binary(
                "lshr", word, out.binary("shl", out.binary("and", addresses, 3), 3)
            )
            return [out.cast("trunc", shifted, self.dwords.replace("i32", f"i{8 * self.size}"))]

        return out.either(holds_everywhere(out, safe), fast, self.lane_by_lane)

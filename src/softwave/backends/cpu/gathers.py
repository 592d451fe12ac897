"""Loads whose addresses follow no pattern: one test for the wave, then a gather for each dword."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from ctypes import sizeof
from typing import TYPE_CHECKING

from softwave.backends.cpu.native_library import LDS_CAPACITY, WINDOWS, Window
from softwave.backends.llvm.emitter import vector_of
from softwave.lift.ir.access import Space
from softwave.lift.ir.graph import INT32, Node

if TYPE_CHECKING:
    from softwave.backends.cpu.kernel import WaveEmitter


class Gather:
    """`lane_by_lane` writes the same load with every check."""

    def __init__(
        self,
        out: WaveEmitter,
        load: Node,
        positions: Sequence[int],
        lane_by_lane: Callable[[], list[str]],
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
        return self._from_window() if space is Space.GLOBAL else self.lane_by_lane()

    def _fetch(self, base: str, offsets: str, spacing: int = 1) -> list[str]:
        out = self.out
        if self.size == 8 and self.load.attr.space is Space.GLOBAL:  # it may be a relaxed atomic
            whole = out.gather("i64", out.offset(base, offsets))
            words = [out.binary("lshr", whole, 8 * at) for at in self.positions]
        elif len(self.positions) == 1 and self.load.attr.space is Space.GLOBAL:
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

    def _of_active_lanes(self, offsets: str) -> str:
        """The others get offset 0, which is always safe."""
        return self.out.select(
            self.out.wide(self.load.args[1]), offsets, self.out.binary("and", offsets, 0)
        )

    def _holds_everywhere(self, test: str) -> str:
        return self.out.test("eq", self.out.cast("bitcast", test, f"i{self.out.width}"), -1)

    def _from_scratch(self) -> list[str]:
        out = self.out
        addresses = self._of_active_lanes(self.addresses)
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

        return out.either(self._holds_everywhere(safe), fast, self.lane_by_lane)

    def _from_window(self) -> list[str]:
        out = self.out
        index = next(out.windows) % WINDOWS
        window = out.member("windows", index * sizeof(Window))
        start = out.load("i64", window, 8)
        room = out.cast("zext", out.load("i32", out.offset(window, Window.room.offset), 8), "i64")
        offsets = self._of_active_lanes(out.binary("sub", self.addresses, out.splat(start)))

        def fast() -> list[str]:
            return self._fetch(
                out.cast("inttoptr", start, "ptr"), out.cast("trunc", offsets, self.dwords)
            )

        def slow() -> list[str]:
            out.store(self.addresses, out.member("addresses"), 64)
            out.helper("void", "sw_move_window", self.load, f"i32 {index}")
            return self.lane_by_lane()

        return out.either(
            self._holds_everywhere(out.test("ult", offsets, out.splat(room))), fast, slow
        )

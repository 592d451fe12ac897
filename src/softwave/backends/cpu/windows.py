"""Tests the addresses of an access that follows no pattern, for the whole wave at once."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

from softwave.backends.cpu.native_library import WINDOWS
from softwave.backends.llvm.emitter import vector_of
from softwave.ir.graph import INT32, Node

if TYPE_CHECKING:
    from softwave.backends.cpu.waves import WaveEmitter

RUN = 16  # lanes: a row of the usual square workgroup

Arm = Callable[[], list[str]]


class Places(NamedTuple):
    """Where each lane goes, in memory that is known to be reachable."""

    base: str
    offsets: str

    def run_starts(self, out: WaveEmitter) -> list[str]:
        firsts = (out.extract(self.offsets, lane) for lane in range(0, out.width, RUN))
        return [out.offset(self.base, first) for first in firsts]


def of_active_lanes(out: WaveEmitter, access: Node, offsets: str) -> str:
    """The others get offset 0, which is always safe."""
    return out.select(out.wide(access.args[1]), offsets, out.binary("and", offsets, 0))


def holds_everywhere(out: WaveEmitter, test: str) -> str:
    return out.test("eq", out.cast("bitcast", test, f"i{out.width}"), -1)


def are_in_runs(out: WaveEmitter, access: Node, places: Places) -> str:
    """Whether all lanes are active and in order, as they mostly are despite a division or clamp."""
    lanes = range(out.width)
    steps = vector_of("i32", (lane % RUN * access.attr.size for lane in lanes))
    firsts = out.shuffle(places.offsets, [lane & -RUN for lane in lanes])
    in_order = out.test("eq", out.binary("sub", places.offsets, firsts), steps)
    return holds_everywhere(out, out.binary("and", in_order, out.wide(access.args[1])))


def within_window(
    out: WaveEmitter, access: Node, move: Callable[[Places], list[str]], lane_by_lane: Arm
) -> list[str]:
    """Global addresses mostly lie in the stretch of memory that the access used last."""
    index, addresses = next(out.windows) % WINDOWS, out.wide(access.args[0])
    start, room = out.window(index)
    offsets = of_active_lanes(out, access, out.binary("sub", addresses, out.splat(start)))

    def fast() -> list[str]:
        narrow = out.cast("trunc", offsets, out.type_text(INT32, True))
        return move(Places(out.cast("inttoptr", start, "ptr"), narrow))

    def slow() -> list[str]:
        out.store(addresses, out.member("addresses"), 64)
        out.helper("void", "sw_refill_bounds", access, f"i32 {index}")
        return lane_by_lane()

    return out.either(holds_everywhere(out, out.test("ult", offsets, out.splat(room))), fast, slow)

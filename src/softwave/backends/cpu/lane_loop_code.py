"""Writes a lane loop as a function: scalar code, in a loop over the lanes.

An iteration that checks each of its addresses takes twice as long as one that does not, so the loop
is versioned. When a lane's trip count is known, it first tries the counted version, in which the
bounds checks of strided loads are hoisted out of the loop. As the loop stores nothing, a lane that
fails a check there simply starts again in the general version.

Varying inputs and results lie in rows on the stack, with an element for each lane.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial, reduce

from softwave.backends.cpu.lane_loops import (
    ExitTest,
    Induction,
    as_induction,
    find_exit_test,
    stride_of,
)
from softwave.backends.cpu.waves import (
    GROUP,
    ROW_ALIGNMENT,
    WAVE_NUMBER,
    WaveEmitter,
    group_member,
    keeps_running,
    load_bounds,
)
from softwave.backends.llvm.emitter import parts_by_whole
from softwave.backends.llvm.module import ALIGNED_LOOP
from softwave.backends.llvm.values import (
    I1,
    I8,
    I32,
    I64,
    PTR,
    TRUE,
    LlvmType,
    LlvmValue,
    parameters_for,
    scalar_type,
    vector,
)
from softwave.ir.graph import LaneLoop, Node
from softwave.ir.ops import Op
from softwave.ir.types import INT1

_BEYOND_ANY_BOUNDS = I64.constant((1 << 32) - 1)


def _stored_type(node: Node) -> LlvmType:
    return I8 if node.type is INT1 else scalar_type(node.type)


class _LoopWriter:
    """Writes a function from the loop's inputs to whether it ran to its end, and its results."""

    _lane: LlvmValue  # whose iterations are being written

    def __init__(self, caller: WaveEmitter, loop: LaneLoop) -> None:
        self.out, self.loop, self._lanes = caller.sibling(1), loop, caller.width
        self.out.parts = parts_by_whole(loop.nodes)
        self._bounds = {x: caller.claim_bounds() for x in loop.nodes if x.op is Op.LOAD}
        self._input_rows: dict[Node, LlvmValue] = {}
        self._result_rows: dict[Node, LlvmValue] = {}

    def write(self, name: str, parameters: list[LlvmValue]) -> None:
        out, loop = self.out, self.loop
        out.start("entry")
        out.values = dict(zip(loop.inputs, parameters, strict=True))
        wave = out.sibling(self._lanes)
        wave.body, wave.values = out.body, dict(out.values)
        self._input_rows = {x: self._new_row(x, wave.wide(x)) for x in loop.inputs if x.varying}
        self._result_rows = {
            node: self._new_row(node, wave.wide(loop.firsts[phi]))
            for node, phi in loop.results.items()
        }
        lanes = wave.mask_of(loop.firsts[loop.active])
        addresses = {load: as_induction(loop, load.address) for load in self._bounds}
        strided = {load: each for load, each in addresses.items() if each and each.stride}
        if strided and (exit_test := find_exit_test(loop)):
            lanes = self._write_counted(lanes, exit_test, strided)
        self._write_general(lanes)
        results = [self._load_row(node, row) for node, row in self._result_rows.items()]
        result = out.return_all([TRUE, *results])
        out.start("stopped")
        out.ret(result.zero)
        out.define_local(name, result, [GROUP, WAVE_NUMBER, *parameters])

    def _new_row(self, node: Node, value: LlvmValue) -> LlvmValue:
        out, element = self.out, _stored_type(node)
        row = out.alloca(vector(self._lanes, element), ROW_ALIGNMENT)
        out.store(out.cast("zext", value, element), row, ROW_ALIGNMENT)
        return row

    def _load_row(self, node: Node, row: LlvmValue) -> LlvmValue:
        stored = self.out.load(vector(self._lanes, _stored_type(node)), row, ROW_ALIGNMENT)
        return self.out.cast("trunc", stored, scalar_type(node.type))

    def _own_element(self, row: LlvmValue, node: Node) -> LlvmValue:
        size = _stored_type(node).bits // 8
        return self.out.offset(row, self.out.binary("mul", self._lane, size))

    def _store_results(self) -> None:
        for node, row in self._result_rows.items():
            value = self.out.cast("zext", self.out.operand(node), _stored_type(node))
            self.out.store(value, self._own_element(row, node))

    @contextmanager
    def _each_lane(self, lanes: LlvmValue, mostly_set: bool = False) -> Iterator[None]:
        out = self.out
        with out.each_lane(lanes, mostly_set) as self._lane:
            for node, row in self._input_rows.items():
                out.bind(node, out.load(scalar_type(node.type), self._own_element(row, node)))
            yield

    @contextmanager
    def _iterations(self, header: str, phis: list[Node]) -> Iterator[None]:
        """Encloses a loop's body, and carries the phis round it. The back edge must follow."""
        out, loop, before = self.out, self.loop, self.out.label
        firsts = {phi: out.operand(loop.firsts[phi]) for phi in phis if phi is not loop.active}
        out.jump(header)
        out.start(header)
        carried = {phi: out.phi((first, before)) for phi, first in firsts.items()}
        for phi, written in carried.items():
            out.bind(phi, written.value)
        out.bind(loop.active, TRUE)
        yield
        out.jump(f"{header}_latch")
        out.start(f"{header}_latch")
        for phi, written in carried.items():
            written.add(out.operand(loop.nexts[phi]), out.label)

    def _write_body(self, pointer_for: Callable[[Node], LlvmValue]) -> None:
        out = self.out
        for node in self.loop.nodes:
            if node.op is Op.LOAD:
                source = pointer_for(node)
                for part in out.parts.get(node, ()):
                    address = out.offset(source, part.position)
                    out.bind(part, out.load(scalar_type(part.type), address))
            elif node.op is Op.SELECT and node.condition is self.loop.active:
                out.bind(node, out.operand(node.if_true))  # so that LLVM sees a float recurrence
            elif node.op is Op.AND and node.lhs is self.loop.active:
                out.bind(node, out.operand(node.rhs))
            else:
                out.compute(node)

    def _sum(self, terms: Iterable[Node], less: LlvmValue | int = 0) -> LlvmValue:
        """Adds the uniform terms first, so that LLVM computes their sum once for all lanes."""
        first, *others = map(self.out.operand, sorted(terms, key=lambda term: term.varying))
        return reduce(partial(self.out.binary, "add"), others, self.out.binary("sub", first, less))

    def _back_edges_taken(self, test: ExitTest) -> LlvmValue:
        """Returns the lane's trip count less one, which is wrong if its counter wraps."""
        out, stride = self.out, abs(test.counter.stride)
        first, bound = self._sum(test.counter.terms), out.operand(test.bound)
        low, high = (first, bound) if test.counter.stride > 0 else (bound, first)
        gap = out.cast("zext", out.binary("sub", high, low), I64)
        gap = out.intrinsic("umin", gap, _BEYOND_ANY_BOUNDS)
        rounded = out.binary("add", gap, stride if test.is_inclusive else stride - 1)
        repeats = out.test(test.predicate, first, bound)
        return out.select(repeats, out.binary("udiv", rounded, stride), I64.constant(0))

    def _write_counted(
        self, lanes: LlvmValue, test: ExitTest, strided: dict[Node, Induction]
    ) -> LlvmValue:
        """Writes the counted version, and returns the lanes that must start again."""
        out, loop = self.out, self.loop
        bounds = {load: load_bounds(out, index) for load, index in self._bounds.items()}
        failed = out.alloca(I64, 8)
        out.store(I64.constant(0), failed)

        def checked(load: Node, terms: Iterable[Node], reach: LlvmValue | None = None) -> LlvmValue:
            start, room = bounds[load]
            offset = self._sum(terms, less=start)
            for each in (offset, out.binary("add", offset, reach)) if reach else (offset,):
                out.continue_if(out.test("ult", each, room), "failed")
            return out.offset(out.cast("inttoptr", start, PTR), offset)

        def pointer_for(load: Node) -> LlvmValue:
            if load in strided:
                distance = out.binary("mul", count.value, strided[load].stride)
                return out.offset(origins[load], distance)
            address = load.address
            return checked(load, address.args if address.op is Op.ADD else [address])

        with self._each_lane(lanes, mostly_set=True):
            back_edges = self._back_edges_taken(test)
            origins = {
                load: checked(load, address.terms, out.binary("mul", back_edges, address.stride))
                for load, address in strided.items()
            }
            trip_count, before = out.binary("add", back_edges, 1), out.label
            counters = {x: out.operand(first) for x, first in loop.firsts.items() if not x.varying}
            with self._iterations("counted", [x for x in loop.firsts if x not in counters]):
                count = out.phi((I64.constant(0), before))
                for phi, first in counters.items():
                    narrow = out.cast("trunc", count.value, first.type)
                    distance = out.binary("mul", narrow, stride_of(loop, phi))
                    out.bind(phi, out.binary("add", first, distance))
                self._write_body(pointer_for)
                next_count = out.binary("add nuw", count.value, 1)
            count.add(next_count, out.label)
            again = out.test("ne", next_count, trip_count)
            out.branch(again, "counted", "counted_exit", ALIGNED_LOOP)
            out.start("counted_exit")
            if abs(test.counter.stride) > 1 or test.is_inclusive:  # so the counter may wrap
                out.continue_if(out.test("eq", out.operand(loop.nexts[loop.active]), 0), "failed")
            self._store_results()
            out.jump("tried")
            out.start("failed")
            bit = out.binary("shl", I64.constant(1), self._lane)
            out.store(out.binary("or", out.load(I64, failed), bit), failed)
            out.jump("tried")
            out.start("tried")
        return out.load(I64, failed)

    def _write_general(self, lanes: LlvmValue) -> None:
        out, loop = self.out, self.loop
        stop = out.load(PTR, group_member(out, "stop"), 8)

        def pointer_for(load: Node) -> LlvmValue:
            address, active = out.operand(load.address), out.operand(load.active)
            start, room = bounds[load]

            def miss() -> list[LlvmValue]:
                mask = out.binary("shl", out.cast("zext", active, I64), self._lane)
                site = GROUP, mask, I32.constant(load.access.pc), WAVE_NUMBER
                access = address, I32.constant(load.access.size), I32.constant(self._bounds[load])
                return [out.call_cold(PTR, "sw_reach_past_bounds", *site, *access)]

            hits = out.test("ult", out.binary("sub", address, start), room)
            return out.either(hits, lambda: [out.cast("inttoptr", address, PTR)], miss)[0]

        with self._each_lane(lanes):
            bounds = {load: load_bounds(out, index) for load, index in self._bounds.items()}
            with self._iterations("general", list(loop.firsts)):
                out.continue_if(keeps_running(out, stop), "stopped")
                self._write_body(pointer_for)
            out.branch(out.operand(loop.nexts[loop.active]), "general", "general_exit")
            out.start("general_exit")
            self._store_results()


def write_lane_loop(out: WaveEmitter, node: Node) -> LlvmValue:
    """Returns whether the loop ran to its end, and was not stopped."""
    name, arguments = out.fresh("lane_loop"), [out.operand(arg) for arg in node.args]
    types = [I1, *(out.per_lane(scalar_type(each.type)) for each in node.loop.results)]
    _LoopWriter(out, node.loop).write(name, parameters_for(arguments))
    ended, *results = out.call_local(name, types, GROUP, WAVE_NUMBER, *arguments)
    for part in out.parts.get(node, ()):
        out.bind(part, results[part.position])
    return ended

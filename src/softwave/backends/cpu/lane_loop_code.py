"""The function that runs a lane loop.

A turn that tests each of its addresses takes twice as long as one that does not. So a lane whose
turns can be counted first tries a form that tests a walk through memory once. As the loop stores
nothing, a lane that strays from that form simply starts again in the general one.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial, reduce

from softwave.backends.cpu.lane_loops import LaneLoop, Limit, Progression
from softwave.backends.cpu.native_library import WINDOWS
from softwave.backends.cpu.vectors import VectorEmitter
from softwave.backends.llvm.emitter import parameters_for, parts_by_whole, split
from softwave.backends.llvm.module import ALIGNED_LOOP
from softwave.ir.graph import INT1, INT8, Node, Type

_PAST_ANY_WINDOW = (1 << 32) - 1


def _in_memory(node: Node) -> Type:
    return INT8 if node.type is INT1 else node.type


class _LoopWriter:
    """Writes a function from the inputs, as vectors, to whether it ended and its results."""

    lane: str
    inputs: dict[Node, str]  # the row of each
    outputs: dict[Node, str]

    def __init__(self, caller: VectorEmitter, node: Node, windows: Iterator[int]) -> None:
        self.out, self.lanes = caller.sibling(1), caller.width
        self.loop: LaneLoop = node.attr
        self.windows = {x: next(windows) % WINDOWS for x in self.loop.nodes if x.op == "load"}
        self.out.parts = parts_by_whole(self.loop.nodes)

    def _vector(self, type: Type) -> str:
        return f"<{self.lanes} x {type}>"

    def _new_row(self, node: Node, vector: str) -> str:
        """Memory that holds the vector, for one lane at a time to use."""
        out, type_text = self.out, self._vector(_in_memory(node))
        row = out.emit("ptr", f"alloca {type_text}, align 64")
        out.store(out.cast("zext", vector, type_text), row, 64)
        return row

    def _element(self, row: str, node: Node) -> str:
        return self.out.offset(row, self.out.binary("mul", self.lane, _in_memory(node).bits // 8))

    def write(self, name: str, parameters: list[str]) -> None:
        out, loop = self.out, self.loop
        out.start("entry")
        wide = out.sibling(self.lanes)
        wide.continue_from(out)
        wide.operands = dict(zip(loop.inputs, parameters, strict=True))
        out.operands = dict(wide.operands)
        self.inputs = {x: self._new_row(x, wide.wide(x)) for x in loop.inputs if x.varying}
        self.outputs = {
            node: self._new_row(node, wide.wide(loop.firsts[phi]))
            for node, phi in loop.results.items()
        }
        lanes = out.cast("zext", wide.bits_of(loop.firsts[loop.active]), "i64")
        addresses = {load: loop.progression(load.args[0]) for load in self.windows}
        walks = {load: address for load, address in addresses.items() if address and address.step}
        if walks and (limit := loop.limit()):
            lanes = self._try_counted(lanes, limit, walks)
        self._run_general(lanes)
        results = [
            out.cast("trunc", out.load(self._vector(_in_memory(x)), row, 64), self._vector(x.type))
            for x, row in self.outputs.items()
        ]
        result = out.give_back(["i1 true", *results])
        out.start("stopped")
        out.do(f"ret {result} zeroinitializer")
        out.define_local(name, result, ["ptr %group", "i32 %wave", *parameters])

    @contextmanager
    def _each_lane(self, lanes: str, mostly_set: bool = False) -> Iterator[None]:
        out = self.out
        with out.each_lane(lanes, mostly_set) as self.lane:
            for node, row in self.inputs.items():
                out.bind(node, out.load(node.type.name, self._element(row, node)))
            yield

    def _sum(self, terms: Iterable[Node], less: str | int = 0) -> str:
        """What all lanes share is added first, so that LLVM computes it once."""
        first, *others = map(self.out.operand, sorted(terms, key=lambda term: term.varying))
        return reduce(partial(self.out.binary, "add"), others, self.out.binary("sub", first, less))

    def _repeats(self, limit: Limit) -> str:
        """How often the lane goes round again, unless its counter steps over the bound."""
        out, step = self.out, abs(limit.counter.step)
        first, bound = self._sum(limit.counter.terms), out.operand(limit.bound)
        low, high = (first, bound) if limit.counter.step > 0 else (bound, first)
        gap = out.cast("zext", out.binary("sub", high, low), "i64")
        gap = out.intrinsic("umin", gap, f"i64 {_PAST_ANY_WINDOW}")
        rounded = out.binary("add", gap, step if limit.is_inclusive else step - 1)
        goes_round = out.test(limit.predicate, first, bound)
        return out.select(goes_round, out.binary("udiv", rounded, step), "i64 0")

    def _try_counted(self, lanes: str, limit: Limit, walks: dict[Node, Progression]) -> str:
        """Gives the lanes that strayed."""
        out, loop = self.out, self.loop
        windows = {load: out.window(index) for load, index in self.windows.items()}
        strayed = out.emit("ptr", "alloca i64")
        out.store("i64 0", strayed)

        def within(load: Node, terms: Iterable[Node], reach: str | None = None) -> str:
            start, room = windows[load]
            place = self._sum(terms, less=start)
            for each in (place, out.binary("add", place, reach)) if reach else (place,):
                out.go_on_if(out.test("ult", each, room), "strayed")
            return out.offset(out.cast("inttoptr", start, "ptr"), place)

        def pointer(load: Node) -> str:
            if load in walks:
                return out.offset(origins[load], out.binary("mul", "i64 %count", walks[load].step))
            address = load.args[0]
            return within(load, address.args if address.op == "add" else [address])

        with self._each_lane(lanes, mostly_set=True):
            repeats = self._repeats(limit)
            origins = {
                load: within(load, walk.terms, out.binary("mul", repeats, walk.step))
                for load, walk in walks.items()
            }
            turns, before = out.binary("add", repeats, 1), out.label
            stepping = {x: out.operand(first) for x, first in loop.firsts.items() if not x.varying}
            with self._turns("counted", [x for x in loop.firsts if x not in stepping]):
                out.do(f"%count = phi i64 [0, %{before}], [%next_count, %counted_end]")
                for phi, first in stepping.items():
                    count = out.cast("trunc", "i64 %count", phi.type.name)
                    way = out.binary("mul", count, loop.step(phi))
                    out.bind(phi, out.binary("add", first, way))
                self._compute(pointer)
                out.do("%next_count = add nuw i64 %count, 1")
            again = out.test("ne", "i64 %next_count", turns)
            out.do(f"br {again}, label %counted, label %counted_over, {ALIGNED_LOOP}")
            out.start("counted_over")
            if abs(limit.counter.step) > 1 or limit.is_inclusive:  # so the counter may wrap
                out.go_on_if(out.test("eq", out.operand(loop.nexts[loop.active]), 0), "strayed")
            self._store_results()
            out.do("br label %tried")
            out.start("strayed")
            bit = out.binary("shl", "i64 1", self.lane)
            out.store(out.binary("or", out.load("i64", strayed), bit), strayed)
            out.do("br label %tried")
            out.start("tried")
        return out.load("i64", strayed)

    def _run_general(self, lanes: str) -> None:
        out, loop = self.out, self.loop
        stop = out.load("ptr", out.member("stop"), 8)

        def pointer(load: Node) -> str:
            (address, wanted), (start, room) = map(out.operand, load.args), windows[load]

            def checked() -> list[str]:
                mask = out.binary("shl", out.cast("zext", wanted, "i64"), self.lane)
                site = "ptr %group", mask, f"i32 {load.attr.pc}", "i32 %wave"
                access = address, f"i32 {load.attr.size}", f"i32 {self.windows[load]}"
                return [out.call_rarely("ptr", "sw_reach_past_window", *site, *access)]

            inside = out.test("ult", out.binary("sub", address, start), room)
            return out.either(inside, lambda: [out.cast("inttoptr", address, "ptr")], checked)[0]

        with self._each_lane(lanes):
            windows = {load: out.window(index) for load, index in self.windows.items()}
            with self._turns("turn", list(loop.firsts)):
                out.go_on_if(out.test("eq", out.load("i32", stop, 4, "volatile "), 0), "stopped")
                self._compute(pointer)
            out.branch(out.operand(loop.nexts[loop.active]), "turn", "turns_over")
            out.start("turns_over")
            self._store_results()

    @contextmanager
    def _turns(self, label: str, phis: list[Node]) -> Iterator[None]:
        """Carries the phis round the caller's code, which it must end with a branch to `label`."""
        out, loop, before = self.out, self.loop, self.out.label
        firsts = {phi: out.operand(loop.firsts[phi]) for phi in phis if phi is not loop.active}
        out.do(f"br label %{label}")
        out.start(label)
        phi_lines = range(len(out.lines), len(out.lines) + len(firsts))
        for phi, first in firsts.items():
            out.bind(phi, out.phi((first, before)))
        out.bind(loop.active, "i1 true")
        yield
        out.do(f"br label %{label}_end")
        out.start(f"{label}_end")
        for phi, line in zip(firsts, phi_lines, strict=True):
            out.lines[line] += f", [{split(out.operand(loop.nexts[phi]))[1]}, %{out.label}]"

    def _compute(self, pointer: Callable[[Node], str]) -> None:
        out = self.out
        for node in self.loop.nodes:
            if node.op == "load":
                source = pointer(node)
                for part in out.parts.get(node, ()):
                    out.bind(part, out.load(part.type.name, out.offset(source, part.attr)))
            elif node.op in ("select", "and") and node.args[0] is self.loop.active:
                out.bind(node, out.operand(node.args[1]))  # so that LLVM sees a float go round
            else:
                out.compute(node)

    def _store_results(self) -> None:
        for node, row in self.outputs.items():
            value = self.out.cast("zext", self.out.operand(node), _in_memory(node).name)
            self.out.store(value, self._element(row, node))


def write_lane_loop(out: VectorEmitter, node: Node, windows: Iterator[int]) -> str:
    """Gives whether the loop came to its end, and was not stopped."""
    name, arguments = out.fresh("lane_loop"), [out.operand(arg) for arg in node.args]
    types = ["i1", *(out.type_text(each.type, True) for each in node.attr.results)]
    _LoopWriter(out, node, windows).write(name, parameters_for(arguments))
    ended, *results = out.call_local(name, types, "ptr %group", "i32 %wave", *arguments)
    for part in out.parts.get(node, ()):
        out.bind(part, results[part.attr])
    return ended

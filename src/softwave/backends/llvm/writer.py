"""Writes a whole function of the IR: its blocks, phis, branches and the routines that it calls."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Sequence

from softwave.backends.llvm.emitter import Emitter, parameters_for, parts_by_whole, split
from softwave.backends.llvm.module import Module
from softwave.ir.access import Space
from softwave.ir.graph import ACCESSES, ACROSS_LANES, EFFECTS, Block, Exit, Function, Node
from softwave.ir.passes.rebuild import Lowering, rebuild
from softwave.ir.routine import Routine

# Values that are written out wherever they are used.
LEAVES = frozenset({"const", "undef", "lanes", "lane", "input", "launch_word"})
_MOST_INLINED_NODES = 1200  # for all the calls of one routine
_MANY_STACK_ACCESSES = 100


class LaneEmitter(Emitter, ABC):
    """Adds what crosses lanes, and calls."""

    lowering: Lowering

    def __init__(self, module: Module, width: int, wave_size: int) -> None:
        super().__init__(module, width)
        self.wave_size = wave_size
        self.parts: dict[Node, list[Node]] = {}
        self.calls: Counter[Routine] = Counter()
        self._bodies: dict[Routine, Function] = {}

    @abstractmethod
    def sibling(self, width: int) -> LaneEmitter:
        """An emitter of the same kind, for another function."""

    @abstractmethod
    def leaf(self, node: Node) -> str: ...

    @abstractmethod
    def across_lanes(self, node: Node) -> str: ...

    def fetch(self, node: Node) -> str:
        if node.op in LEAVES and node not in self.operands:
            self.nearby[node] = self.leaf(node)
            return self.nearby[node]
        return self.operands[node]

    def bind(self, node: Node, operand: str) -> None:
        self.operands[node] = operand

    def compute(self, node: Node) -> None:
        if node.op == "call":
            results = self.apply(node.attr, [self.wide(arg) for arg in node.args])
            for part in self.parts[node]:
                self.bind(part, results[part.attr])
        elif node.op in ACROSS_LANES:
            self.bind(node, self.across_lanes(node))
        elif node.op not in LEAVES and node.op not in ("part", "param"):
            self.bind(node, self.pure(node))

    def _body(self, routine: Routine) -> Function:
        if routine not in self._bodies:
            self._bodies[routine] = routine.build(self.wave_size)
            rebuild(self._bodies[routine], self.lowering)
        return self._bodies[routine]

    def _expand(self, body: Function, arguments: Sequence[str]) -> list[str]:
        nodes = body.blocks[0].nodes
        self.parts.update(parts_by_whole(nodes))
        self.calls = Counter(node.attr for node in nodes if node.op == "call")
        self.operands.update((node, arguments[node.attr]) for node in nodes if node.op == "param")
        for node in nodes:
            self.compute(node)
        return [self.wide(result) for result in body.results]

    def apply(self, routine: Routine, arguments: Sequence[str]) -> list[str]:
        body = self._body(routine)
        calls = self.calls[routine]
        if calls <= 1 or calls * len(body.blocks[0].nodes) <= _MOST_INLINED_NODES:
            inner = self.sibling(self.width)
            inner.continue_from(self)
            return inner._expand(body, arguments)
        if routine.name not in self.module.definitions:
            inner, parameters = self.sibling(self.width), parameters_for(arguments)
            result = inner.give_back(inner._expand(body, parameters))
            inner.define_local(routine.name, result, parameters)
        types = [self.type_text(result.type, True) for result in body.results]
        return self.call_local(routine.name, types, *arguments)


class BlockWriter(ABC):
    """Walks the scheduled blocks. A back end supplies the effects and the other exits."""

    def __init__(self, out: LaneEmitter, function: Function, placed: dict[Block, list[Node]]):
        self.out = out
        self.function = function
        self.placed = placed
        self.block = function.blocks[0]
        nodes = [node for each in placed.values() for node in each]
        out.parts = parts_by_whole(nodes)
        out.calls = Counter(node.attr for node in nodes if node.op == "call")
        # Such a build keeps every variable on the stack, so optimising is slow and gains little.
        on_stack = sum(node.op in ACCESSES and node.attr.space is Space.SCRATCH for node in nodes)
        self.is_debug_build = on_stack > max(_MANY_STACK_ACCESSES, len(nodes) // 24)
        self._incoming: dict[Node, list[str]] = {}

    @abstractmethod
    def effect(self, node: Node) -> None: ...

    @abstractmethod
    def leave(self, block: Block) -> None:
        """Writes an exit that is not a jump, a branch or a switch."""

    def after_node(self) -> None:  # noqa: B027
        pass

    def before_exit(self, block: Block) -> None:  # noqa: B027
        pass

    def enter(self, block: Block) -> None:  # noqa: B027
        pass

    def label_of(self, block: Block) -> str:
        return f"b{block.index}"

    def write_blocks(self) -> None:
        out = self.out
        phi_lines: dict[Node, int] = {}
        for block in self.function.blocks:
            self.block = block
            out.nearby = {}
            out.start(self.label_of(block))
            phis = {}
            for phi in block.phis:
                phi_lines[phi] = len(out.lines)
                type_text = out.type_text(phi.type, phi.varying)
                phis[phi] = out.emit(type_text, f"phi {type_text} ")
            self.enter(block)
            for phi, operand in phis.items():
                out.bind(phi, operand)
            for node in self.placed[block]:
                (self.effect if node.op in EFFECTS else out.compute)(node)
                self.after_node()
            self.before_exit(block)
            self._exit(block)
        for phi, line in phi_lines.items():
            out.lines[line] += ", ".join(self._incoming[phi])

    def feed_phis(self, block: Block) -> None:
        """To be called in the LLVM block that then branches."""
        out = self.out
        for successor in block.successors:
            position = successor.predecessors.index(block)
            for phi in successor.phis:
                fetch: Callable[[Node], str] = out.wide if phi.varying else out.operand
                value = split(fetch(phi.args[position]))[1]
                self._incoming.setdefault(phi, []).append(f"[{value}, %{out.label}]")

    def _exit(self, block: Block) -> None:
        if block.exit not in (Exit.JUMP, Exit.BRANCH, Exit.SWITCH):
            self.leave(block)
            return
        out, labels = self.out, [self.label_of(each) for each in block.successors]
        self.feed_phis(block)
        if not block.condition:
            out.do(f"br label %{labels[0]}")
        elif block.exit is Exit.BRANCH:
            checks = block.successors[1].exit is Exit.BAD_JUMP
            out.branch(out.operand(block.condition), labels[0], labels[1], likely=checks)
        else:
            pairs = zip(block.cases, labels, strict=False)
            cases = " ".join(f"{block.condition.type} {case}, label %{to}" for case, to in pairs)
            out.do(f"switch {out.operand(block.condition)}, label %{labels[-1]} [{cases}]")

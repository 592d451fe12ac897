"""The quick form of a kernel: each block is a table of steps, and every value is in the frame.

LLVM is slow over wide vectors, and here it sees each kind of step once, however long the kernel.
A step is a row of dwords: its kind, its number if it has one, and where its values are.
"""

from __future__ import annotations

import struct
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import count
from typing import Any, NamedTuple

from softwave.backends.cpu.kernel import KernelWriter
from softwave.backends.cpu.lowering import Pattern, lower_operation
from softwave.backends.cpu.waves import WaveEmitter
from softwave.backends.llvm.emitter import parts_by_whole
from softwave.ir.graph import ACCESSES, EFFECTS, INT64, VOID, Block, Node, Type
from softwave.ir.passes.rebuild import rebuild
from softwave.ir.passes.schedule import schedule
from softwave.lift.registers import is_vector

_RUN = "run_steps"
_PARAMETERS = ["ptr %group", "i32 %wave", "ptr %frame", "ptr %wave_scratch"]


class _Value(NamedTuple):
    type: Type
    varying: bool
    position: int = 0  # of a part


class _Kind(NamedTuple):
    """All that a step's code depends on. Besides the IR's ops, there are `copy` and `return`."""

    op: str
    result: _Value
    attr: Any = None
    args: tuple[_Value, ...] = ()
    parts: tuple[_Value, ...] = ()


def _value(node: Node) -> _Value:
    return _Value(node.type, node.varying)


def _numbered(node: Node) -> tuple[Any, int | None]:
    """The attribute, and apart from it a number in which steps of one kind may differ."""
    if node.op in ACCESSES:
        return node.attr._replace(pc=0, second=False), node.attr.pc
    if node.op == "probe":
        return node.attr._replace(site=0), node.attr.site
    return (None, node.attr) if node.op == "launch_word" else (node.attr, None)


class _Table:
    def __init__(self, lanes: int) -> None:
        self.words: list[int] = []
        self.kinds: dict[_Kind, int] = {}
        self.frame_bytes = 0
        self._lanes = lanes
        self._slots: dict[object, int] = {}
        self._free: dict[int, list[int]] = defaultdict(list)  # by size

    def _size(self, value: _Value) -> int:
        return max(self._lanes * value.type.bits // 8, 8) if value.varying else 8

    def _slot(self, owner: object, value: _Value, passing: bool = False) -> int:
        if owner not in self._slots:
            size = self._size(value)
            if passing and self._free[size]:
                self._slots[owner] = self._free[size].pop()
            else:
                self._slots[owner] = self.frame_bytes + -self.frame_bytes % min(size, 64)
                self.frame_bytes = self._slots[owner] + size
        return self._slots[owner]

    def _place(self, node: Node, passing: bool = False) -> int:
        return self._slot(node, _value(node), passing)

    def _add(self, kind: _Kind, *words: int) -> None:
        self.words += [self.kinds.setdefault(kind, len(self.kinds)), *words]

    def _copy(self, source: int, given: _Value, target: int, wanted: _Value) -> None:
        self._add(_Kind("copy", wanted, args=(given,)), source, target)

    def _step(self, node: Node, parts: Sequence[Node], lasting: set[Node]) -> None:
        value, sources = _value(node), [self._place(arg) for arg in node.args]
        outputs = [node] * (node.type is not VOID and node.op != "set") + [*parts]
        targets = [self._place(each, each not in lasting) for each in outputs]
        if node.op in ("get", "set"):
            held = _Value(node.type, is_vector(node.attr))
            register = self._slot(node.attr, held)
            if node.op == "get":
                self._copy(register, held, targets[0], value)
            else:
                self._copy(sources[0], _value(node.args[0]), register, held)
        elif node.op in ("const", "undef"):
            high, low = divmod(node.attr or 0, 1 << 32)
            self._add(_Kind("const", _Value(INT64, False)), low, high, *targets)
        else:
            attr, number = _numbered(node)
            pieces = tuple(_Value(part.type, part.varying, part.attr) for part in parts)
            kind = _Kind(node.op, value, attr, tuple(map(_value, node.args)), pieces)
            self._add(kind, *([] if number is None else [number & 0xFFFF_FFFF]), *sources, *targets)

    def add_blocks(self, placed: dict[Block, list[Node]]) -> dict[Block, int]:
        """Gives where the steps of each start."""
        parts = parts_by_whole(node for nodes in placed.values() for node in nodes)
        steps = {block: [x for x in nodes if x.op != "part"] for block, nodes in placed.items()}
        home = {x: block for block in steps for step in steps[block] for x in (step, *parts[step])}
        # The other values are of use within one block only, and then give up their slots.
        lasting = {block.condition for block in steps if block.condition}
        for block, nodes in steps.items():
            lasting.update(each for phi in block.phis for each in (phi, *phi.args))
            lasting.update(x for node in nodes for x in node.args if home.get(x) is not block)
        starts = {}
        for block, nodes in steps.items():
            starts[block] = len(self.words)
            for phi in block.phis:
                self._copy(self._incoming(phi), _value(phi), self._place(phi), _value(phi))
            last_user = {arg: node for node in nodes for arg in node.args if arg not in lasting}
            for node in nodes:
                self._step(node, parts[node], lasting)
                for arg in dict.fromkeys(node.args):
                    if last_user.get(arg) is node:
                        self._free[self._size(_value(arg))].append(self._slots[arg])
            self._leave(block)
        return starts

    def _incoming(self, phi: Node) -> int:
        """A slot of its own, as all of a block's phis change at once."""
        return self._slot((phi, "incoming"), _value(phi))

    def _leave(self, block: Block) -> None:
        for successor in block.successors:
            position = successor.predecessors.index(block)
            for phi in successor.phis:
                arg = phi.args[position]
                self._copy(self._place(arg), _value(arg), self._incoming(phi), _value(phi))
        tested = [block.condition] if block.condition else []
        kind = _Kind("return", _Value(VOID, False), args=tuple(map(_value, tested)))
        self._add(kind, *map(self._place, tested))


class _StepEmitter(WaveEmitter):
    """Writes the function that runs steps, from a given one to the end of its block."""

    _number: str
    _positions: Iterator[int]

    def site_of(self, node: Node) -> str:
        return self._number

    def slot(self, owner: Node | int) -> str:
        return self.offset("ptr %frame", self._word())

    def bind(self, node: Node, operand: str) -> None:
        self.operands[node] = operand

    def fetch(self, node: Node) -> str:
        return self.operands[node]

    def _word(self, type_text: str = "i32") -> str:
        return self.load(type_text, self.offset("ptr %step", 4 * next(self._positions)), 4)

    def write(self, kinds: Sequence[_Kind]) -> None:
        self.start("entry")
        self.load_fields()
        self.do("br label %next")
        self.start("next")
        phi_line = len(self.lines)
        self.do("%step = phi ptr [%first, %entry]")
        cases = " ".join(f"i32 {number}, label %kind{number}" for number in range(len(kinds)))
        self.do(f"switch {self.load('i32', 'ptr %step', 4)}, label %kind0 [{cases}]")
        for number, kind in enumerate(kinds):
            self.start(f"kind{number}")
            self.nearby, self._positions = {}, count(1)
            self._write_kind(kind)
            if kind.op != "return":
                following = self.offset("ptr %step", 4 * next(self._positions))
                self.lines[phi_line] += f", [{following.split()[1]}, %{self.label}]"
                self.do("br label %next")
        self.define_local(_RUN, "i64", [*_PARAMETERS, "ptr %first"])

    def _write_kind(self, kind: _Kind) -> None:
        def stand_in(value: _Value, op: str, *args: Node, attr: Any = None) -> Node:
            return Node(op, value.type, args, attr, value.varying, 0)

        if kind.op in ACCESSES or kind.op in ("probe", "launch_word"):
            self._number = self._word()
        args = [stand_in(each, "param") for each in kind.args]
        self.operands = {arg: self.restore(arg, arg) for arg in args}
        if kind.op == "return":
            self.do(f"ret {self.cast('zext', self.operand(args[0]), 'i64') if args else 'i64 0'}")
            return
        node = stand_in(kind.result, kind.op, *args, attr=kind.attr)
        self.parts = {node: [stand_in(x, "part", node, attr=x.position) for x in kind.parts]}
        self._compute(node)
        for output in [node] * (node.type is not VOID) + self.parts[node]:
            self.save(output, self.operands[output])

    def _compute(self, node: Node) -> None:
        if node.op == "const":
            self.bind(node, self._word("i64"))
            next(self._positions)
        elif node.op == "copy":
            self.bind(node, self.arguments(node)[0])
        elif node.op == "launch_word":
            word = self.offset(self.field("launch"), self._number)
            self.bind(node, self.load(node.type.name, word))
        elif node.op in ("lanes", "input"):
            self.bind(node, self.leaf(node))
        elif node.op in EFFECTS:
            self.effect(node, None)
        else:
            self.compute(node)


class StepWriter(KernelWriter):
    """Only the branches and the pauses are compiled as in an optimised kernel."""

    def lower(self) -> dict[Node, Pattern]:
        rebuild(self.function, lower_operation)
        return {}

    def place(self) -> dict[Block, list[Node]]:
        self._table = _Table(self.function.wave_size)
        self._starts = self._table.add_blocks(schedule(self.function))
        for block in self.function.blocks:
            block.phis = []
            if block.condition:
                block.condition = self.function.new_node("param", block.condition.type, ())
        return {block: [block.condition] if block.condition else [] for block in self._starts}

    def write_blocks(self) -> None:
        super().write_blocks()
        out, words = self.out, self._table.words
        text = "\\" + struct.pack(f"<{len(words)}I", *words).hex("\\")
        definition = f'@steps = private constant [{4 * len(words)} x i8] c"{text}", align 4'
        out.module.definitions["steps"] = definition
        runner = _StepEmitter(out.module, out.width, out.wave_size, out.level)
        runner.releases = out.releases
        runner.write(list(self._table.kinds))

    def frame_bytes(self) -> int:
        return self._table.frame_bytes + -self._table.frame_bytes % 64

    def before_exit(self, block: Block) -> None:
        out = self.out
        arguments = ", ".join([*_PARAMETERS, out.offset("ptr @steps", 4 * self._starts[block])])
        result = out.emit("i64", f"call fastcc i64 @{_RUN}({arguments})")
        if block.condition:
            out.bind(block.condition, out.cast("trunc", result, block.condition.type.name))
        super().before_exit(block)

"""Pure nodes as one CUDA thread sees them. In wave64 it holds its own lane and the one 32 above."""

from __future__ import annotations

from collections.abc import Sequence

from softwave.backends.cuda.parameters import WARP
from softwave.backends.llvm.emitter import literal, split, vector_of
from softwave.backends.llvm.lowering import expand_missing_op
from softwave.backends.llvm.writer import LaneEmitter
from softwave.ir.builder import Builder
from softwave.ir.graph import FLOAT, INT1, INT32, Function, Node

_WHOLE_WARP = "i32 -1"
_SHUFFLE = "llvm.nvvm.shfl.sync.idx.i32"
_FLOAT_BITS = {"half": 16, "float": 32, "double": 64}
_FROM_FLOAT = {  # ops that one instruction does, and LLVM would spell out
    ("rough_rsqrt", FLOAT): "llvm.nvvm.rsqrt.approx.ftz.f",
    ("fptosi", INT32): "llvm.nvvm.f2i.rz",
    ("fptoui", INT32): "llvm.nvvm.f2ui.rz",
}


def _instruction(node: Node) -> str | None:
    name = _FROM_FLOAT.get((node.op, node.type))
    return name if name and node.args[0].type is FLOAT else None


def lower_operation(builder: Builder, node: Node) -> Node:
    return node if _instruction(node) else expand_missing_op(builder, node)


def drop_needless_quieting(function: Function) -> None:
    """The card's f32 minimum and maximum treat all NaNs alike."""
    for node in function.nodes():
        if node.op in ("fmin", "fmax") and node.type is FLOAT:
            a, b = (arg.args[0] if arg.op == "quiet" else arg for arg in node.args)
            if a is not b and "const" not in (a.op, b.op):  # which LLVM might fold
                function.edit(node, node.op, a, b)


class ThreadEmitter(LaneEmitter):
    lowering = staticmethod(lower_operation)

    def sibling(self, width: int) -> ThreadEmitter:
        return ThreadEmitter(self.module, width, self.wave_size)

    def special(self, register: str, type_text: str = "i32") -> str:
        return self.call(type_text, f"llvm.nvvm.read.ptx.sreg.{register}")

    def elements(self, value: str) -> list[str]:
        return [self.extract(value, index) for index in range(self.width)]

    def from_elements(self, elements: Sequence[str]) -> str:
        return self.assemble(elements) if self.width > 1 else elements[0]

    def operation(self, node: Node, values: list[str], result: str) -> str:
        if not (name := _instruction(node)):
            return super().operation(node, values, result)
        inputs = self.elements(values[0]) if node.varying else values
        outputs = [self.call(node.type.name, name, each) for each in inputs]
        return self.from_elements(outputs) if node.varying else outputs[0]

    def lanes(self) -> str:
        own = self.binary("and", self.special("tid.x"), WARP - 1)
        if self.width == 1:
            return own
        return self.binary("or", self.splat(own), vector_of("i32", (0, WARP)))

    def _bits_of_mask(self, mask: str) -> str:
        lanes = self.cast("zext", self.lanes(), split(self.splat(mask))[0])
        shifted = self.binary("lshr", self.splat(mask), lanes)
        return self.cast("trunc", shifted, self.type_text(INT1, True))

    def leaf(self, node: Node) -> str:
        if node.op == "lane":
            return self.lanes()
        values = node.attr
        if node.type is INT1:
            mask = sum(value << lane for lane, value in enumerate(values))
            return self._bits_of_mask(f"i{self.wave_size} {mask}")
        if node.type is INT32 and all(each == values[0] ^ n for n, each in enumerate(values)):
            return self.binary("xor", self.lanes(), values[0])
        entries = ", ".join(f"{node.type} {literal(node.type, each)}" for each in values)
        name = self.module.table(f"addrspace(1) constant [{len(values)} x {node.type}] [{entries}]")
        size = node.type.bits // 8
        places = self.elements(self.binary("mul", self.lanes(), size))
        pointers = [self.offset(f"ptr addrspace(1) @{name}", place) for place in places]
        return self.from_elements([self.load(node.type.name, each, size) for each in pointers])

    def from_thread(self, value: str, thread: str) -> str:
        """A shuffle moves 32 bits."""
        type_text = split(value)[0]
        bits = _FLOAT_BITS.get(type_text) or int(type_text[1:])
        raw = self.cast("bitcast", value, f"i{bits}")
        if bits == 64:
            halves = [
                self.cast("trunc", each, "i32") for each in (raw, self.binary("lshr", raw, 32))
            ]
            moved = self.pack(*(self.from_thread(half, thread) for half in halves))
        else:
            word = self.cast("zext", raw, "i32")
            word = self.call("i32", _SHUFFLE, _WHOLE_WARP, word, thread, "i32 31")
            moved = self.cast("trunc", word, f"i{bits}")
        return self.cast("bitcast", moved, type_text)

    def _from_lane(self, value: str, source: str) -> str:
        """From the thread that holds the source lane, and from the right one of its elements."""
        moved = [self.from_thread(each, source) for each in self.elements(value)]
        return self.select(self.test("ult", source, WARP), *moved) if self.width > 1 else moved[0]

    def any(self, bits: str) -> str:
        first, *others = self.elements(bits)
        either = self.binary("or", first, others[0]) if others else first
        return self.call("i1", "llvm.nvvm.vote.any.sync", _WHOLE_WARP, either)

    def across_lanes(self, node: Node) -> str:
        first, *others = node.args
        match node.op:
            case "ballot":
                name = "llvm.nvvm.vote.ballot.sync"
                bits = self.elements(self.wide(first))
                votes = [self.call("i32", name, _WHOLE_WARP, bit) for bit in bits]
                return self.pack(*votes) if self.width > 1 else votes[0]
            case "any":
                return self.any(self.wide(first))
            case "lanebit":
                return self._bits_of_mask(self.operand(first))
            case "read_lane":
                return self._from_lane(self.wide(first), self.operand(others[0]))
            case "write_lane":
                chosen = self.test("eq", self.lanes(), self.wide(others[1]))
                return self.select(chosen, self.wide(others[0]), self.wide(first))
        sources = self.elements(self.wide(others[0]))
        return self.from_elements([self._from_lane(self.wide(first), each) for each in sources])

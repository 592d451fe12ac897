"""Pure nodes as x86 vector code: one element for each lane of the wave."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from ctypes import sizeof

from softwave.backends.cpu.lowering import lower_operation
from softwave.backends.cpu.native_library import Group, Window
from softwave.backends.llvm.emitter import literal, mangled, parameters_for, split, vector_of
from softwave.backends.llvm.module import Module
from softwave.backends.llvm.writer import LaneEmitter
from softwave.ir.graph import FLOAT, HALF, INT1, INT16, INT32, Node
from softwave.lift.values import float_bits

_SIGN_OPS = {"fneg": ("xor", 0x8000), "fabs": ("and", 0x7FFF)}


class VectorEmitter(LaneEmitter):
    lowering = staticmethod(lower_operation)

    def __init__(self, module: Module, width: int, wave_size: int, level: int) -> None:
        super().__init__(module, width, wave_size)
        self.level = level

    def sibling(self, width: int) -> VectorEmitter:
        return VectorEmitter(self.module, width, self.wave_size, self.level)

    def leaf(self, node: Node) -> str:
        return vector_of(node.type.name, (literal(node.type, each) for each in node.attr))

    def call_rarely(self, result: str, name: str, *arguments: str) -> str:
        """Through a function that saves the registers, so that the caller need not spill them."""
        wrapper = f"preserve_mostcc {result} @{name}_rarely"
        if f"{name}_rarely" not in self.module.definitions:
            inner, parameters = self.sibling(1), parameters_for(arguments)
            inner.do(f"ret {inner.call(result, name, *parameters)}")
            signature = f"internal {wrapper}({', '.join(parameters)})"
            self.module.define(f"{name}_rarely", signature, inner.lines, "noinline cold")
        return self.emit(result, f"call {wrapper}({', '.join(arguments)})")

    @contextmanager
    def each_lane(self, mask: str, mostly_set: bool = False) -> Iterator[str]:
        """A loop over the set bits of an i64. Gives the lane.

        With `mostly_set` it counts, as that gives the lane sooner after a mispredicted branch.
        """
        before, head = self.label, self.fresh("lane")
        end, over, rest = f"{head}_end", f"{head}_over", f"i64 %{head}_rest"
        self.branch(self.test("ne", mask, 0), head, over)
        self.start(head)
        left = self.phi((mask, before), (rest, end))
        if mostly_set:
            lane = self.phi(("i64 0", before), (f"i64 %{head}_next", end))
            self.branch(self.cast("trunc", left, "i1"), f"{head}_set", end, likely=True)
            self.start(f"{head}_set")
        else:
            lane = self.intrinsic("cttz", left, "i1 true")
        with self.aside():
            yield lane
        self.do(f"br label %{end}")
        self.start(end)
        if mostly_set:
            self.do(f"%{head}_next = add {lane}, 1\n%{head}_rest = lshr {left}, 1")
        else:
            self.do(f"%{head}_below = sub {left}, 1\n%{head}_rest = and {left}, %{head}_below")
        self.branch(self.test("ne", rest, 0), head, over)
        self.start(over)

    def member(self, name: str, offset: int = 0) -> str:
        return self.offset("ptr %group", getattr(Group, name).offset + offset)

    def window(self, index: int) -> tuple[str, str]:
        """Its start and its room."""
        window = self.member("windows", index * sizeof(Window))
        room = self.load("i32", self.offset(window, Window.room.offset), 8)
        return self.load("i64", window, 8), self.cast("zext", room, "i64")

    def bits_of(self, mask: Node) -> str:
        """A lane mask as an integer."""
        type_text = f"i{self.width}"
        if mask.op == "lanebit" and (mask.args[0] in self.nearby or mask.args[0].op == "const"):
            return self.operand(mask.args[0])
        if mask.varying:
            return self.cast("bitcast", self.operand(mask), type_text)
        return self.cast("sext", self.operand(mask), type_text)

    def across_lanes(self, node: Node) -> str:
        first, *others = node.args
        match node.op:
            case "ballot":
                return self.bits_of(first)
            case "any":
                return self.test("ne", self.bits_of(first), 0)
            case "lanebit":
                return self.cast("bitcast", self.operand(first), self.type_text(INT1, True))
            case "read_lane":
                return self.extract(self.wide(first), self.operand(others[0]))
            case "write_lane":
                vector, (value, lane) = self.wide(first), map(self.operand, others)
                return self.emit(split(vector)[0], f"insertelement {vector}, {value}, {lane}")
        if others[0].op == "lanes":
            return self.shuffle(self.wide(first), others[0].attr)
        words = self.cast("bitcast", self.wide(first), self.type_text(INT32, True))
        moved = self._permute(words, self.wide(others[0]))
        return self.cast("bitcast", moved, self.type_text(node.type, True))

    def _permute(self, values: str, sources: str) -> str:
        if self.level < 3:
            return self.assemble(
                [self.extract(values, self.extract(sources, lane)) for lane in range(self.width)]
            )
        # One instruction picks from a table of 32 or 8; higher bits of the index pick the table.
        step, table = (16, 32) if self.level >= 4 else (8, 8)
        chunks = [self.shuffle(values, range(at, at + step)) for at in range(0, self.width, step)]
        pieces = []
        for at in range(0, self.width, step):
            index = self.shuffle(sources, range(at, at + step))
            if self.level >= 4:
                name = "llvm.x86.avx512.vpermi2var.d.512"
                pairs = zip(chunks[::2], chunks[1::2], strict=True)
                picked = [self.call("<16 x i32>", name, low, index, high) for low, high in pairs]
            else:
                picked = [self.call("<8 x i32>", "llvm.x86.avx2.permd", x, index) for x in chunks]
            bit = table
            while len(picked) > 1:
                upper = self.test("ne", self.binary("and", index, bit), 0)
                pairs = zip(picked[::2], picked[1::2], strict=True)
                picked, bit = [self.select(upper, high, low) for low, high in pairs], 2 * bit
            pieces += picked
        return self.concatenate(pieces)

    def concatenate(self, vectors: list[str]) -> str:
        """Of equal vectors. The last is repeated to make their number a power of two."""
        while len(vectors) > 1:
            length = int(vectors[0][1:].split()[0])
            pairs = zip(vectors[::2], [*vectors[1::2], vectors[-1]], strict=False)
            vectors = [self.shuffle(a, range(2 * length), b) for a, b in pairs]
        return vectors[0]

    def gather(self, element: str, pointers: str) -> str:
        result = f"<{split(pointers)[0][1:].split()[0]} x {element}>"
        name = f"llvm.masked.gather.{mangled(result)}.{mangled(split(pointers)[0])}"
        everywhere = f"{result.replace(element + '>', 'i1>')} splat (i1 true)"
        return self.call(result, name, pointers, everywhere, f"{result} poison")

    def operation(self, node: Node, values: list[str], result: str) -> str:
        if node.op in ("fptosi", "fptoui"):
            if node.attr:
                return self.emit(result, f"freeze {self.cast(node.op, values[0], result)}")
            return self._saturated(node, values[0], result)
        if node.args[0].type is not HALF or node.op in ("bitcast", "fpext"):
            return super().operation(node, values, result)
        # Rounding the f32 result again is exact for all but fma, which is lowered before.
        if node.op in _SIGN_OPS:
            op, operand = _SIGN_OPS[node.op]
            bits = self.cast("bitcast", values[0], self.type_text(INT16, node.varying))
            return self.cast("bitcast", self.binary(op, bits, operand), result)
        single = self.type_text(FLOAT, node.varying)
        exact = super().operation(node, [self.cast("fpext", x, single) for x in values], single)
        return self.cast("fptrunc", exact, result)

    def _saturated(self, node: Node, value: str, result: str) -> str:
        """LLVM's own saturating conversions go lane by lane."""
        source, bits, is_signed = node.args[0].type, node.type.bits, node.op == "fptosi"
        low, end = (-(1 << bits - 1), 1 << bits - 1) if is_signed else (0, 1 << bits)
        converted = self.cast(node.op, value, result)
        limits = [("oge", end, end - 1), ("ule", low, low)] + [("uno", 0, 0)] * is_signed
        for predicate, edge, limit in limits:
            bound = self.constant(source, float_bits(edge, source.bits), node.varying)
            beyond = self.test(predicate, value, bound, "fcmp")
            converted = self.select(
                beyond, self.constant(node.type, limit, node.varying), converted
            )
        return converted

"""Writes pure nodes as LLVM instructions. A varying value is a vector of `width` elements."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import count

from softwave.backends.llvm.module import Module
from softwave.ir.graph import HALF, INT1, INT32, INT64, Node, Type

_BINARY = frozenset(
    {"add", "sub", "mul", "udiv", "and", "or", "xor", "shl", "lshr", "ashr"}
    | {"fadd", "fsub", "fmul", "fdiv"}
)
_CASTS = frozenset({"zext", "sext", "trunc", "bitcast", "fpext", "fptrunc", "sitofp", "uitofp"})
_INTRINSICS = {
    **{op: op for op in ("umin", "umax", "smin", "smax", "ctpop", "ctlz", "cttz", "bitreverse")},
    **{op: op for op in ("fma", "fabs", "sqrt", "floor", "ceil")},
    "ftrunc": "trunc",
    "rint": "roundeven",
    "fmin": "minimumnum",
    "fmax": "maximumnum",
}
_INTEGER_TESTS = {"eq": "eq", "ult": "ult", "slt": "slt", "borrow": "ult"}


def literal(type: Type, bits: int) -> str:
    if not type.is_float:
        return ("false", "true")[bits] if type is INT1 else str(bits)
    if type is HALF:
        return f"0xH{bits:04X}"
    return f"0x{bits:016X}" if type.bits == 64 else f"bitcast (i32 {bits} to float)"


def vector_of(element: str, values: Iterable[object]) -> str:
    """A constant, with its type."""
    items = [f"{element} {value}" for value in values]
    return f"<{len(items)} x {element}> <{', '.join(items)}>"


def split(typed: str) -> tuple[str, str]:
    """An operand's type and its value."""
    closer = {"<": ">", "[": "]"}.get(typed[0])
    cut = typed.index(closer) + 1 if closer else typed.index(" ")
    if typed.startswith(" addrspace", cut):
        cut = typed.index(")") + 1
    return typed[:cut], typed[cut + 1 :]


def parameters_for(arguments: Iterable[str]) -> list[str]:
    return [f"{split(each)[0]} %a{index}" for index, each in enumerate(arguments)]


def mangled(type_text: str) -> str:
    """As the names of intrinsics spell a type."""
    lanes, _, element = type_text.strip("<>").rpartition(" x ")
    name = {"half": "f16", "float": "f32", "double": "f64", "ptr": "p0"}.get(element, element)
    return f"v{lanes}{name}" if lanes else name


def parts_by_whole(nodes: Iterable[Node]) -> dict[Node, list[Node]]:
    parts = defaultdict(list)
    for node in nodes:
        if node.op == "part":
            parts[node.args[0]].append(node)
    return parts


class Emitter:
    """An operand is text: a type and a value, as `i32 %t7`."""

    def __init__(self, module: Module, width: int) -> None:
        self.module = module
        self.width = width
        self.lines: list[str] = []
        self.label = ""
        self.operands: dict[Node, str] = {}
        self.nearby: dict[object, str] = {}  # operands that hold until the end of the block
        self._numbers = count()

    def continue_from(self, other: Emitter) -> None:
        """Writes into the other's function from now on."""
        self.lines, self._numbers = other.lines, other._numbers

    def type_text(self, type: Type, varying: bool) -> str:
        return f"<{self.width} x {type.name}>" if varying and self.width > 1 else type.name

    def constant(self, type: Type, bits: int, varying: bool = False) -> str:
        one = f"{type.name} {literal(type, bits & type.mask)}"
        return f"<{self.width} x {type.name}> splat ({one})" if varying and self.width > 1 else one

    def fresh(self, prefix: str = "t") -> str:
        return f"{prefix}{next(self._numbers)}"

    def do(self, line: str) -> None:
        self.lines.append(line)

    def emit(self, type_text: str, instruction: str) -> str:
        name = f"%t{next(self._numbers)}"
        self.lines.append(f"{name} = {instruction}")
        return f"{type_text} {name}"

    def start(self, label: str) -> None:
        self.label = label
        self.lines.append(f"{label}:")

    def branch(self, condition: str, yes: str, no: str, likely: bool = False) -> None:
        self.do(f"br {condition}, label %{yes}, label %{no}" + ", !prof !0" * likely)

    def go_on_if(self, condition: str, otherwise: str) -> None:
        """For a condition that is likely to hold."""
        label = self.fresh("on")
        self.branch(condition, label, otherwise, likely=True)
        self.start(label)

    @contextmanager
    def aside(self) -> Iterator[None]:
        """For code that does not dominate what follows it."""
        before = dict(self.nearby)
        yield
        self.nearby = before

    def either(
        self,
        condition: str,
        fast: Callable[[], list[str]],
        slow: Callable[[], list[str]],
        likely: bool = True,
    ) -> list[str]:
        """The values of the fast arm if the condition holds, else those of the other."""
        labels = [self.fresh(each) for each in ("fast", "slow", "done")]
        self.branch(condition, labels[0], labels[1], likely)
        arms = []
        for label, arm in zip(labels, (fast, slow), strict=False):
            self.start(label)
            with self.aside():
                arms.append([(value, self.label) for value in arm()])
            self.do(f"br label %{labels[2]}")
        self.start(labels[2])
        return [self.phi(*pair) for pair in zip(*arms, strict=True)]

    def phi(self, *incoming: tuple[str, str]) -> str:
        """From operands, each with the label that it comes from."""
        type_text = split(incoming[0][0])[0]
        sources = ", ".join(f"[{split(value)[1]}, %{label}]" for value, label in incoming)
        return self.emit(type_text, f"phi {type_text} {sources}")

    def binary(self, op: str, a: str, b: str | int) -> str:
        if op == "and" and b == "i1 true":
            return a
        type_text = split(a)[0]
        return self.emit(type_text, f"{op} {a}, {self._second(type_text, b)}")

    def test(self, predicate: str, a: str, b: str | int, kind: str = "icmp") -> str:
        type_text = split(a)[0]
        result = f"{type_text.split()[0]} x i1>" if type_text[0] == "<" else "i1"
        return self.emit(result, f"{kind} {predicate} {a}, {self._second(type_text, b)}")

    def _second(self, type_text: str, b: str | int) -> str:
        if isinstance(b, str):
            return split(b)[1]
        return f"splat ({type_text[:-1].split()[-1]} {b})" if type_text[0] == "<" else str(b)

    def cast(self, op: str, value: str, type_text: str) -> str:
        if split(value)[0] == type_text:
            return value
        return self.emit(type_text, f"{op} {value} to {type_text}")

    def select(self, condition: str, a: str, b: str) -> str:
        return self.emit(split(a)[0], f"select {condition}, {a}, {b}")

    def load(self, type_text: str, pointer: str, align: int = 1, traits: str = "") -> str:
        return self.emit(type_text, f"load {traits}{type_text}, {pointer}, align {align}")

    def store(self, value: str, pointer: str, align: int = 1, traits: str = "") -> None:
        self.do(f"store {traits}{value}, {pointer}, align {align}")

    def offset(self, pointer: str, by: str | int) -> str:
        if by == 0:
            return pointer
        by = f"i64 {by}" if isinstance(by, int) else by
        vector = by[0] == "<" and pointer[0] != "<"
        result = f"{by.split()[0]} x ptr>" if vector else split(pointer)[0]
        return self.emit(result, f"getelementptr i8, {pointer}, {by}")

    def call(self, result: str, name: str, *arguments: str, traits: str = "") -> str:
        self.module.declare(name, result, [split(each)[0] for each in arguments], traits)
        instruction = f"call {result} @{name}({', '.join(arguments)})"
        if result != "void":
            return self.emit(result, instruction)
        self.do(instruction)
        return ""

    def call_local(self, name: str, results: Sequence[str], *arguments: str) -> list[str]:
        """A function of this module, which ends with `give_back`."""
        whole = f"{{{', '.join(results)}}}"
        call = self.emit("", f"call fastcc {whole} @{name}({', '.join(arguments)})")
        return [
            self.emit(each, f"extractvalue {whole}{call}, {index}")
            for index, each in enumerate(results)
        ]

    def give_back(self, values: Sequence[str]) -> str:
        """Gives the function's type."""
        whole, gathered = f"{{{', '.join(split(value)[0] for value in values)}}}", " poison"
        for index, value in enumerate(values):
            gathered = self.emit("", f"insertvalue {whole}{gathered}, {value}, {index}")
        self.do(f"ret {whole}{gathered}")
        return whole

    def define_local(self, name: str, result: str, parameters: Sequence[str]) -> None:
        signature = f"internal fastcc {result} @{name}({', '.join(parameters)})"
        self.module.define(name, signature, self.lines, "noinline")

    def intrinsic(self, name: str, *arguments: str) -> str:
        """One whose result has the type of its first argument."""
        type_text = split(arguments[0])[0]
        return self.call(type_text, f"llvm.{name}.{mangled(type_text)}", *arguments)

    def shuffle(self, a: str, indices: Sequence[int], b: str | None = None) -> str:
        type_text = split(a)[0]
        result = f"<{len(indices)} x {type_text.partition(' x ')[2]}"
        second = b or f"{type_text} zeroinitializer"
        return self.emit(result, f"shufflevector {a}, {second}, {vector_of('i32', indices)}")

    def extract(self, vector: str, index: str | int) -> str:
        """A scalar is its own only element."""
        if vector[0] != "<":
            return vector
        index = f"i32 {index}" if isinstance(index, int) else index
        element = split(vector)[0].partition(" x ")[2][:-1]
        return self.emit(element, f"extractelement {vector}, {index}")

    def assemble(self, elements: Sequence[str]) -> str:
        type_text = f"<{len(elements)} x {split(elements[0])[0]}>"
        vector = f"{type_text} poison"
        for index, element in enumerate(elements):
            vector = self.emit(type_text, f"insertelement {vector}, {element}, i32 {index}")
        return vector

    def splat(self, value: str) -> str:
        return self.shuffle(self.assemble([value]), [0] * self.width) if self.width > 1 else value

    def operand(self, node: Node) -> str:
        if node.op in ("const", "undef"):
            return self.constant(node.type, node.attr or 0)
        return self.nearby.get(node) or self.fetch(node)

    def fetch(self, node: Node) -> str:
        return self.operands[node]

    def wide(self, node: Node) -> str:
        """As a value for each lane."""
        if node.op in ("const", "undef"):
            return self.constant(node.type, node.attr or 0, varying=True)
        if node.varying:
            return self.operand(node)
        key = "splat", node
        if key not in self.nearby:
            self.nearby[key] = self.splat(self.operand(node))
        return self.nearby[key]

    def arguments(self, node: Node) -> list[str]:
        return list(map(self.wide if node.varying else self.operand, node.args))

    def pure(self, node: Node) -> str:
        """Of a node that keeps to its own lane."""
        op = node.op
        if op == "select":
            arms = map(self.wide if node.varying else self.operand, node.args[1:])
            return self.select(self.operand(node.args[0]), *arms)
        return self.operation(node, self.arguments(node), self.type_text(node.type, node.varying))

    def operation(self, node: Node, values: list[str], result: str) -> str:
        op = node.op
        if op in _BINARY:
            return self.binary(op, *values)
        if op in _CASTS:
            return self.cast(op, values[0], result)
        if op in _INTRINSICS:
            defined_at_zero = ["i1 false"] * (op in ("ctlz", "cttz"))
            return self.intrinsic(_INTRINSICS[op], *values, *defined_at_zero)
        if op in _INTEGER_TESTS:
            return self.test(_INTEGER_TESTS[op], *values)
        match op:
            case "fcmp":
                return self.test(node.attr, values[0], values[1], "fcmp")
            case "fneg":
                return self.emit(result, f"fneg {values[0]}")
            case "fptosi" | "fptoui":
                name = f"llvm.{op}.sat.{mangled(result)}.{mangled(split(values[0])[0])}"
                return self.call(result, name, values[0])
            case "high":
                return self.cast("trunc", self.binary("lshr", values[0], 32), result)
            case "pack":
                return self.pack(*values)
            case "carry":
                return self.test("ult", self.binary("add", *values), values[0])
            case "add_high" | "sub_high":
                flag = self.cast("zext", values[2], result)
                return self.binary(op[:3], self.binary(op[:3], values[0], values[1]), flag)
        raise NotImplementedError(f"no LLVM instruction for {node}")

    def pack(self, low: str, high: str) -> str:
        result = split(low)[0].replace(INT32.name, INT64.name)
        high = self.binary("shl", self.cast("zext", high, result), 32)
        return self.binary("or", self.cast("zext", low, result), high)

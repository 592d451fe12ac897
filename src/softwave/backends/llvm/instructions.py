"""Writes LLVM instructions, as LLVM's `IRBuilder` does. It knows nothing of our own IR.

It writes text, since llvmlite's builder makes a Python object graph and is several times slower.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache

from softwave.backends.llvm.module import LIKELY, Body, LlvmModule, Phi
from softwave.backends.llvm.values import (
    I1,
    I32,
    I64,
    NO_VALUE,
    PTR,
    TRUE,
    LlvmType,
    LlvmValue,
    constant_vector,
    listed,
    structure,
    vector,
)

# Writes one side of a branch, and returns the values that it computes.
Arm = Callable[[], list[LlvmValue]]


@lru_cache(1024)
def _shuffle_mask(indices: tuple[int, ...]) -> str:
    return str(constant_vector(I32, indices))


class InstructionWriter:
    """Appends to one function. An integer stands for a constant of the other operand's type."""

    def __init__(self, module: LlvmModule) -> None:
        self.module = module
        self.body = Body()
        # Values to reuse until the end of the IR's basic block, which their definitions dominate.
        self.available: dict[object, LlvmValue] = {}

    @property
    def label(self) -> str:
        return self.body.label

    def fresh(self, prefix: str) -> str:
        return f"{prefix}{next(self.body.numbers)}"

    def do(self, instruction: str | Phi) -> None:
        self.body.lines.append(instruction)

    def emit(self, type: LlvmType, instruction: str) -> LlvmValue:
        name = f"%t{next(self.body.numbers)}"
        self.body.lines.append(f"{name} = {instruction}")
        return LlvmValue(type, name)

    def assign(self, value: LlvmValue, instruction: str) -> None:
        """Defines a value whose name was chosen beforehand."""
        self.do(f"{value.name} = {instruction}")

    # Control flow

    def start(self, label: str) -> None:
        self.body.start(label)

    def jump(self, label: str) -> None:
        self.do(f"br label %{label}")

    def branch(self, condition: LlvmValue, yes: str, no: str, hint: str = "") -> None:
        """Writes a conditional branch. `hint` is metadata, such as `LIKELY`."""
        self.do(f"br {condition}, label %{yes}, label %{no}{hint and ', '}{hint}")

    def switch(self, value: LlvmValue, default: str, labels: dict[int, str]) -> None:
        cases = " ".join(f"{value.type} {case}, label %{to}" for case, to in labels.items())
        self.do(f"switch {value}, label %{default} [{cases}]")

    def ret(self, value: LlvmValue | None = None) -> None:
        self.do(f"ret {value or NO_VALUE}")

    def continue_if(self, condition: LlvmValue, otherwise: str) -> None:
        """Branches away unless a likely condition holds."""
        label = self.fresh("on")
        self.branch(condition, label, otherwise, LIKELY)
        self.start(label)

    @contextmanager
    def scope(self) -> Iterator[None]:
        """Encloses code that does not dominate what follows, so that its values are not reused."""
        before = dict(self.available)
        yield
        self.available = before

    @contextmanager
    def unless(self, condition: LlvmValue) -> Iterator[None]:
        """Encloses code that is skipped when a likely condition holds."""
        rare, done = self.fresh("rare"), self.fresh("done")
        self.branch(condition, done, rare, LIKELY)
        self.start(rare)
        with self.scope():
            yield
        self.jump(done)
        self.start(done)

    def either(
        self, condition: LlvmValue, fast: Arm, slow: Arm, hint: str = LIKELY
    ) -> list[LlvmValue]:
        """Writes an if-else, and returns the values of whichever arm ran."""
        yes, no, done = map(self.fresh, ("fast", "slow", "done"))
        self.branch(condition, yes, no, hint)
        arms = []
        for label, arm in ((yes, fast), (no, slow)):
            self.start(label)
            with self.scope():
                arms.append([(value, self.label) for value in arm()])
            self.jump(done)
        self.start(done)
        return [self.phi(*pair).value for pair in zip(*arms, strict=True)]

    def phi(self, *incoming: tuple[LlvmValue, str], name: str = "") -> Phi:
        """Writes a phi of values, each with the label that it comes from. More can be added."""
        phi = Phi(incoming[0][0].type.local(name or self.fresh("t")))
        for value, label in incoming:
            phi.add(value, label)
        self.do(phi)
        return phi

    # Arithmetic

    def binary(self, opcode: str, a: LlvmValue, b: LlvmValue | int) -> LlvmValue:
        if opcode == "and" and b == TRUE:
            return a
        second = a.type.constant(b) if isinstance(b, int) else b
        return self.emit(a.type, f"{opcode} {a}, {second.name}")

    def test(
        self, predicate: str, a: LlvmValue, b: LlvmValue | int, opcode: str = "icmp"
    ) -> LlvmValue:
        second = a.type.constant(b) if isinstance(b, int) else b
        return self.emit(a.type.with_element(I1), f"{opcode} {predicate} {a}, {second.name}")

    def cast(self, opcode: str, value: LlvmValue, element: LlvmType) -> LlvmValue:
        """Converts each lane, unless it has that type already."""
        type = value.type.with_element(element)
        return value if type is value.type else self.emit(type, f"{opcode} {value} to {type}")

    def bitcast(self, value: LlvmValue, type: LlvmType) -> LlvmValue:
        return value if type is value.type else self.emit(type, f"bitcast {value} to {type}")

    def select(self, condition: LlvmValue, a: LlvmValue, b: LlvmValue) -> LlvmValue:
        return self.emit(a.type, f"select {condition}, {a}, {b}")

    def pack(self, low: LlvmValue, high: LlvmValue) -> LlvmValue:
        """Joins two 32-bit halves."""
        shifted = self.binary("shl", self.cast("zext", high, I64), 32)
        return self.binary("or", self.cast("zext", low, I64), shifted)

    # Memory

    def alloca(self, type: LlvmType, align: int) -> LlvmValue:
        return self.emit(PTR, f"alloca {type}, align {align}")

    def local_variable(self, type: LlvmType, align: int) -> LlvmValue:
        """Is `alloca` from any basic block: it goes to the function's first."""
        address = PTR.local(self.fresh("local"))
        self.body.lines.insert(1, f"{address.name} = alloca {type}, align {align}")
        return address

    def load(
        self, type: LlvmType, address: LlvmValue, align: int = 1, volatile: bool = False
    ) -> LlvmValue:
        opcode = "load volatile" if volatile else "load"
        return self.emit(type, f"{opcode} {type}, {address}, align {align}")

    def store(
        self, value: LlvmValue, address: LlvmValue, align: int = 1, volatile: bool = False
    ) -> None:
        opcode = "store volatile" if volatile else "store"
        self.do(f"{opcode} {value}, {address}, align {align}")

    def offset(self, address: LlvmValue, by: LlvmValue | int) -> LlvmValue:
        """Adds bytes to a pointer. A vector of offsets gives a vector of pointers."""
        if isinstance(by, int):
            return (
                self.emit(address.type, f"getelementptr i8, {address}, i64 {by}") if by else address
            )
        result = address.type if address.type.lanes else by.type.with_element(address.type)
        return self.emit(result, f"getelementptr i8, {address}, {by}")

    def atomic(
        self, operation: str, address: LlvmValue, operand: LlvmValue, ordering: str
    ) -> LlvmValue:
        """Writes an `atomicrmw`, and returns the old value."""
        return self.emit(operand.type, f"atomicrmw {operation} {address}, {operand} {ordering}")

    def compare_exchange(
        self, address: LlvmValue, expected: LlvmValue, new: LlvmValue, orderings: str
    ) -> LlvmValue:
        """Returns a structure of the old value and whether it was replaced."""
        result = structure(expected.type, I1)
        return self.emit(result, f"cmpxchg {address}, {expected}, {new} {orderings}")

    # Vectors and aggregates

    def shuffle(
        self, a: LlvmValue, indices: Sequence[int], b: LlvmValue | None = None
    ) -> LlvmValue:
        """Picks lanes of `a`. Higher indices pick those of `b`, which is zero by default."""
        operands = f"{a}, {b or a.type.zero}, {_shuffle_mask(tuple(indices))}"
        return self.emit(vector(len(indices), a.type.element), f"shufflevector {operands}")

    def concatenate(self, vectors: list[LlvmValue]) -> LlvmValue:
        """Joins vectors of one type. The last is repeated to make their number a power of two."""
        while len(vectors) > 1:
            both = range(2 * vectors[0].type.lanes)
            pairs = zip(vectors[::2], [*vectors[1::2], vectors[-1]], strict=False)
            vectors = [self.shuffle(a, both, b) for a, b in pairs]
        return vectors[0]

    def extract(self, value: LlvmValue, lane: LlvmValue | int) -> LlvmValue:
        """Returns one lane of a vector. A scalar is its own only lane."""
        if not value.type.lanes:
            return value
        lane = I32.constant(lane) if isinstance(lane, int) else lane
        return self.emit(value.type.element, f"extractelement {value}, {lane}")

    def insert(self, value: LlvmValue, element: LlvmValue, lane: LlvmValue) -> LlvmValue:
        return self.emit(value.type, f"insertelement {value}, {element}, {lane}")

    def assemble(self, elements: Sequence[LlvmValue]) -> LlvmValue:
        """Makes a vector of scalars."""
        result = vector(len(elements), elements[0].type).poison
        for lane, element in enumerate(elements):
            result = self.insert(result, element, I32.constant(lane))
        return result

    def aggregate(self, type: LlvmType, members: Sequence[LlvmValue]) -> LlvmValue:
        """Makes a structure or an array."""
        result = type.poison
        for index, member in enumerate(members):
            result = self.emit(type, f"insertvalue {result}, {member}, {index}")
        return result

    def member(self, aggregate: LlvmValue, index: int) -> LlvmValue:
        return self.emit(aggregate.type.members[index], f"extractvalue {aggregate}, {index}")

    def members(self, aggregate: LlvmValue) -> list[LlvmValue]:
        return [self.member(aggregate, index) for index in range(len(aggregate.type.members))]

    # Calls

    def call(
        self, result: LlvmType, name: str, *arguments: LlvmValue, convention: str = ""
    ) -> LlvmValue:
        """Calls a function, and declares it unless the module has it."""
        self.module.declare(name, result, arguments)
        instruction = f"call {convention}{convention and ' '}{result} @{name}({listed(arguments)})"
        if result is not NO_VALUE:
            return self.emit(result, instruction)
        self.do(instruction)
        return NO_VALUE.poison

    def intrinsic(self, name: str, *arguments: LlvmValue) -> LlvmValue:
        """Calls an overloaded intrinsic whose result has the type of its first argument."""
        type = arguments[0].type
        return self.call(type, f"llvm.{name}.{type.mangled}", *arguments)

    def return_all(self, values: Sequence[LlvmValue]) -> LlvmType:
        """Returns from a local function with a structure of the values, and gives its type."""
        if not values:  # PTX has no empty structure
            self.ret()
            return NO_VALUE
        type = structure(*(value.type for value in values))
        self.ret(self.aggregate(type, values))
        return type

    def define_local(self, name: str, result: LlvmType, parameters: Sequence[LlvmValue]) -> None:
        """Makes what has been written a function for `call_local`, which is never inlined."""
        self.module.define(
            name, result, parameters, self.body, prefix="internal fastcc", attributes="noinline"
        )

    def call_local(
        self, name: str, results: Sequence[LlvmType], *arguments: LlvmValue
    ) -> list[LlvmValue]:
        type = structure(*results) if results else NO_VALUE
        return self.members(self.call(type, name, *arguments, convention="fastcc"))

"""LLVM's types and operands. `str` of either gives LLVM's own syntax."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache

from softwave.ir.types import Type


class LlvmType:
    """A first-class type. The functions below intern them, so `is` compares them."""

    __slots__ = ("bits", "element", "lanes", "mangled", "members", "text")

    def __init__(self, text: str, bits: int = 0, mangled: str = "") -> None:
        self.text = text
        self.bits = bits  # of a number, or of a vector's element
        self.mangled = mangled or text  # as the names of intrinsics spell it
        self.element = self
        self.lanes = 0  # unless it is a vector
        self.members: tuple[LlvmType, ...] = ()  # of a structure or an array

    def __str__(self) -> str:
        return self.text

    def with_element(self, element: LlvmType) -> LlvmType:
        """Returns the type that has as many lanes as this one, of another element."""
        return vector(self.lanes, element) if self.lanes else element

    def constant(self, literal: int | str) -> LlvmValue:
        """Returns a constant. A vector has it in every lane."""
        return LlvmValue(
            self, f"splat ({self.element.text} {literal})" if self.lanes else str(literal)
        )

    def local(self, name: str) -> LlvmValue:
        """Returns the parameter, or the result of an instruction, that has this name."""
        return LlvmValue(self, f"%{name}")

    @property
    def zero(self) -> LlvmValue:
        return LlvmValue(self, "zeroinitializer")

    @property
    def poison(self) -> LlvmValue:
        return LlvmValue(self, "poison")


@dataclass(slots=True)  # never changed, but a frozen one is slow to make
class LlvmValue:
    type: LlvmType
    name: str  # `%t7`, `@table0` or a constant

    def __str__(self) -> str:
        return f"{self.type.text} {self.name}"


@cache
def integer(bits: int) -> LlvmType:
    return LlvmType(f"i{bits}", bits)


@cache
def pointer(address_space: int) -> LlvmType:
    text = f"ptr addrspace({address_space})" if address_space else "ptr"
    return LlvmType(text, mangled=f"p{address_space}")


@cache
def vector(lanes: int, element: LlvmType) -> LlvmType:
    made = LlvmType(f"<{lanes} x {element}>", element.bits, f"v{lanes}{element.mangled}")
    made.element, made.lanes = element, lanes
    return made


@cache
def structure(*members: LlvmType) -> LlvmType:
    made = LlvmType(f"{{{listed(members)}}}")
    made.members = members
    return made


@cache
def array(length: int, element: LlvmType) -> LlvmType:
    made = LlvmType(f"[{length} x {element}]")
    made.members = (element,) * length
    return made


NO_VALUE = LlvmType("void")
I1, I8, I16, I32, I64 = map(integer, (1, 8, 16, 32, 64))
F16, F32, F64 = (
    LlvmType("half", 16, "f16"),
    LlvmType("float", 32, "f32"),
    LlvmType("double", 64, "f64"),
)
PTR = pointer(0)
TRUE, FALSE = I1.constant("true"), I1.constant("false")


def floating(bits: int) -> LlvmType:
    return {16: F16, 32: F32, 64: F64}[bits]


@cache
def scalar_type(type: Type) -> LlvmType:
    """Returns the LLVM type of one lane of an IR value."""
    return floating(type.bits) if type.is_float else integer(type.bits)


def literal(type: LlvmType, bits: int) -> str:
    """Spells the scalar constant that has these bits."""
    if type is I1:
        return "true" if bits else "false"
    if type is F16:
        return f"0xH{bits:04X}"
    if type is F32:
        return f"bitcast (i32 {bits} to float)"
    return f"0x{bits:016X}" if type is F64 else str(bits)


def constant_vector(element: LlvmType, literals: Iterable[int | str]) -> LlvmValue:
    items = [f"{element.text} {each}" for each in literals]
    return LlvmValue(vector(len(items), element), f"<{', '.join(items)}>")


def constant_array(element: LlvmType, literals: Iterable[int | str]) -> LlvmValue:
    items = [f"{element.text} {each}" for each in literals]
    return LlvmValue(array(len(items), element), f"[{', '.join(items)}]")


def parameters_for(arguments: Iterable[LlvmValue]) -> list[LlvmValue]:
    """Returns the parameters of a function that takes these arguments."""
    return [each.type.local(f"a{index}") for index, each in enumerate(arguments)]


def listed(items: Iterable[object]) -> str:
    return ", ".join(map(str, items))

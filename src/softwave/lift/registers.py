"""The register file of a wave while it is lifted: which node each register holds."""

from __future__ import annotations

from collections.abc import Iterator

from softwave.ir.builder import Builder
from softwave.ir.graph import Node
from softwave.ir.ops import Op
from softwave.ir.types import INT1, INT32, Type
from softwave.isa.instruction import Kind, Operand

# Scalar registers keep their own numbers, below these.
SCC, MODE, JUMP_TARGET = 128, 129, 130  # the target takes two
BARRIER_ROUND = 132  # of the barrier between workgroups at which the wave waits
FIRST_VGPR = 256
STAGED_VGPR = 512  # counted from FIRST_VGPR: four that hold an operand between two steps


def register_type(register: int) -> Type:
    return INT1 if register == SCC else INT32


def is_vector(register: int) -> bool:
    return register >= FIRST_VGPR


def first_register(operand: Operand) -> int:
    return operand.value + (FIRST_VGPR if operand.kind is Kind.VECTOR else 0)


def registers_of(*operands: Operand | None) -> Iterator[int]:
    for operand in operands:
        if operand and operand.kind in (Kind.SCALAR, Kind.VECTOR):
            first = first_register(operand)
            yield from range(first, first + operand.dwords)


class Registers:
    """Values flow from block to block as phis."""

    def __init__(self, builder: Builder, values: dict[int, Node]) -> None:
        self.builder = builder
        self.values = values

    def __getitem__(self, register: int) -> Node:
        return self.values.get(register) or self.builder.make(Op.UNDEF, register_type(register))

    def __setitem__(self, register: int, node: Node) -> None:
        self.values[register] = node


class RegistersInMemory(Registers):
    """A block reads what it needs and writes back what it changed, so any jump is possible."""

    def __init__(self, builder: Builder, constants: dict[int, Node]) -> None:
        super().__init__(builder, dict(constants))
        self._stored = dict(constants)

    def __getitem__(self, register: int) -> Node:
        if register not in self.values:
            self.values[register] = self._stored[register] = self.builder.effect(
                Op.GET, register_type(register), attr=register, varying=is_vector(register)
            )
        return self.values[register]

    def write_back(self) -> None:
        for register, node in self.values.items():
            if node is not self._stored.get(register) and register < FIRST_VGPR + STAGED_VGPR:
                self.builder.effect(
                    Op.SET,
                    register_type(register),
                    node,
                    attr=register,
                    varying=is_vector(register),
                )

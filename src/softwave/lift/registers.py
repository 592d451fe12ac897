"""The registers of a wave while it is lifted: which node each one holds."""

from __future__ import annotations

from softwave.ir.builder import Builder
from softwave.ir.graph import Node
from softwave.ir.ops import Op
from softwave.ir.types import INT1, INT32, Type
from softwave.isa.registers import SCC, File, Register, span

JUMP_TARGET = span(File.SCALAR_TEMPORARY, 0, 2)  # of a call, a return or a long jump
BARRIER_ROUND = Register(File.SCALAR_TEMPORARY, 2)  # of the grid barrier at which the wave waits


def register_type(register: Register) -> Type:
    return INT1 if register == SCC else INT32


class Registers:
    """The registers within one basic block, where values flow from block to block as phis."""

    def __init__(self, builder: Builder, values: dict[Register, Node]) -> None:
        self.builder = builder
        self.values = values

    def __getitem__(self, register: Register) -> Node:
        return self.values.get(register) or self.builder.make(Op.UNDEF, register_type(register))

    def __setitem__(self, register: Register, node: Node) -> None:
        self.values[register] = node


class RegistersInMemory(Registers):
    """A block reads what it needs and writes back what it changed, so any jump is possible.

    `slots` numbers the places in memory. All blocks of a function share it, and add to it.
    """

    def __init__(
        self, builder: Builder, constants: dict[Register, Node], slots: dict[Register, int]
    ) -> None:
        super().__init__(builder, dict(constants))
        self._stored = dict(constants)
        self._slots = slots

    def __getitem__(self, register: Register) -> Node:
        if register not in self.values:
            self.values[register] = self._stored[register] = self._access(Op.GET, register)
        return self.values[register]

    def write_back(self) -> None:
        for register, node in self.values.items():
            if node is not self._stored.get(register):
                self._access(Op.SET, register, node)

    def _access(self, op: Op, register: Register, *value: Node) -> Node:
        slot = self._slots.setdefault(register, len(self._slots))
        type = register_type(register)
        return self.builder.effect(op, type, *value, attr=slot, varying=register.is_vector)

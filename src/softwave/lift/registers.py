"""The registers of a wave while it is lifted: which node each one holds."""

from __future__ import annotations

from softwave.ir.builder import Builder
from softwave.ir.graph import Block, Function, Node
from softwave.ir.ops import Op
from softwave.ir.types import INT1, INT32, Type
from softwave.isa.registers import SCC, File, Register, span

JUMP_TARGET = span(File.SCALAR_TEMPORARY, 0, 2)  # of a call, a return or a long jump
BARRIER_ROUND = Register(File.SCALAR_TEMPORARY, 2)  # of the grid barrier at which the wave waits


def register_type(register: Register) -> Type:
    return INT1 if register == SCC else INT32


class Memory:
    """The registers that are kept in memory, as they were at the start of one block.

    `slots` numbers their places. All of a function's blocks share it, and add to it.
    """

    def __init__(self, function: Function, block: Block, slots: dict[Register, int]) -> None:
        self._function, self._block, self._slots = function, block, slots
        self._read: dict[Register, Node] = {}

    def _access(self, op: Op, register: Register, *value: Node) -> Node:
        slot = self._slots.setdefault(register, len(self._slots))
        return self._function.new_node(op, register_type(register), value, slot, register.is_vector)

    def read(self, register: Register) -> Node:
        if register not in self._read:
            self._read[register] = self._access(Op.GET, register)
        return self._read[register]

    def write(self, block: Block, register: Register, value: Node) -> None:
        block.nodes.append(self._access(Op.SET, register, value))

    def close(self) -> None:
        """Begins the block with the reads."""
        self._block.nodes[:0] = self._read.values()


class Registers:
    """The registers within one basic block. One that `values` lacks is in memory, or undefined."""

    def __init__(
        self, builder: Builder, values: dict[Register, Node], memory: Memory | None = None
    ) -> None:
        self.builder = builder
        self.values = values
        self.memory = memory
        self.written = set[Register]()

    def __getitem__(self, register: Register) -> Node:
        return self.values.get(register) or self._absent(register)

    def _absent(self, register: Register) -> Node:
        if self.memory:
            return self.memory.read(register)
        return self.builder.make(Op.UNDEF, register_type(register))

    def __setitem__(self, register: Register, node: Node) -> None:
        self.values[register] = node
        self.written.add(register)

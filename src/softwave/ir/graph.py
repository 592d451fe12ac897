"""Nodes, basic blocks and functions: one wave's program in SSA form.

Branches are the wave's own, so they are always uniform; divergence is data, as it is in hardware.
Phis and effects are pinned to their block. Every other node is pure and cannot trap, so it floats,
as in a sea of nodes: its place in a block's list only puts it after its operands and before its
users, and analyses/schedule.py chooses the block that computes it.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from enum import Enum, auto
from typing import NamedTuple, TypeAlias

from softwave.ir.attributes import Affine, Fence, FloatTest, Input, Probe, Rmw, Space
from softwave.ir.launch import LaunchFacts
from softwave.ir.ops import ACROSS_LANES, Op
from softwave.ir.types import (
    INTEGER_OF_WIDTH,
    Type,
)


@dataclass(frozen=True, eq=False, repr=False)
class Routine:
    """A long pure computation that stays one node, and is compiled once for all its calls."""

    name: str
    parameters: tuple[Type, ...]
    build: Callable[[int], Function]  # its body, for a wave size
    lanewise: bool  # a lane's results depend on that lane's arguments only
    # Given the builder and a call's arguments, may find a cheaper node equal to its one result.
    shortcut: Callable[..., Node | None] | None

    def __repr__(self) -> str:
        return self.name


class Atomic(NamedTuple):
    update: Routine  # from the old value and the data to the new value, all as integers
    native: Rmw | None  # the same update but for denormals, if LLVM has it


class Access(NamedTuple):
    """The attribute of a load, a store or an atomic."""

    space: Space
    size: int  # bytes for each lane
    pc: int
    coherent: bool = False  # bypasses the caches, so it may be polling
    rare: bool = False  # usually has no active lane or is cold, and deserves no fast path
    atomic: Atomic | None = None
    second: bool = False  # of an LDS instruction's two addresses
    affine: Affine | None = None
    in_frame: bool = False  # scratch that a pass has added: the address is a row's, and is valid


@dataclass(frozen=True, eq=False)
class RegionBody:
    """The body of a `region` node: a function whose waves are sub-waves of its caller's.

    The node's uniform operands are the function's `inputs`, and the varying ones after them are its
    parameters. The node's parts are its results.
    """

    function: Function
    inputs: tuple[Input, ...]
    # It runs once, on the node's lanes side by side, and on copies of another lane after those.
    is_compacted: bool = False


Attribute: TypeAlias = (
    int
    | tuple[int, ...]
    | range
    | Input
    | FloatTest
    | Routine
    | Access
    | Fence
    | Probe
    | RegionBody
    | None
)


class Node:
    """An SSA value or an effect. `op.signature` says what its operands and its attribute are."""

    __slots__ = ("args", "attr", "bits", "op", "serial", "type", "varying")

    def __init__(
        self,
        op: Op,
        type: Type,
        args: tuple[Node, ...],
        attr: Attribute,
        varying: bool,
        serial: int,
    ) -> None:
        self.op = op
        self.type = type
        self.args = args
        self.attr = attr
        self.varying = varying  # lanes may differ; otherwise it is uniform
        self.bits = type.mask  # those that can be 1
        self.serial = serial

    @property
    def crosses_lanes(self) -> bool:
        return self.op in ACROSS_LANES or (self.op is Op.CALL and not self.routine.lanewise)

    # Operands

    @property
    def operand(self) -> Node:
        """The only operand."""
        return self.args[0]

    @property
    def lhs(self) -> Node:
        return self.args[0]

    @property
    def rhs(self) -> Node:
        return self.args[1]

    @property
    def condition(self) -> Node:
        """The operand by which a select chooses."""
        return self.args[0]

    @property
    def if_true(self) -> Node:
        return self.args[1]

    @property
    def if_false(self) -> Node:
        return self.args[2]

    @property
    def whole(self) -> Node:
        """The node whose result a `part` is."""
        return self.args[0]

    @property
    def address(self) -> Node:
        """The address of an access, a probe or a prefetch."""
        return self.args[0]

    @property
    def active(self) -> Node:
        """The lanes that take part in an access or a probe."""
        return self.args[1]

    @property
    def data(self) -> tuple[Node, ...]:
        """What a store, an atomic or a probe is given beside its address and its lanes."""
        affine = self.affine
        return self.args[2 : -affine.runs - 1] if affine else self.args[2:]

    @property
    def guard(self) -> Node:
        """The uniform condition under which an affine address equals `address`."""
        return self.args[2 + len(self.data)]

    @property
    def bases(self) -> tuple[Node, ...]:
        """The uniform base of each run of lanes of an affine address."""
        return self.args[3 + len(self.data) :]

    @property
    def affine(self) -> Affine | None:
        """The affine form of the address, if the node has an address and one was found."""
        return self.attr.affine if isinstance(self.attr, (Access, Probe)) else None

    def set_affine(self, affine: Affine | None, *guard_and_bases: Node) -> None:
        """Gives an access or a probe an affine address, or with None takes it away."""
        assert isinstance(self.attr, (Access, Probe))
        self.args = (self.address, self.active, *self.data, *guard_and_bases)
        self.attr = self.attr._replace(affine=affine)

    # Attributes

    @property
    def value(self) -> int:
        """The bits of a `const`."""
        assert isinstance(self.attr, int)
        return self.attr

    @property
    def values(self) -> tuple[int, ...]:
        """The bits of a `lanes`, for each lane."""
        assert isinstance(self.attr, tuple) and not isinstance(self.attr, (Input, Access, Probe))
        return self.attr

    @property
    def input(self) -> Input:
        assert isinstance(self.attr, Input)
        return self.attr

    @property
    def position(self) -> int:
        """A byte offset in a load, a probe's data or the launch block, or else an index."""
        assert isinstance(self.attr, int)
        return self.attr

    @property
    def predicate(self) -> FloatTest:
        assert isinstance(self.attr, FloatTest)
        return self.attr

    @property
    def in_range(self) -> bool:
        """Whether a conversion to an integer may give any value where it would saturate."""
        return bool(self.attr)

    @property
    def routine(self) -> Routine:
        assert isinstance(self.attr, Routine)
        return self.attr

    @property
    def access(self) -> Access:
        assert isinstance(self.attr, Access)
        return self.attr

    @property
    def atomic(self) -> Atomic:
        atomic = self.access.atomic
        assert atomic
        return atomic

    @property
    def fence(self) -> Fence:
        assert isinstance(self.attr, Fence)
        return self.attr

    @property
    def cycles(self) -> int:
        """How long a `sleep` lasts."""
        assert isinstance(self.attr, int)
        return self.attr

    @property
    def register(self) -> int:
        """The number that the lifter gave the register of a `get` or a `set`."""
        assert isinstance(self.attr, int)
        return self.attr

    @property
    def offsets(self) -> range:
        """The offsets from its address that a `prefetch` asks for."""
        assert isinstance(self.attr, range)
        return self.attr

    @property
    def probe(self) -> Probe:
        assert isinstance(self.attr, Probe)
        return self.attr

    @property
    def region(self) -> RegionBody:
        assert isinstance(self.attr, RegionBody)
        return self.attr

    def __repr__(self) -> str:
        return f"<%{self.serial} {self.op.value} {self.type}>"


class Exit(Enum):
    """A block's terminator."""

    JUMP = auto()
    BRANCH = auto()  # to the first successor if the condition holds
    SWITCH = auto()  # on the condition, by `cases`; the last successor is the default
    BARRIER = auto()
    END = auto()
    TRAP = auto()
    BAD_JUMP = auto()  # the condition, if any, is the address


class Block:
    """A basic block."""

    def __init__(self, pc: int) -> None:
        self.pc = pc  # of its last instruction
        self.phis: list[Node] = []  # their operands are in the order of `predecessors`
        self.nodes: list[Node] = []
        self.exit = Exit.JUMP
        self.condition: Node | None = None
        self.cases: list[int] = []
        self.successors: list[Block] = []
        self.predecessors: list[Block] = []
        self.index = 0  # in reverse post-order
        self.is_cold = False  # it hardly ever runs

    def incoming(self, phi: Node, predecessor: Block) -> Node:
        """Returns the value that one of the block's phis takes from a predecessor."""
        return phi.args[self.predecessors.index(predecessor)]

    def link(self, successor: Block) -> None:
        self.successors.append(successor)
        successor.predecessors.append(self)

    def test_for(self, successor: Block) -> tuple[Node, bool]:
        """Returns a branch's condition, and whether it holds on the way to this successor."""
        condition, holds = self.condition, self.successors[0] is successor
        assert condition
        if condition.op is Op.XOR and condition.rhs.op is Op.CONST:
            return condition.lhs, not holds
        return condition, holds

    def lanes_taking(self, successor: Block) -> Node | None:
        """Returns the predicate, if the wave goes there when that holds in any lane."""
        if self.exit is not Exit.BRANCH:
            return None
        condition, holds = self.test_for(successor)
        return condition.operand if condition.op is Op.ANY and holds else None

    def unlink(self, successor: Block) -> None:
        position = successor.predecessors.index(self)
        self.successors.remove(successor)
        del successor.predecessors[position]
        for phi in successor.phis:
            phi.args = phi.args[:position] + phi.args[position + 1 :]


class Function:
    """A kernel with its callees, or a routine's body. Its first block is the entry."""

    def __init__(self, wave_size: int, facts: LaunchFacts, name: str) -> None:
        self.name = name
        self.wave_size = wave_size
        self.facts = facts
        self.scratch_bytes = 0  # the least that any launch gives each lane
        self.array_bytes = 0  # of the rows that accesses `in_frame` reach, for the whole wave
        self.blocks: list[Block] = []  # in reverse post-order
        self.results: tuple[Node, ...] = ()  # of a routine or a region
        self.edited: set[Node] = set()  # to be simplified again by the next rebuild
        self.sites: object = None  # what observers say about their probes, as JSON
        # By its pc: whether a load that looks plain may have been atomic, volatile or fenced.
        self.may_synchronise: Callable[[int], bool] = lambda pc: True
        self.hostcall_position: int | None = None  # of that buffer's address, in the launch block
        self.queue_position: int | None = None  # likewise of the queue, which has the apertures
        self.may_poll = True  # unless an earlier form of it has shown that no loop does
        self.is_observed = False  # an observer must find the accesses as the code has them
        # Whether the apertures are `input` nodes, and nothing else tells the code where they are.
        self.has_opaque_apertures = False
        self.serials = 0

    @property
    def mask_type(self) -> Type:
        return INTEGER_OF_WIDTH[self.wave_size]

    def new_node(
        self,
        op: Op,
        type: Type,
        args: tuple[Node, ...],
        attr: Attribute = None,
        varying: bool = False,
    ) -> Node:
        self.serials += 1
        node = Node(op, type, args, attr, varying, self.serials)
        if op is Op.CONST:  # known bits take a constant's bits for its value
            node.bits = node.value
        return node

    def draft(self, op: Op, type: Type, *args: Node, attr: Attribute = None) -> Node:
        """Returns a pure node for a pass to put in a block, and the next rebuild to simplify."""
        node = self.new_node(op, type, args, attr)
        self.edited.add(node)
        return node

    def edit(self, node: Node, op: Op, *args: Node) -> None:
        """Redefines a node. As a `copy`, its users get the operand instead."""
        node.op, node.args = op, args
        self.edited.add(node)

    def set_blocks(self, blocks: list[Block]) -> None:
        """Takes the blocks, which are in reverse post-order, and numbers them."""
        self.blocks = blocks
        for index, block in enumerate(blocks):
            block.index = index

    def phis(self) -> dict[Node, Block]:
        """Returns each phi with its block."""
        return {phi: block for block in self.blocks for phi in block.phis}

    def nodes(self) -> Iterator[Node]:
        """Yields every node, each after its operands unless it is a phi."""
        for block in self.blocks:
            yield from block.phis
            yield from block.nodes

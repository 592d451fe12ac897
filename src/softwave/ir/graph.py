"""Nodes, blocks and functions.

Branches are the wave's own, so they are always uniform; divergence is data, as it is in hardware.
Phis and effects belong to their block. Every other node is pure and cannot trap, so it floats: its
place in a block's list only gives it an order.

    sources      const, lanes (a constant for each lane), lane, undef, input, launch_word, param
    integers     add sub mul udiv and or xor shl lshr ashr umin umax smin smax eq ult slt ctpop
                 ctlz cttz bitreverse zext sext trunc; shift counts are below the width
    halves       pack, high, and carry, borrow, add_high, sub_high for 64-bit sums done in two steps
    floats       fadd fsub fmul fdiv fma fneg fabs sqrt floor ceil ftrunc rint fcmp fpext fptrunc
                 sitofp uitofp, all IEEE and rounding to nearest even; fptosi fptoui (saturating,
                 or with the attribute "in range" giving any value for what is not);
                 fmin fmax (a NaN loses); quiet and signalling (a test), for NaNs;
                 rough_rsqrt (within 2 ulp, and an f32 denormal counts as 0)
    any type     select, bitcast, phi, call (of a routine), part (of a load's or a call's result)
    across lanes ballot, lanebit (its inverse), any, permute, read_lane, write_lane
    effects      load, store, atomic (address, active lanes, data...), fence, clock, sleep, and
                 get and set for registers that are kept in memory, probe (see probes.py),
                 loop (a whole one, which the CPU back end runs lane by lane),
                 prefetch (an address, and offsets from it)
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from enum import Enum, auto
from typing import Any

from softwave.lift.variant import LaunchFacts


class Type:
    __slots__ = ("bits", "is_float", "mask", "name")

    def __init__(self, name: str, bits: int, is_float: bool = False) -> None:
        self.name = name  # as LLVM spells it
        self.bits = bits
        self.is_float = is_float
        self.mask = (1 << bits) - 1

    def __repr__(self) -> str:
        return self.name


VOID = Type("void", 0)
INT1, INT8, INT16, INT32, INT64 = (Type(f"i{bits}", bits) for bits in (1, 8, 16, 32, 64))
HALF, FLOAT, DOUBLE = Type("half", 16, True), Type("float", 32, True), Type("double", 64, True)
INTEGER_OF_WIDTH = {each.bits: each for each in (INT1, INT8, INT16, INT32, INT64)}

ACCESSES = frozenset({"load", "store", "atomic"})
EFFECTS = ACCESSES | {"fence", "clock", "sleep", "get", "set", "prefetch", "probe", "loop"}
PINNED = EFFECTS | {"phi"}
ACROSS_LANES = frozenset({"ballot", "lanebit", "any", "permute", "read_lane", "write_lane"})


class Node:
    __slots__ = ("args", "attr", "bits", "op", "serial", "type", "varying")

    def __init__(
        self, op: str, type: Type, args: tuple[Node, ...], attr: Any, varying: bool, serial: int
    ) -> None:
        self.op = op
        self.type = type
        self.args = args
        self.attr = attr
        self.varying = varying
        self.bits = type.mask  # those that can be 1
        self.serial = serial

    @property
    def crosses_lanes(self) -> bool:
        return self.op in ACROSS_LANES or (self.op == "call" and not self.attr.lanewise)

    def __repr__(self) -> str:
        args = ", ".join(f"%{arg.serial}" for arg in self.args)
        attr = "" if self.attr is None else f" [{self.attr}]"
        return f"%{self.serial} = {self.op} {self.type}{'*' * self.varying} {args}{attr}"


class Exit(Enum):
    JUMP = auto()
    BRANCH = auto()  # to the first successor if the condition holds
    SWITCH = auto()  # on the condition, by `cases`; the last successor is the default
    BARRIER = auto()
    END = auto()
    TRAP = auto()
    BAD_JUMP = auto()  # the condition, if any, is the address


class Block:
    def __init__(self, pc: int) -> None:
        self.pc = pc  # of its last instruction
        self.phis: list[Node] = []  # their arguments are in the order of `predecessors`
        self.nodes: list[Node] = []
        self.exit = Exit.JUMP
        self.condition: Node | None = None
        self.cases: list[int] = []
        self.successors: list[Block] = []
        self.predecessors: list[Block] = []
        self.index = 0  # in reverse post-order

    def link(self, successor: Block) -> None:
        self.successors.append(successor)
        successor.predecessors.append(self)

    def test_for(self, successor: Block) -> tuple[Node, bool]:
        """Of a branch: a condition, and whether it holds on the way to this successor."""
        condition, holds = self.condition, self.successors[0] is successor
        assert condition
        if condition.op == "xor" and condition.args[1].op == "const":
            return condition.args[0], not holds
        return condition, holds

    def lanes_taking(self, successor: Block) -> Node | None:
        """The predicate, if the wave goes there when one holds in any lane."""
        if self.exit is not Exit.BRANCH:
            return None
        condition, holds = self.test_for(successor)
        return condition.args[0] if condition.op == "any" and holds else None

    def unlink(self, successor: Block) -> None:
        position = successor.predecessors.index(self)
        self.successors.remove(successor)
        del successor.predecessors[position]
        for phi in successor.phis:
            phi.args = phi.args[:position] + phi.args[position + 1 :]


class Function:
    def __init__(self, wave_size: int, facts: LaunchFacts) -> None:
        self.wave_size = wave_size
        self.facts = facts
        self.scratch_bytes = 0  # the least that any launch gives each lane
        self.blocks: list[Block] = []  # in reverse post-order
        self.results: tuple[Node, ...] = ()  # routines only
        self.edited: set[Node] = set()  # to be simplified again by the next rebuild
        self.sites: Any = None  # what an observer says about its probes
        # By its pc: whether a load that looks plain may have been atomic, volatile or fenced.
        self.may_synchronise: Callable[[int], bool] = lambda pc: True
        self.serials = 0

    @property
    def mask_type(self) -> Type:
        return INTEGER_OF_WIDTH[self.wave_size]

    def new_node(
        self, op: str, type: Type, args: tuple[Node, ...], attr: Any = None, varying: bool = False
    ) -> Node:
        self.serials += 1
        return Node(op, type, args, attr, varying, self.serials)

    def draft(self, op: str, type: Type, *args: Node, attr: Any = None) -> Node:
        """A pure node for a pass to put in a block, and the next rebuild to simplify."""
        node = self.new_node(op, type, args, attr)
        self.edited.add(node)
        return node

    def edit(self, node: Node, op: str, *args: Node) -> None:
        """Redefines a node. With the op `copy`, its users get the argument instead."""
        node.op, node.args = op, args
        self.edited.add(node)

    def nodes(self) -> Iterator[Node]:
        """Each comes after its arguments, unless it is a phi."""
        for block in self.blocks:
            yield from block.phis
            yield from block.nodes

    def __str__(self) -> str:
        lines = []
        for block in self.blocks:
            sources = [each.index for each in block.predecessors]
            lines.append(f"block {block.index} from {sources}:")
            lines += [f"  {node}" for node in block.phis + block.nodes]
            condition = f" %{block.condition.serial}" if block.condition else ""
            targets = [each.index for each in block.successors]
            lines.append(f"  {block.exit.name.lower()}{condition} {targets}")
        return "\n".join(lines)

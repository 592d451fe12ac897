"""Checks what every pass may assume of a function, and must leave true.

Control flow  Edges are recorded at both ends, each terminator has its successors and a uniform
              condition, and blocks are reachable and numbered in an order that has each after one
              of its predecessors.
Signatures    Operands, result and attribute are as `Op` declares them.
SSA           Each node is listed once, after its operands. A phi is among its block's phis, and has
              an operand for each predecessor.
Dominance     A pinned node dominates its uses, be they direct or through floating nodes.
Uniformity    Nothing that depends on a varying value is marked uniform.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import cache

from softwave.ir.attributes import Fence, FloatTest, Input, Probe, Space
from softwave.ir.flow import block_dominators
from softwave.ir.graph import (
    Access,
    Attribute,
    Block,
    Exit,
    Function,
    Node,
    RegionBody,
    Routine,
)
from softwave.ir.ops import ACCESSES, PINNED, Accepts, AttributeKind, Op, Uniformity
from softwave.ir.printer import node_text
from softwave.ir.types import INT1, INT32, INT64, VOID, Type


class InvalidIr(Exception):
    """A function breaks a rule of the IR. That is a fault of softwave's, never of the kernel."""


def _refuse(where: Node | Block, reason: str) -> InvalidIr:
    text = node_text(where) if isinstance(where, Node) else f"block {where.index}"
    return InvalidIr(f"{text}: {reason}")


_SUCCESSORS = {Exit.JUMP: 1, Exit.BRANCH: 2, Exit.BARRIER: 1}


def _verify_terminator(block: Block) -> None:
    wanted = len(block.cases) + 1 if block.exit is Exit.SWITCH else _SUCCESSORS.get(block.exit, 0)
    if len(block.successors) != wanted:
        raise _refuse(block, f"a {block.exit.name.lower()} needs {wanted} successors")
    chooses, condition = block.exit in (Exit.BRANCH, Exit.SWITCH), block.condition
    if chooses != bool(condition) and block.exit is not Exit.BAD_JUMP:
        raise _refuse(block, "only a branch or a switch has a condition, and each has one")
    if condition and condition.varying:
        raise _refuse(block, "its condition must be uniform")
    if condition and (condition.type is INT1) != (block.exit is Exit.BRANCH):
        raise _refuse(block, f"its condition cannot be {condition.type}")


def _verify_control_flow(function: Function) -> None:
    blocks = set(function.blocks)
    forward = {(block, each) for block in blocks for each in block.successors}
    backward = {(each, block) for block in blocks for each in block.predecessors}
    for source, target in forward ^ backward:
        raise _refuse(source, f"its edge to block {target.index} is known at one end only")
    for index, block in enumerate(function.blocks):
        if block.index != index:
            raise _refuse(block, f"it is at position {index}")
        if any(len(set(ends)) != len(ends) for ends in (block.predecessors, block.successors)):
            raise _refuse(block, "it has an edge twice")
        if index and not any(each.index < index for each in block.predecessors):
            raise _refuse(block, "no earlier block leads to it")
        if not index and block.predecessors:
            raise _refuse(block, "the entry cannot have predecessors")
        _verify_terminator(block)


def _accepts(wanted: Accepts, type: Type, result: Type, first: Type, wave_size: int) -> bool:
    is_integer = type is not VOID and not type.is_float
    is_like_result = type is not VOID and type.is_float == result.is_float
    return {
        Accepts.VOID: type is VOID,
        Accepts.BOOL: type is INT1,
        Accepts.I32: type is INT32,
        Accepts.I64: type is INT64,
        Accepts.MASK: is_integer and type.bits == wave_size,
        Accepts.INTEGER: is_integer,
        Accepts.FLOAT: type.is_float,
        Accepts.VALUE: type is not VOID,
        Accepts.ANY: True,
        Accepts.RESULT: type is result,
        Accepts.FIRST: type is first,
        Accepts.NARROWER: is_like_result and type.bits < result.bits,
        Accepts.WIDER: is_like_result and type.bits > result.bits,
        Accepts.SAME_WIDTH: type.bits == result.bits,
    }[wanted]


@cache
def _type_error(op: Op, wave_size: int, result: Type, *operands: Type) -> str | None:
    signature = op.signature
    more = len(operands) - len(signature.operands)
    if more < 0 or (more and not signature.rest):
        return f"it needs {len(signature.operands)} operands"
    if not _accepts(signature.result, result, result, result, wave_size):
        return f"its result cannot be {result}"
    for index, type in enumerate(operands):
        wanted = signature.operands[index] if index < len(signature.operands) else signature.rest
        if wanted and not _accepts(wanted, type, result, operands[0], wave_size):
            return f"operand {index} cannot be {type}"
    return None


_ATTRIBUTE_CLASSES: dict[AttributeKind, type[Attribute] | tuple[type[Attribute], ...]] = {
    AttributeKind.NONE: type(None),
    AttributeKind.VALUE: int,
    AttributeKind.VALUES: tuple,
    AttributeKind.INPUT: Input,
    AttributeKind.POSITION: int,
    AttributeKind.PREDICATE: FloatTest,
    AttributeKind.IN_RANGE: (bool, type(None)),
    AttributeKind.ROUTINE: Routine,
    AttributeKind.ACCESS: Access,
    AttributeKind.FENCE: Fence,
    AttributeKind.CYCLES: int,
    AttributeKind.REGISTER: int,
    AttributeKind.OFFSETS: range,
    AttributeKind.PROBE: Probe,
    AttributeKind.REGION: RegionBody,
}


def _constant_error(node: Node, function: Function) -> str | None:
    if node.op is Op.LANES and len(node.values) != function.wave_size:
        return "it needs a value for each lane"
    values = node.values if node.op is Op.LANES else (node.value,)
    if any(value & ~node.bits for value in values):
        return "its value lies outside its type or its known bits"
    return None


def _affine_error(node: Node, function: Function) -> str | None:
    if not (affine := node.affine):
        return None
    if len(node.args) < 3 + affine.runs or len(affine.offsets) != function.wave_size:
        return "an affine address needs a guard, a base for each run and an offset for each lane"
    if node.guard.type is not INT1 or any(
        base.type is not node.address.type for base in node.bases
    ):
        return "an affine address has a guard or a base of the wrong type"
    if node.guard.varying or any(base.varying for base in node.bases):
        return "the guard and the bases of an affine address must be uniform"
    return None


def _access_error(node: Node, function: Function) -> str | None:
    access = node.access
    if error := _affine_error(node, function):
        return error
    if node.address.type is not (INT32 if access.space.is_local else INT64):
        return f"an address in {access.space.name} cannot be {node.address.type}"
    if bool(access.atomic) != (node.op is Op.ATOMIC):
        return "an atomic has an update, and nothing else has"
    data = tuple(each.type for each in node.data)
    if access.atomic:
        fits = (node.type, *data) == access.atomic.update.parameters
    elif node.op is Op.STORE:
        fits = sum(type.bits for type in data) >= 8 * access.size
    else:
        fits = data in ((), (INT64, INT64))  # with two, it reads ahead
    if not fits:
        return "its data do not fit the access"
    differs = node.address.varying or access.space is Space.SCRATCH
    if node.op is not Op.STORE and differs and not node.varying:
        return "what it reads differs between lanes, so it must be varying"
    return None


def _part_error(node: Node, function: Function) -> str | None:
    whole = node.whole
    if whole.op not in (Op.LOAD, Op.PROBE, Op.CALL, Op.REGION):
        return f"a {whole.op.value} has no parts"
    if whole.op is Op.LOAD and not 0 <= node.position <= whole.access.size - node.type.bits // 8:
        return "it lies outside what is loaded"
    return None


def _call_error(node: Node, function: Function) -> str | None:
    if tuple(arg.type for arg in node.args) != node.routine.parameters:
        return f"the routine takes {node.routine.parameters}"
    return None


def _set_error(node: Node, function: Function) -> str | None:
    return "it must be varying" if node.operand.varying and not node.varying else None


# What a signature cannot say.
_FURTHER_CHECKS: dict[Op, Callable[[Node, Function], str | None]] = {
    Op.CONST: _constant_error,
    Op.LANES: _constant_error,
    **dict.fromkeys(ACCESSES, _access_error),
    Op.PROBE: _affine_error,
    Op.PART: _part_error,
    Op.CALL: _call_error,
    Op.SET: _set_error,
    Op.COPY: lambda node, function: "it should have been removed",
}


@cache
def _uniformity_error(op: Op, varying: bool, *operands: bool) -> str | None:
    signature = op.signature
    for index in signature.uniform_operands:
        if operands[index]:
            return f"operand {index} must be uniform"
    wanted = {
        Uniformity.INHERITED: any(operands),
        Uniformity.VARYING: True,
        Uniformity.UNIFORM: False,
        Uniformity.DECLARED: varying or (op is Op.PHI and any(operands)),
    }[signature.uniformity]
    return None if varying == wanted else f"it must be {'varying' if wanted else 'uniform'}"


def _verify_node(node: Node, function: Function) -> None:
    op, args = node.op, node.args
    if error := _type_error(op, function.wave_size, node.type, *[arg.type for arg in args]):
        raise _refuse(node, error)
    if not isinstance(node.attr, _ATTRIBUTE_CLASSES[op.signature.attribute]):
        raise _refuse(node, f"its attribute must be of the kind {op.signature.attribute.name}")
    if error := _uniformity_error(op, node.varying, *[arg.varying for arg in args]):
        raise _refuse(node, error)
    if op in _FURTHER_CHECKS and (error := _FURTHER_CHECKS[op](node, function)):
        raise _refuse(node, error)


class _Definitions:
    """The block from which each node that has been passed is available."""

    def __init__(self, function: Function) -> None:
        self._entry = function.blocks[0]
        self._dominates = block_dominators(function.blocks).dominates
        self._homes: dict[Node, Block] = {}

    def _home_of(self, node: Node, user: Node | Block) -> Block:
        if node not in self._homes:
            raise _refuse(user, f"%{node.serial} is not listed before it")
        return self._homes[node]

    def require(self, node: Node, block: Block, user: Node | Block) -> None:
        home = self._home_of(node, user)
        if home is not block and not self._dominates(home, block):
            reason = f"%{node.serial} needs block {home.index}, which does not dominate this use"
            raise _refuse(user, reason)

    def add(self, node: Node, block: Block) -> None:
        if node in self._homes:
            raise _refuse(node, "it is listed twice")
        self._homes[node] = block

    def add_after_operands(self, node: Node, block: Block) -> None:
        if node.op not in PINNED:
            block = self._entry
            for arg in node.args:
                home = self._home_of(arg, node)
                block = home if home.index > block.index else block
        for arg in node.args:
            self.require(arg, block, node)
        self.add(node, block)


def verify(function: Function) -> None:
    """Raises `InvalidIr` for the first fault that it finds."""
    for node in function.edited:
        raise _refuse(node, "it was edited, and the function not rebuilt")
    _verify_control_flow(function)
    definitions = _Definitions(function)
    for block in function.blocks:
        for phi in block.phis:
            if phi.op is not Op.PHI:
                raise _refuse(phi, "it is among the phis")
            if len(phi.args) != len(block.predecessors):
                raise _refuse(phi, f"its block has {len(block.predecessors)} predecessors")
            _verify_node(phi, function)
            definitions.add(phi, block)
        for node in block.nodes:
            if node.op is Op.PHI:
                raise _refuse(node, "it is not among the phis")
            _verify_node(node, function)
            definitions.add_after_operands(node, block)
        if block.condition:
            definitions.require(block.condition, block, block)
    for phi, block in function.phis().items():
        for predecessor, arg in zip(block.predecessors, phi.args, strict=True):
            definitions.require(arg, predecessor, phi)
    for result in function.results:
        definitions.require(result, function.blocks[-1], function.blocks[-1])

"""Carries a pass's edits through a function: simplifies what they touch and drops what is dead."""

from __future__ import annotations

from collections.abc import Callable

from softwave.ir.attributes import Space
from softwave.ir.builder import Builder
from softwave.ir.flow import reverse_post_order
from softwave.ir.folding import signed
from softwave.ir.graph import Block, Exit, Function, Node
from softwave.ir.launch import PRIVATE_BASE, SHARED_BASE
from softwave.ir.matching import is_const
from softwave.ir.ops import ACCESSES, EFFECTS, Op
from softwave.ir.types import INT32

# Sees each node once its arguments are final, and returns it or what is to stand for it.
Lowering = Callable[[Builder, Node], Node]

_APERTURES = {SHARED_BASE >> 32: Space.LDS, PRIVATE_BASE >> 32: Space.SCRATCH}
_LARGEST_OFFSET = 1 << 40


def rebuild(function: Function, lower: Lowering | None = None) -> None:
    builder = Builder(function, function.blocks[0])
    edited, function.edited = function.edited, set()
    changed: dict[Node, Node] = {}
    current = changed.get

    for block in function.blocks:
        builder.block = block
        nodes = [phi for phi in block.phis if phi.op is not Op.PHI] + block.nodes
        block.phis = [phi for phi in block.phis if phi.op is Op.PHI]
        block.nodes = []
        changed.update((phi, phi) for phi in block.phis if phi in edited)
        for node in nodes:
            args = node.args
            touched = node in edited or not changed.keys().isdisjoint(args)
            if touched:
                args = tuple(map(current, args, args))
            if node.op in EFFECTS:
                node.args = args
                if node.op in ACCESSES and node.access.space is Space.FLAT:
                    _resolve_aperture(builder, node)
                result = node
            elif touched:
                result = builder.make(node.op, node.type, *args, attr=node.attr)
            else:
                result = builder.keep(node)
            if lower:
                varied = node.varying
                result = lower(builder, result)
                touched |= varied != node.varying
            if node.op in EFFECTS:
                block.nodes.append(node)
            if touched or result is not node:
                changed[node] = result
        if block.condition:
            block.condition = current(block.condition, block.condition)

    for block in function.blocks:
        for phi in block.phis:
            phi.args = tuple(map(current, phi.args, phi.args))
    function.results = tuple(map(current, function.results, function.results))
    _fold_branches(function)
    remove_dead_nodes(function)


def _is_offset(node: Node, depth: int = 3) -> bool:
    """Whether it is too small to cancel an aperture, as the difference of two pointers does."""
    if node.op is Op.CONST:
        return abs(signed(node.attr, 64)) < _LARGEST_OFFSET
    if node.op in (Op.ADD, Op.SUB, Op.MUL, Op.SHL) and depth:
        return all(_is_offset(arg, depth - 1) for arg in node.args)
    return node.op is Op.SEXT or node.bits < _LARGEST_OFFSET


def _aperture(address: Node, depth: int = 3) -> Space | None:
    if address.op is Op.ADD and depth:
        base, offset = address.args if _is_offset(address.args[1]) else address.args[::-1]
        return _aperture(base, depth - 1) if _is_offset(offset) else None
    if address.op is Op.PACK and address.args[1].op is Op.CONST:
        return _APERTURES.get(address.args[1].attr)
    return _APERTURES.get(address.attr >> 32) if address.op is Op.CONST else None


def _resolve_aperture(builder: Builder, access: Node) -> None:
    if space := _aperture(access.args[0]):
        access.attr = access.attr._replace(space=space)
        access.args = (builder.make(Op.TRUNC, INT32, access.args[0]), *access.args[1:])


def _possible_successors(block: Block) -> list[Block]:
    condition = block.condition
    if (
        block.exit not in (Exit.BRANCH, Exit.SWITCH)
        or not condition
        or condition.op is not Op.CONST
    ):
        return block.successors
    cases = [1] if block.exit is Exit.BRANCH else block.cases
    return [block.successors[cases.index(condition.attr) if condition.attr in cases else -1]]


def _fold_branches(function: Function) -> None:
    taken = {block: _possible_successors(block) for block in function.blocks}
    decided = [block for block in function.blocks if taken[block] is not block.successors]
    if not decided:
        return
    reachable = set(reverse_post_order(function.blocks[0], taken.__getitem__))
    # Closing one entry of a loop that has two would leave the blocks out of order.
    entered = {each for block in reachable for each in taken[block] if each.index > block.index}
    if len(entered) + 1 < len(reachable):
        return
    for block in decided:
        for successor in [each for each in block.successors if each not in taken[block]]:
            block.unlink(successor)
        block.exit, block.condition, block.cases = Exit.JUMP, None, []

    kept: list[Block] = []
    for block in function.blocks:
        if block in reachable:
            block.index = len(kept)
            kept.append(block)
            continue
        # Its pure nodes may be shared with blocks that stay.
        kept[-1].nodes += [node for node in block.nodes if node.op not in EFFECTS]
        for successor in block.successors[:]:
            block.unlink(successor)
    function.blocks = kept


def _is_needed_itself(node: Node) -> bool:
    if node.op in ACCESSES and is_const(node.args[1], 0):
        return False
    return node.access.coherent if node.op is Op.LOAD else node.op not in (Op.GET, Op.CLOCK)


def remove_dead_nodes(function: Function) -> None:
    pending = list(function.results)
    for block in function.blocks:
        pending += [node for node in block.nodes if node.op in EFFECTS and _is_needed_itself(node)]
        if block.condition:
            pending.append(block.condition)
    live = set()
    while pending:
        node = pending.pop()
        if node not in live:
            live.add(node)
            pending += node.args
    for block in function.blocks:
        block.phis = [phi for phi in block.phis if phi in live]
        block.nodes = [node for node in block.nodes if node in live]

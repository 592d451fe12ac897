"""Reads ahead in loops where each lane walks along a row of its own, as in `a[i * n + k]`.

That is a gather in every iteration. Instead each lane loads its next few elements as one record,
and the transposed records wait in a buffer for the iterations that follow.

The loop's only effects are plain loads, and stores to scratch, which a global load cannot see. Its
wave never suspends. So reading early cannot be told from reading in time.

The pass gives the load two uniform data: a counter that is 0 in the first iteration, which empties
the buffer, and a cursor that moves by as many bytes as each lane's address. The buffer serves a
load if the cursor is still within it, and if the active lanes took part in filling it. Any other
load is checked as usual, and so faults are the same.
"""

from __future__ import annotations

from itertools import pairwise

from softwave.backends.cpu.strides import indexed
from softwave.ir.analyses.polling import polling_loops
from softwave.ir.analyses.schedule import earliest_blocks
from softwave.ir.attributes import Space
from softwave.ir.flow import block_dominators, loops
from softwave.ir.folding import signed
from softwave.ir.graph import Block, Exit, Function, Node
from softwave.ir.matching import split_offset, with_const
from softwave.ir.ops import EFFECTS, Op
from softwave.ir.passes.manager import ir_pass
from softwave.ir.types import INT64

_SHORTEST_KNOWN_ROW = 256  # in bytes. The lanes of such an affine address compete for cache sets


def bytes_ahead(size: int) -> int:
    """Returns how many bytes each lane reads at once."""
    return 4 * max(size, 4)


class _Loop:
    def __init__(
        self, function: Function, header: Block, body: set[Block], homes: dict[Node, Block]
    ) -> None:
        self._function, self._header, self._body, self._homes = function, header, body, homes
        self._counters: dict[int, Node] = {}

    def _step(self, node: Node, is_guess: bool, depth: int = 8) -> int | None:
        """Returns what each iteration adds to an integer. A guess assumes that nothing wraps."""
        if self._homes[node] not in self._body:
            return 0
        if node.op is Op.PHI and self._homes[node] is self._header:
            pairs = zip(self._header.predecessors, node.args, strict=True)
            (following, step), *others = {split_offset(x) for at, x in pairs if at in self._body}
            return signed(step, node.type.bits) if following is node and not others else None
        widens = is_guess and node.op in (Op.ZEXT, Op.SEXT)
        scales = with_const(node, Op.SHL) or with_const(node, Op.MUL)
        if not (depth and (node.op is Op.ADD or scales or widens)):
            return None
        steps = [self._step(arg, is_guess, depth - 1) for arg in node.args]
        if None in steps:
            return None
        total = sum(filter(None, steps))
        if scales:
            return total << node.rhs.value if node.op is Op.SHL else total * node.rhs.value
        return total

    def _counter(self, step: int) -> Node:
        function, header = self._function, self._header
        if step not in self._counters:
            phi = self._counters[step] = function.new_node(Op.PHI, INT64, ())
            zero, stride = (function.draft(Op.CONST, INT64, attr=each) for each in (0, step))
            following = function.draft(Op.ADD, INT64, phi, stride)
            function.blocks[0].nodes += [zero, stride]
            header.nodes.insert(0, following)
            phi.args = tuple(following if x in self._body else zero for x in header.predecessors)
            header.phis.append(phi)
        return self._counters[step]

    def data_for(self, load: Node) -> tuple[Node, Node] | None:
        """Returns the counter and the cursor, if the load's lanes walk forwards."""
        address, size = indexed(load.address), load.access.size
        step = self._step(address.variable, is_guess=False)
        moving = [term for term in address.terms if self._homes[term[0]] in self._body]
        if step and not moving and address.variable.type.bits >= 32:
            cursor, step = None, step * address.stride
        elif step == 0 and len(moving) == 1 and moving[0][1] == 1:
            [(cursor, _)] = moving
            step = self._step(cursor, is_guess=True)
        else:
            return None
        if not step or step % size or not 0 < step <= bytes_ahead(size) // 2:
            return None
        return self._counter(step), cursor or self._counter(step)


def _spares_global_memory(effect: Node) -> bool:
    if effect.op is Op.STORE:
        return effect.access.space is Space.SCRATCH
    return effect.op is Op.LOAD and not effect.access.coherent


def _is_gather(node: Node) -> bool:
    if node.op is not Op.LOAD or not node.address.varying or node.access.rare:
        return False
    offsets = sorted(node.affine.offsets) if node.affine else []
    is_sparse = all(b - a >= _SHORTEST_KNOWN_ROW for a, b in pairwise(offsets))
    return is_sparse and node.access.size <= 8 and node.access.space in (Space.GLOBAL, Space.FLAT)


@ir_pass("read-ahead")
def read_ahead(function: Function) -> None:
    bodies = loops(function.blocks)
    gathers = {x: [*filter(_is_gather, x.nodes)] for body in bodies.values() for x in body}
    if not any(gathers.values()):
        return
    homes, dominators = earliest_blocks(function), block_dominators(function.blocks)
    polling = set().union(*polling_loops(function).values())
    innermost = {block: header for header, body in bodies.items() for block in body}
    for header, body in bodies.items():
        effects = [node for block in body for node in block.nodes if node.op in EFFECTS]
        suspends = any(block.exit is Exit.BARRIER or block in polling for block in body)
        is_natural = all(dominators.dominates(header, block) for block in body)
        if suspends or not is_natural or not all(map(_spares_global_memory, effects)):
            continue
        has_store = any(node.op is Op.STORE for node in effects)
        loop, latches = _Loop(function, header, body, homes), body.intersection(header.predecessors)
        for block in sorted(body, key=lambda block: block.index):
            if innermost[block] is header and all(dominators.dominates(block, x) for x in latches):
                for load in gathers[block]:
                    may_see_it = has_store and load.access.space is Space.FLAT
                    if not may_see_it and (data := loop.data_for(load)):
                        load.set_affine(None)
                        load.args += data

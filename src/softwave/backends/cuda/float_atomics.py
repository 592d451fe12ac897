"""Turns a compare-and-swap loop that adds a float into the one atomic that NVIDIA's GPUs have.

Compilers expand `atomicAdd` so wherever AMD's instruction is missing, or might meet fine-grained
memory. Under contention nearly every try fails, and the loop is hundreds of times slower.

A lane leaves such a loop after its one successful try, and a failed try changes nothing but the
next guess. So the atomic gives the execution in which each lane guesses right at once. The lanes'
order may differ from the wave's, as it does for any float atomic on this back end.
"""

from __future__ import annotations

from contextlib import suppress

from softwave.ir.analyses.lane_sets import TooComplex
from softwave.ir.analyses.predicates import LOGIC, Predicates
from softwave.ir.analyses.slices import backward_slice
from softwave.ir.attributes import Rmw
from softwave.ir.graph import Block, Exit, Function, Node
from softwave.ir.ops import EFFECTS, Op
from softwave.ir.passes.manager import ir_pass
from softwave.ir.types import DOUBLE, FLOAT, INT1
from softwave.lift.semantics.atomics import UPDATES, atomic_of
from softwave.lift.values import F32, F64

_NUMBERS = {FLOAT: F32, DOUBLE: F64}
_ADD = next(update for update in UPDATES if update.native is Rmw.FADD)


def _lone_swap(block: Block) -> Node | None:
    """Returns the compare-and-swap that is the only effect of a loop of one block."""
    effects = [node for node in block.nodes if node.op in EFFECTS]
    if block.exit is not Exit.BRANCH or block not in block.successors or len(effects) != 1:
        return None
    [swap] = effects
    return swap if swap.op is Op.ATOMIC and swap.atomic.native is Rmw.CMPXCHG else None


def _addend(predicates: Predicates, block: Block, swap: Node) -> Node | None:
    """Returns the loop-invariant float that the swap adds to its guess."""
    new, guess = swap.data
    if guess not in block.phis or new.op is not Op.BITCAST or new.operand.op is not Op.FADD:
        return None
    for old, addend in (new.operand.args, new.operand.args[::-1]):
        is_invariant = block not in (predicates.earliest[addend], predicates.earliest[swap.address])
        if old.op is Op.BITCAST and old.operand is guess and is_invariant:
            return addend if addend.type in _NUMBERS else None
    return None


def _only_retries(predicates: Predicates, block: Block, swap: Node) -> bool:
    """Returns whether just the lanes that failed iterate again, and keep nothing of that try."""
    staying, active, guess = block.lanes_taking(block), swap.active, swap.data[1]
    if not staying or active not in block.phis or block.incoming(active, block) is not staying:
        return False
    following = block.incoming(guess, block)
    if following is not swap and (following.op, *following.args[:2]) != (Op.SELECT, active, swap):
        return False
    cone = backward_slice([staying], lambda x: x.op in LOGIC and predicates.earliest[x] is block)
    tests = [x for x in cone if x.op is Op.EQ and set(x.args) == {swap, guess}]
    lanes = predicates.lanes
    if not tests or lanes[staying] != predicates.sets.without(lanes[active], lanes[tests[0]]):
        return False

    def is_overwritten(phi: Node) -> bool:
        users = [node for node in predicates.order if phi in node.args]
        return all(
            x.op is Op.SELECT and x.condition is active and x.if_true is not phi for x in users
        )

    return all(
        x is guess or (x in cone if x.type is INT1 else is_overwritten(x)) for x in block.phis
    )


def _weaken_first_guess(function: Function, guess: Node) -> None:
    """Lets DCE remove the atomic load that served only as the first guess."""
    for part in (each for each in guess.args if each.op is Op.PART and each.whole.op is Op.LOAD):
        users = [node for node in function.nodes() if part in node.args or part.whole in node.args]
        if set(users) == {part, guess}:
            part.whole.attr = part.whole.access._replace(coherent=False)


def _replace(function: Function, block: Block, swap: Node, addend: Node) -> None:
    guess = swap.data[1]
    _weaken_first_guess(function, guess)
    bits = function.draft(Op.BITCAST, swap.type, addend)
    # A lane that takes no part keeps its guess.
    right = function.draft(Op.SELECT, swap.type, swap.active, swap, guess)
    moved = [node for node in block.nodes if node is not swap]
    needed = set(backward_slice([addend, swap.address], set(moved).__contains__))
    for node in function.nodes():
        if node is not swap and guess in node.args:
            function.edit(node, node.op, *(right if arg is guess else arg for arg in node.args))
    swap.args = swap.address, swap.active, bits
    swap.attr = swap.access._replace(atomic=atomic_of(_ADD, _NUMBERS[addend.type]))
    block.condition = function.draft(Op.CONST, INT1, attr=int(block.successors[0] is not block))
    before, after = ([x for x in moved if (x in needed) == first] for first in (True, False))
    block.nodes = [*before, bits, swap, right, *after, block.condition]


@ir_pass("float-atomics")
def use_float_atomics(function: Function) -> None:
    swaps = {block: swap for block in function.blocks if (swap := _lone_swap(block))}
    with suppress(TooComplex):
        predicates = Predicates(function) if swaps else None
        for block, swap in swaps.items():
            assert predicates
            addend = _addend(predicates, block, swap)
            if addend and _only_retries(predicates, block, swap):
                _replace(function, block, swap, addend)

"""Hoists the checks out of a scalar loop whose trip count has a bound that is known beforehand.

Such a loop repeats only while a counter, which advances by a constant, is below a loop-invariant
value. Before it, each access whose address also advances by a constant has its first and its last
address tested against its cached bounds. If all pass, the loop is *vouched for*: those need no
test, and as it ends soon it need not look whether it has been asked to stop. The flag is
loop-invariant, so LLVM unswitches a small loop on it.
"""

from __future__ import annotations

from functools import partial, reduce
from itertools import permutations
from typing import NamedTuple

from softwave.backends.cpu.region_copies import FIRST_LANE
from softwave.backends.cpu.regions import implied_by
from softwave.backends.cpu.scalar_accesses import Checks, is_hoistable, sum_less
from softwave.backends.cpu.waves import WaveEmitter
from softwave.backends.llvm.values import I64, LlvmValue
from softwave.ir.analyses.schedule import earliest_blocks
from softwave.ir.analyses.slices import backward_slice
from softwave.ir.flow import loops
from softwave.ir.folding import signed
from softwave.ir.graph import Block, Exit, Function, Node
from softwave.ir.matching import split_offset
from softwave.ir.ops import PINNED, Op

_DEEPEST_SUM = 4
_LONGEST_STRIDE = 1 << 16  # so that no product below overflows
_LONGEST_GAP = (1 << 32) - 1  # between a counter's first value and its bound


class Induction(NamedTuple):
    """A value that starts as the sum of `terms`, which are loop-invariant, and has a stride."""

    terms: tuple[Node, ...]
    stride: int


class CountedLoop(NamedTuple):
    """A loop that repeats only while `counter` is short of `bound`."""

    preheader: Block
    latch: Block
    counter: Induction
    test: Node
    bound: Node
    strided: dict[Node, Induction]  # its global accesses that are, except for conditional stores


def is_simple(header: Block, body: set[Block]) -> bool:
    """Returns whether a loop has one way in, and one latch, which may also leave it forwards."""
    latch = max(header.predecessors, key=lambda block: block.index)
    return (
        len(header.predecessors) == 2
        and sum(block in body for block in header.predecessors) == 1
        and all(body.issuperset(block.predecessors) for block in body - {header})
        and latch.exit is Exit.BRANCH
        and any(block.index > latch.index for block in latch.successors)
    )


def as_counted(header: Block, body: set[Block], changing: set[Node]) -> CountedLoop | None:
    """The loop must be simple. `changing` has the nodes that are not invariant in it."""
    preheader, latch = sorted(header.predecessors, key=lambda block: block.index)

    def as_induction(node: Node, depth: int = _DEEPEST_SUM) -> Induction | None:
        if node not in changing:
            return Induction((node,), 0)
        if node in header.phis:
            counter, step = split_offset(header.incoming(node, latch))
            stride = signed(step, node.type.bits)
            is_even = counter is node and abs(stride) <= _LONGEST_STRIDE
            return Induction((header.incoming(node, preheader),), stride) if is_even else None
        if node.op is not Op.ADD or not depth:
            return None
        a, b = (as_induction(arg, depth - 1) for arg in node.args)
        return Induction(a.terms + b.terms, a.stride + b.stride) if a and b else None

    nodes = (node for block in sorted(body, key=lambda each: each.index) for node in block.nodes)
    moves = (x for x in nodes if is_hoistable(x) and (x.op is Op.LOAD or x.active not in changing))
    strided = {move: address for move in moves if (address := as_induction(move.address))}
    advances = any(address.stride for address in strided.values())  # so its bounds limit the count
    condition, repeats = latch.test_for(header)
    known = implied_by(condition.operand if condition.op is Op.ANY else condition, repeats)
    for test, holds in known.items() if advances else ():
        if test.op not in (Op.SLT, Op.ULT, Op.EQ):
            continue
        for side, (counted, bound) in enumerate(permutations(test.args)):
            is_ordered = test.op is not Op.EQ and holds and side == 0
            is_unequal = test.op is Op.EQ and not holds
            counter = as_induction(counted) if is_ordered or is_unequal else None
            if not counter or bound in changing:
                continue
            if counter.stride > 0 if is_ordered else abs(counter.stride).bit_count() == 1:
                return CountedLoop(preheader, latch, counter, test, bound, strided)
    return None


def find_counted_loops(function: Function) -> list[CountedLoop]:
    """Returns those of a function for one lane that have strided accesses."""
    earliest = earliest_blocks(function)
    bodies = loops(function.blocks).items()
    found = (
        as_counted(header, body, {node for node, home in earliest.items() if home in body})
        for header, body in bodies
        if is_simple(header, body)
    )
    return [loop for loop in found if loop]


def _count_back_edges(out: WaveEmitter, loop: CountedLoop) -> tuple[LlvmValue, LlvmValue]:
    """Returns how often the loop repeats at most, and whether that is known."""
    first, bound = sum_less(out, loop.counter.terms), out.operand(loop.bound)
    stride, is_signed = abs(loop.counter.stride), loop.test.op is Op.SLT
    gap = out.binary("sub", *((bound, first) if loop.counter.stride > 0 else (first, bound)))
    if loop.test.op is Op.EQ:
        is_known = out.test("eq", out.binary("and", gap, stride - 1), 0)
    else:
        highest = (loop.bound.type.mask >> is_signed) - stride + 1  # or the counter may wrap
        is_known = out.test("sle" if is_signed else "ule", bound, highest)
    gap = out.cast("zext", gap, I64)
    is_known = out.binary("and", is_known, out.test("ule", gap, _LONGEST_GAP))
    return out.binary("udiv", out.binary("add", gap, stride - 1), stride), is_known


def _is_fixed(term: Node) -> bool:
    """Returns whether it is the same for all the lanes that a region runs in turn."""
    return not any(
        node.varying or node.op in PINNED or (node.op is Op.INPUT and node.input.name == FIRST_LANE)
        for node in backward_slice([term], lambda node: node.op not in PINNED)
    )


def _common_window(
    out: WaveEmitter, accesses: dict[Node, Induction], checks: dict[Node, Checks]
) -> tuple[LlvmValue, LlvmValue]:
    """Intersects the bounds of accesses whose addresses differ only in their fixed terms.

    Returns the start and the length of the range, for the sum of their other terms.
    """
    starts, rooms = [], []
    for access, address in accesses.items():
        hoisted = checks[access].hoisted
        assert hoisted
        fixed = map(out.operand, filter(_is_fixed, address.terms))
        starts.append(reduce(partial(out.binary, "sub"), fixed, hoisted[0]))
        rooms.append(hoisted[1])
    low, high = I64.constant(0), rooms[0]  # from the first start, so that neither wraps
    for start, room in zip(starts[1:], rooms[1:], strict=True):
        distance = out.binary("sub", start, starts[0])
        low = out.intrinsic("smax", low, distance)
        high = out.intrinsic("smin", high, out.binary("add", distance, room))
    length = out.binary("sub", out.intrinsic("smax", low, high), low)
    return out.binary("add", starts[0], low), length


def vouch_for(out: WaveEmitter, loop: CountedLoop, checks: dict[Node, Checks]) -> LlvmValue:
    """Writes the test that precedes the loop, and tells the strided accesses of it."""
    back_edges, is_safe = _count_back_edges(out, loop)
    in_step: dict[Induction, dict[Node, Induction]] = {}
    for access, address in loop.strided.items():
        own = tuple(term for term in address.terms if not _is_fixed(term))
        in_step.setdefault(Induction(own, address.stride), {})[access] = address
    for (terms, stride), accesses in in_step.items():
        start, length = _common_window(out, accesses, checks)
        first = sum_less(out, terms, start) if terms else out.binary("sub", start.type.zero, start)
        for offset in (first, out.binary("add", first, out.binary("mul", back_edges, stride))):
            is_safe = out.binary("and", is_safe, out.test("ult", offset, length))
    for access in loop.strided:
        checks[access].is_safe = is_safe
    return is_safe


def last_count(out: WaveEmitter, loop: CountedLoop) -> LlvmValue | None:
    """Returns the counter's value at which an ordered test first fails, if it cannot step past.

    Tested for that value instead, the counter can be merged with those of the addresses.
    """
    if loop.test.op is Op.EQ or loop.counter.stride != 1:
        return None
    greater = "smax" if loop.test.op is Op.SLT else "umax"
    return out.intrinsic(greater, sum_less(out, loop.counter.terms), out.operand(loop.bound))

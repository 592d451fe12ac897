"""Scalar replacement for private arrays of bytes or shorts, which compilers keep packed in dwords.

To index one, machine code unpacks every element, selects among them and packs them all again. This
gives each element narrow selects and phis of its own, so that the packing dies.

A *field* is a run of a node's bits, as wide as an element. *Wiring* is the shifts, masks and joins
that only move fields. The search starts at selects by an index of which only the lowest field is
demanded, and goes back through wiring, selects and phis. Each select or phi that it splits is
replaced by its demanded fields, joined. That changes only bits that nothing reads, and only to
zero, so known bits stay true.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator
from functools import reduce

from softwave.ir.analyses.slices import forward_slice
from softwave.ir.graph import Function, Node
from softwave.ir.matching import with_const
from softwave.ir.ops import EFFECTS, Op
from softwave.ir.passes.manager import ir_pass
from softwave.ir.passes.rebuild import rebuild
from softwave.ir.types import INT1, INT8, INT16, Type

_FEWEST_ELEMENTS = 8
_WIRING = frozenset({Op.AND, Op.OR, Op.SHL, Op.LSHR, Op.ZEXT, Op.TRUNC, Op.HIGH, Op.PACK})
_CHOICES = frozenset({Op.SELECT, Op.PHI})

_Field = tuple[Node, int]  # with the position of its lowest bit


def _operand_bits(node: Node, bits: int) -> Iterator[tuple[Node, int]]:
    """Yields each operand with the bits of it on which these bits of the node depend."""
    match node.op:
        case Op.SELECT:
            yield from zip(node.args, (1, bits, bits), strict=True)
        case Op.AND if node.rhs.op is Op.CONST:
            yield node.lhs, bits & node.rhs.value
        case Op.PHI | Op.AND | Op.OR | Op.XOR | Op.ZEXT | Op.TRUNC:
            yield from ((arg, bits) for arg in node.args)
        case Op.ADD | Op.SUB | Op.MUL:
            yield from ((arg, (1 << bits.bit_length()) - 1) for arg in node.args)
        case Op.SHL if node.rhs.op is Op.CONST:
            yield node.lhs, bits >> node.rhs.value
        case Op.LSHR if node.rhs.op is Op.CONST:
            yield node.lhs, bits << node.rhs.value
        case Op.HIGH:
            yield node.operand, bits << 32
        case Op.PACK:
            yield from zip(node.args, (bits, bits >> 32), strict=True)
        case _:
            yield from ((arg, -1) for arg in node.args)


def _demanded_bits(function: Function) -> dict[Node, int]:
    """Returns the bits of each node that an effect or a branch may depend on."""
    demanded: dict[Node, int] = defaultdict(int)
    pending = [(node, -1) for node in function.nodes() if node.op in EFFECTS]
    pending += ((block.condition, -1) for block in function.blocks if block.condition)
    while pending:
        node, bits = pending.pop()
        if (bits & (node.type.mask or 1)) & ~demanded[node]:
            demanded[node] |= bits & (node.type.mask or 1)
            pending += _operand_bits(node, demanded[node])
    return demanded


def _source(node: Node, low: int) -> _Field | None:
    """Returns the byte of an operand that this byte of a node is a copy of."""
    mask = 0xFF << low
    if node.op is Op.OR:
        holders = [arg for arg in node.args if arg.bits & mask]
        return (holders[0], low) if len(holders) == 1 else None
    if with_const(node, Op.AND):
        return None if node.lhs.bits & mask & ~node.rhs.value else (node.lhs, low)
    if with_const(node, Op.SHL) or with_const(node, Op.LSHR):
        low += node.rhs.value if node.op is Op.LSHR else -node.rhs.value
    elif node.op is Op.PACK:
        return node.args[low // 32], low % 32
    elif node.op is Op.HIGH:
        low += 32
    elif node.op not in (Op.ZEXT, Op.TRUNC):
        return None
    is_whole = low % 8 == 0 and 0 <= low <= node.lhs.type.bits - 8
    return (node.lhs, low) if is_whole else None


def _copied_bytes(node: Node, low: int) -> Iterator[_Field]:
    """Yields a byte, and then each that the last is a copy of."""
    found: _Field | None = node, low
    while found:
        yield found
        found = _source(*found)


class _Splitter:
    """Splits what leads to the seeds into fields of one type."""

    def __init__(self, function: Function, type: Type) -> None:
        self.function, self.type = function, type
        self.demanded = _demanded_bits(function)
        self._taken: dict[Node, set[int]] = defaultdict(set)  # the fields of what stays whole
        self._split: dict[Node, list[int]] = {}
        self._made: dict[_Field, Node] = {}
        self._joined: dict[Node, Node] = {}

    def _origin(self, node: Node, low: int) -> _Field:
        """Returns the earliest field that this one is a copy of."""
        paths = [list(_copied_bytes(node, low + at)) for at in range(0, self.type.bits, 8)]
        for source, at in reversed(paths[0]):
            is_whole = all((source, at + 8 * n) in path for n, path in enumerate(paths))
            if is_whole and at % self.type.bits == 0:
                return source, at
        raise AssertionError("a field is its own copy")

    def search(self, seeds: list[Node]) -> None:
        carriers = (x for x in self.function.nodes() if x.op in _WIRING or x.op in _CHOICES)
        reached = forward_slice(seeds, (x for x in carriers if x.type is not INT1))
        pending = [(seed, 0) for seed in seeds]
        while pending:
            node, low = self._origin(*pending.pop())
            is_demanded = self.demanded[node] >> low & self.type.mask
            if node.op not in _CHOICES or node not in reached or not is_demanded:
                self._taken[node].add(low)
            elif node not in self._split:
                lows = range(0, node.type.bits, self.type.bits)
                self._split[node] = [x for x in lows if self.demanded[node] >> x & self.type.mask]
                arms = node.args[node.op is Op.SELECT :]
                pending += ((arm, each) for arm in arms for each in self._split[node])

    def _draft(self, listed: list[Node], op: Op, type: Type, *args: Node | int) -> Node:
        function, operands = self.function, []
        for arg in args:
            if isinstance(arg, int):
                listed.append(function.draft(Op.CONST, type, attr=arg))
            operands.append(listed[-1] if isinstance(arg, int) else arg)
        if op in (Op.ZEXT, Op.TRUNC) and operands[0].type is type:
            return operands[0]
        listed.append(function.draft(op, type, *operands))
        return listed[-1]

    def _field(self, node: Node, low: int) -> Node:
        return self._made[self._origin(node, low)]

    def _add_node(self, listed: list[Node], node: Node) -> None:
        """Lists a node, with its fields."""
        placed = []
        for low in self._split.get(node, ()):
            if node.op is Op.SELECT:
                arms = (self._field(arm, low) for arm in node.args[1:])
                field = self._draft(listed, Op.SELECT, self.type, node.condition, *arms)
            else:
                field = self.function.new_node(Op.PHI, self.type, (), varying=node.varying)
                listed.append(field)
            self._made[node, low] = field
            wide = self._draft(listed, Op.ZEXT, node.type, field)
            placed.append(self._draft(listed, Op.SHL, node.type, wide, low))
        if placed:
            self._joined[node] = reduce(
                lambda a, b: self._draft(listed, Op.OR, a.type, a, b), placed
            )
        listed.append(node)
        for low in sorted(self._taken.get(node, ())):
            shifted = self._draft(listed, Op.LSHR, node.type, node, low)
            self._made[node, low] = self._draft(listed, Op.TRUNC, self.type, shifted)

    def rewrite(self) -> None:
        for block in self.function.blocks:
            for listed in (block.phis, block.nodes):
                nodes, listed[:] = list(listed), []
                for node in nodes:
                    self._add_node(listed, node)
        for node, lows in self._split.items():
            for low in lows if node.op is Op.PHI else ():
                self._made[node, low].args = tuple(self._field(arg, low) for arg in node.args)
        for node, joined in self._joined.items():
            self.function.edit(node, Op.COPY, joined)


def _selects_by_index(function: Function) -> list[Node]:
    """Returns the selects of integers that compare one value with many constants."""
    selects = [
        node
        for node in function.nodes()
        if node.op is Op.SELECT and with_const(node.condition, Op.EQ)
        if not node.type.is_float and node.type is not INT1
    ]
    counts = Counter(test.lhs for test in {node.condition for node in selects})
    return [node for node in selects if counts[node.condition.lhs] >= _FEWEST_ELEMENTS]


def _drop_stale_halves(function: Function) -> None:
    """Removes what is joined to a value only in bits that nothing reads: it may be an element."""
    demanded = _demanded_bits(function)
    for node in function.nodes():
        for kept, other in (node.args, node.args[::-1]) if node.op is Op.OR else ():
            if not other.bits & demanded[node]:
                function.edit(node, Op.COPY, kept)
                break


@ir_pass("unpack-arrays")
def unpack_arrays(function: Function) -> None:
    if not _selects_by_index(function):
        return
    for type in (INT8, INT16):
        selects = [x for x in _selects_by_index(function) if x.type.bits >= type.bits]
        splitter = _Splitter(function, type)
        seeds = [x for x in selects if 0 < splitter.demanded[x] <= type.mask]
        if len(seeds) >= _FEWEST_ELEMENTS:
            splitter.search(seeds)
            splitter.rewrite()
            rebuild(function)
    _drop_stale_halves(function)

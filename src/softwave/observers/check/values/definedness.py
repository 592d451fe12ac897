"""Shadow propagation, as in MemorySanitizer: follows undefined values through a kernel's IR.

A shadow is a uniform 64-bit value, so that it costs no vector work. Shadows are made on demand, as
in a demanded-bits analysis. A question names a varying node and some of its bits, and the answer
has a bit for each lane in which any of those is undefined. Arithmetic asks about whole operands, so
most nodes have one shadow, and only what is unpacked or copied has one for each byte.

A uniform node's shadow has a bit for each bit, as those may be lanes of a mask, and a uniform
Boolean's has all or none. Where a rule must guess, it guesses "defined".
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Generator, Iterable
from functools import reduce
from typing import NamedTuple, TypeAlias

from softwave.ir.analyses.slices import forward_slice
from softwave.ir.builder import Builder
from softwave.ir.graph import Function, Node
from softwave.ir.known_bits import low_zeros, span
from softwave.ir.ops import BYTE_DOTS, EFFECTS, Op
from softwave.ir.types import INT1, INT64
from softwave.observers.check.probes.probing import lanes_where
from softwave.observers.check.values.lane_flow import lane_sources, moved_mask

_LOGIC = frozenset({Op.AND, Op.OR, Op.XOR})
_SHIFTS = frozenset({Op.SHL, Op.LSHR, Op.ASHR})
_CASTS = frozenset({Op.COPY, Op.BITCAST, Op.TRUNC, Op.ZEXT, Op.SEXT, Op.HIGH})
_MOVES = _CASTS | _SHIFTS | {Op.AND, Op.OR, Op.PACK, Op.SELECT, Op.PHI}
_CARRYING = frozenset({Op.ADD, Op.SUB, Op.MUL})  # a result's bit depends on none above it
_BY_BITS = _MOVES | _CARRYING | {Op.XOR, Op.PART}
# A hash function would ask about ever more sets of bits.
_MOST_QUESTIONS, _MOST_QUESTIONS_OF_MOVES = 4, 12


class _Question(NamedTuple):
    node: Node
    bits: int
    is_stored: bool = False  # of a byte for memory, which counts as defined once a bit-field is


# A rule yields its questions and is sent the answers, as recursion would go too deep.
_Rule: TypeAlias = Generator[_Question, Node, Node]


def bytes_of(bits: int) -> list[int]:
    """Splits a set of bits by byte, the lowest first."""
    return [part for shift in range(0, 64, 8) if (part := bits & 0xFF << shift)]


def _whole(node: Node) -> _Question:
    return _Question(node, node.type.mask)


def joins(node: Node) -> bool:
    """Returns whether a node puts values side by side."""
    if node.op in (Op.OR, Op.ADD):
        return not node.lhs.bits & node.rhs.bits
    return node.op is Op.PACK


def _keeps_bytes_apart(node: Node) -> bool:
    is_toggle = node.op is Op.XOR and node.rhs.op is Op.CONST
    return (node.op in _MOVES or is_toggle) and node.type is not INT1


def _moved_bits(node: Node, bits: int) -> int:
    """Returns the bits of its first operand from which a cast or a constant shift takes these."""
    mask = node.lhs.type.mask
    if node.op is Op.SHL:
        return bits >> node.rhs.value
    if node.op in _SHIFTS or node.op is Op.HIGH:
        bits <<= 32 if node.op is Op.HIGH else node.rhs.value
    takes_sign = node.op in (Op.SEXT, Op.ASHR) and bits > mask
    return bits & mask | (mask ^ mask >> 1 if takes_sign else 0)


def _compared_bits(node: Node) -> int:
    """Returns the bits that decide an order. Compilers test a high field without unpacking it."""
    mask = node.lhs.type.mask
    bound = 1
    if node.rhs.op is Op.CONST:
        bound = node.rhs.value
    elif node.lhs.op is Op.CONST:
        bound = node.lhs.value + 1
    return mask & -1 << min(low_zeros(bound), node.lhs.type.bits - 1)


class Shadows:
    """The shadows of what depends on some sources. `close` ends the work."""

    def __init__(
        self,
        function: Function,
        builder: Builder,
        sources: Iterable[Node],
        shadow_of_source: Callable[[Node, int], Node],
    ) -> None:
        """`shadow_of_source` is given a source, and the bits that are asked about.

        A source is the result of an effect, or a `copy`, which also passes its operand's shadow on.
        """
        self._function, self._b = function, builder
        self._sources, self._shadow_of_source = set(sources), shadow_of_source
        self.none = builder.const(INT64, 0)
        pure = [node for node in function.nodes() if node.op not in EFFECTS]
        self._suspects = forward_slice(self._sources, pure)
        suspects = [node for node in pure if node in self._suspects]
        # Those in which one byte may be defined while another is not.
        self._pieced = forward_slice(
            (n for n in suspects if joins(n) or (n.op is Op.PART and n in self._sources)),
            filter(_keeps_bytes_apart, suspects),
        )
        self._answers: dict[Node, dict[tuple[int, bool], Node]] = defaultdict(dict)
        self._arguments: dict[Node, list[Node]] = {}  # the shadows of each call's
        self._gathered: dict[object, Node] = {}
        self._homes = function.phis()
        self._open_phis: list[tuple[_Question, Node]] = []

    def lanes(self, node: Node) -> Node:
        """Returns the lanes in which any bit of a node is undefined."""
        return self._solve(self._lanes(_whole(node)))

    def wholly(self, node: Node) -> Node:
        """Returns the lanes in which all of a node is undefined."""
        return self._solve(self._wholly(node, node.type.mask))

    def stored_bytes(self, node: Node) -> list[Node]:
        """Returns for each byte of a value the lanes in which memory is to have it undefined."""
        parts = bytes_of(node.type.mask)
        if node not in self._pieced:
            return [self.lanes(node) if node.bits & bits else self.none for bits in parts]
        return [self._solve(self._lanes(_Question(node, bits, True))) for bits in parts]

    def bits(self, node: Node) -> Node:
        """Returns the undefined bits of a uniform node."""
        return self._solve(self._bits(node))

    def close(self) -> None:
        """Gives the shadows of phis their operands."""
        while self._open_phis:
            (phi, bits, is_stored), shadow = self._open_phis.pop()
            shadow.args = tuple(
                self._solve(
                    self._lanes(_Question(arg, bits, is_stored)) if phi.varying else self._bits(arg)
                )
                for arg in phi.args
            )

    def union(self, *shadows: Node) -> Node:
        return reduce(lambda a, b: self._b.binary(Op.OR, a, b), shadows, self.none)

    def common(self, *shadows: Node) -> Node:
        return reduce(lambda a, b: self._b.binary(Op.AND, a, b), shadows)

    def _truth(self, node: Node) -> Node:
        return self._widened(lanes_where(self._b, node))

    def _widened(self, node: Node) -> Node:
        b = self._b
        if node.type is not INT64:
            return b.make(Op.ZEXT, INT64, node)
        # Logic with a ballot would be pushed into the lanes, recursively through a whole chain of
        # shadows, where it is slower. Two reversals hide it from that rule, and LLVM drops them.
        if node.op is Op.BALLOT:
            return b.make(Op.BITREVERSE, INT64, b.make(Op.BITREVERSE, INT64, node))
        return node

    def _solve(self, rule: _Rule) -> Node:
        """Runs a rule, and first those of the questions that it asks."""
        stack: list[tuple[_Rule, _Question | None]] = [(rule, None)]
        answer: Node | None = None
        while stack:
            rule, answering = stack[-1]
            try:
                question = self._canonical(next(rule) if answer is None else rule.send(answer))
            except StopIteration as end:
                answer = end.value
                stack.pop()
                if answering:
                    self._answers[answering.node][answering[1:]] = end.value
                continue
            if (answer := self._known(question)) is None:
                stack.append((self._rule(question), question))
        assert answer
        return answer

    def _canonical(self, question: _Question) -> _Question:
        node, bits, is_stored = question
        if node.varying and (node.op in _BY_BITS or not bits & node.bits):
            return _Question(node, bits & node.bits, is_stored and node in self._pieced)
        return _whole(node)

    def _known(self, question: _Question) -> Node | None:
        node = question.node
        if not question.bits or node not in self._suspects:
            return self.none
        answers = self._answers[node]
        if question[1:] in answers or node in self._sources:
            return answers.get(question[1:])
        most = _MOST_QUESTIONS_OF_MOVES if node in self._pieced else _MOST_QUESTIONS
        return self.common(*answers.values()) if len(answers) >= most else None

    def _rule(self, question: _Question) -> _Rule:
        node = question.node
        if node in self._sources:
            added = self._shadow_of_source(node, question.bits)
            if node.op is not Op.COPY:
                return added
            rule = self._any(node.args, question.bits) if node.varying else self._bits(node.operand)
            return self.union(added, (yield from rule))
        if node.op is Op.PHI:
            shadow = self._function.new_node(Op.PHI, INT64, ())
            self._homes[node].phis.append(shadow)
            self._open_phis.append((question, shadow))
            return shadow
        if node.type is INT1:
            return (yield from self._of_boolean(node))
        if node.varying:
            return (yield from self._of_varying(question))
        return self._b.binary(Op.AND, (yield from self._of_uniform(node)), node.bits)

    def _bits(self, node: Node) -> _Rule:
        return (yield _whole(node))

    def _lanes(self, question: _Question) -> _Rule:
        """Answers with lanes, be the node uniform or not."""
        node, bits, is_stored = question
        shadow = yield question
        if node.varying or node.type is INT1:
            return shadow
        shadow = self._b.binary(Op.AND, shadow, bits)
        if is_stored and node in self._pieced:
            return self._truth(self._b.test(Op.EQ, shadow, bits))
        return self._truth(shadow)

    def _any(self, nodes: Iterable[Node], bits: int = -1, is_stored: bool = False) -> _Rule:
        shadow = self.none
        for node in nodes:
            question = _Question(node, bits & node.type.mask, is_stored)
            shadow = self.union(shadow, (yield from self._lanes(question)))
        return shadow

    def _wholly(self, node: Node, bits: int) -> _Rule:
        """Returns the lanes in which these bits are all undefined, going by the outer bytes."""
        if node not in self._pieced or not (parts := bytes_of(bits & node.bits)):
            return (yield from self._any([node], bits))
        low = yield from self._any([node], parts[0])
        return self.common(low, (yield from self._any([node], parts[-1])))

    def _logic(self, op: Op, a: Node, b: Node, truth_a: Node, truth_b: Node) -> Node:
        """Returns the shadow of logic, in which a defined 0 decides an `and`, and a 1 an `or`."""
        if op is Op.XOR:
            return self.union(a, b)
        if op is Op.OR:
            truth_a, truth_b = self._b.invert(truth_a), self._b.invert(truth_b)
        return self.union(self.common(a, self.union(b, truth_b)), self.common(b, truth_a))

    def _product(self, a: Node, b: Node, shadow_a: Node, shadow_b: Node) -> Node:
        return self._logic(Op.AND, shadow_a, shadow_b, self._truth(a), self._truth(b))

    def _of_boolean(self, node: Node) -> _Rule:
        b, op, args = self._b, node.op, node.args
        if op in _LOGIC:
            first, second = (yield _whole(args[0])), (yield _whole(args[1]))
            return self._logic(op, first, second, *map(self._truth, args))
        if op is Op.SELECT:
            return (yield from self._of_select(_whole(node)))
        if op is Op.LANEBIT:
            return (yield _whole(node.operand))
        if op is Op.ANY:
            doubt = b.binary(Op.AND, (yield _whole(node.operand)), self._function.mask_type.mask)
            return self._unless_decided(doubt, self._truth(node.operand))
        if op is Op.EQ and node.lhs.type is not INT1:
            return (yield from self._of_equality(node))
        if op in (Op.ULT, Op.SLT):
            return (yield from self._any(args, _compared_bits(node)))
        if op is Op.PART:
            return (yield from self._of_result(node))
        return (yield from self._any(args, 1 if op is Op.TRUNC else -1))

    def _of_equality(self, node: Node) -> _Rule:
        """A defined byte that differs decides it. Compare-and-swap loops compare padding too."""
        a, b = node.args
        shadow = self.none
        if not node.varying and b.op is Op.CONST:
            difference = self._widened(self._b.binary(Op.XOR, a, b))
            return self._unless_decided((yield _whole(a)), difference)
        if b.op is Op.CONST and a in self._pieced:
            shadow = self.common((yield from self._any([a])), self._truth(node))
        for arg in node.args:
            shadow = self.union(shadow, (yield from self._wholly(arg, arg.type.mask)))
        return shadow

    def _unless_decided(self, doubt: Node, ones: Node) -> Node:
        """Returns the shadow of a test for any 1, which a single defined 1 decides."""
        is_decided = self._truth(self.common(ones, self._b.invert(doubt)))
        return self.common(self._truth(doubt), self._b.invert(is_decided))

    def _of_select(self, question: _Question) -> _Rule:
        b, (node, bits, is_stored) = self._b, question
        condition, first, second = node.args
        doubt, choices = (yield _whole(condition)), []
        for arg in (first, second):
            rule = self._any([arg], bits, is_stored) if node.varying else self._bits(arg)
            choices.append((yield from rule))
        if choices[0] is choices[1]:
            chosen = choices[0]
        elif not condition.varying:
            chosen = b.select(condition, *choices)
        else:
            taken = self._truth(condition)
            chosen = self.union(
                self.common(taken, choices[0]), self.common(b.invert(taken), choices[1])
            )
        if node.type is INT1 and doubt is not self.none:
            differs = self._truth(b.binary(Op.XOR, first, second))
            doubt = self.common(doubt, self.union(differs, *choices))
        return self.union(doubt, chosen)

    def _of_varying(self, question: _Question) -> _Rule:
        node, bits, is_stored = question
        op, args = node.op, node.args
        if op is Op.SELECT:
            return (yield from self._of_select(question))
        if op in _CASTS or (op in _SHIFTS and node.rhs.op is Op.CONST):
            return (yield from self._any(args[:1], _moved_bits(node, bits), is_stored))
        if op is Op.PACK:
            low = yield from self._any(args[:1], bits, is_stored)
            return self.union(low, (yield from self._any(args[1:], bits >> 32, is_stored)))
        if op in _LOGIC or joins(node):
            return (yield from self._of_logic(question))
        if op in _CARRYING:
            # Carries begin where both operands can have a 1.
            first = 0 if op is Op.MUL else max(low_zeros(arg.bits) for arg in args)
            bits |= span(first, bits)
            a, b = (yield from self._any(args[:1], bits)), (yield from self._any(args[1:], bits))
            return self._product(args[0], args[1], a, b) if op is Op.MUL else self.union(a, b)
        if op in _SHIFTS or op is Op.BITREVERSE:
            value = yield from self._wholly(node.lhs, node.type.mask)
            return self.union(value, (yield from self._any(args[1:])))
        if op in BYTE_DOTS:
            a = yield from self._wholly(args[0], node.type.mask)
            b = yield from self._wholly(args[1], node.type.mask)
            return self._product(args[0], args[1], a, b)
        if op is Op.PART:
            return (yield from self._of_result(node))
        if op is Op.PERMUTE:
            return (yield from self._of_permutation(node))
        if op is Op.WRITE_LANE:
            return (yield from self._of_written_lane(node))
        return (yield from self._any(args))

    def _of_logic(self, question: _Question) -> _Rule:
        b, (node, bits, is_stored) = self._b, question
        first, second = node.args
        if second.op is Op.CONST and node.op is not Op.XOR:
            passed = second.value if node.op is Op.AND else ~second.value
            if is_stored and ~passed & 0xFF << low_zeros(bits) // 8 * 8:
                return self.none
            return (yield from self._any([first], bits & passed, is_stored))
        if node.op is Op.AND:  # either may be a mask that picks a field
            x, y = (yield from self._wholly(first, bits)), (yield from self._wholly(second, bits))
            return self._product(
                b.binary(Op.AND, first, bits), b.binary(Op.AND, second, bits), x, y
            )
        if node.op is Op.OR and not joins(node):
            for value, mask in (node.args, node.args[::-1]):
                if mask not in self._suspects:  # it may cover a field
                    bare = b.binary(Op.AND, b.invert(mask), bits)
                    return self.common((yield from self._wholly(value, bits)), self._truth(bare))
        x = yield from self._any([first], bits, is_stored)
        y = yield from self._any([second], bits, is_stored)
        shares_byte = is_stored and joins(node) and first.bits & bits and second.bits & bits
        return self.common(x, y) if shares_byte else self.union(x, y)

    def _of_result(self, part: Node) -> _Rule:
        call = part.whole
        if call not in self._arguments:
            self._arguments[call] = yield from self._of_arguments(call, part.type.is_float)
        shadows = self._arguments[call]
        if call.routine.lanewise:
            return self.union(*shadows)
        moved = []
        for lanes, reads in lane_sources(call.routine, self._function.wave_size)[part.position]:
            key = lanes, tuple((shadows[arg], distance) for arg, distance in reads)
            if key not in self._gathered:  # a tile serves many products
                ahead = self.union(*(self._b.binary(Op.LSHR, *each) for each in key[1]))
                self._gathered[key] = self._permuted(ahead, self._b.lanes(INT64, lanes))
            moved.append(self._gathered[key])
        return self.union(*moved)

    def _of_arguments(
        self, call: Node, gives_floats: bool
    ) -> Generator[_Question, Node, list[Node]]:
        """A routine may unpack an integer and want only some of it, unless it is a matrix's."""
        shadows, is_matrix = [], not call.routine.lanewise
        for arg in call.args:
            wants_all = gives_floats if is_matrix else arg.type.is_float
            rule = self._any([arg]) if wants_all else self._wholly(arg, arg.type.mask)
            shadows.append((yield from rule))
        if is_matrix and not gives_floats:
            # Zeros in one integer matrix may pad the other. The sums follow the factors' dwords.
            dwords = (len(shadows) - len(lane_sources(call.routine, self._function.wave_size))) // 2
            for a, b in ((n, n + dwords) for n in range(dwords)):
                x, y = shadows[a], shadows[b]
                shadows[a] = self.common(x, self.union(y, self._truth(call.args[b])))
                shadows[b] = self.common(y, self.union(x, self._truth(call.args[a])))
        return shadows

    def _of_permutation(self, node: Node) -> _Rule:
        value, source = node.args
        shadow = yield from self._wholly(value, value.type.mask)
        return self.union(self._permuted(shadow, source), (yield from self._any([source])))

    def _permuted(self, shadow: Node, source: Node) -> Node:
        b = self._b
        if shadow is self.none:
            return shadow
        if source.op is Op.LANES:
            return moved_mask(b, shadow, source.values)
        return self._truth(b.binary(Op.AND, b.binary(Op.LSHR, shadow, self._widened(source)), 1))

    def _of_written_lane(self, node: Node) -> _Rule:
        b, (before, written, lane) = self._b, node.args
        bit = b.binary(Op.SHL, b.const(INT64, 1), self._widened(lane))
        # It may be a spilled mask, of which only some lanes are in doubt.
        is_whole = self._truth(b.test(Op.EQ, (yield _whole(written)), written.type.mask))
        others = yield from self._wholly(before, node.type.mask)
        return self.union(self.common(others, b.invert(bit)), self.common(is_whole, bit))

    def _of_uniform(self, node: Node) -> _Rule:
        b, op, args = self._b, node.op, node.args
        if op is Op.SELECT:
            return (yield from self._of_select(_whole(node)))
        if op is Op.READ_LANE:
            return self._permuted((yield from self._wholly(args[0], node.type.mask)), args[1])
        shadows = []
        for arg in args:
            shadows.append((yield _whole(arg)))
        shadow = shadows[0]
        if op in (Op.BALLOT, Op.COPY, Op.TRUNC, Op.ZEXT, Op.BITCAST):
            return shadow
        if op in _LOGIC:
            return self._logic(op, shadow, shadows[1], *map(self._widened, args))
        if op is Op.PACK:
            return self.union(shadow, b.binary(Op.SHL, shadows[1], 32))
        if op is Op.HIGH:
            return b.binary(Op.LSHR, shadow, 32)
        if op in _SHIFTS:
            if op is Op.ASHR:
                unused = 64 - node.type.bits
                shadow = b.binary(Op.ASHR, b.binary(Op.SHL, shadow, unused), unused)
            moved = b.binary(op, shadow, self._widened(node.rhs))
            return self.union(moved, self._truth(shadows[1]))
        shadow = self.union(*shadows)
        if op in _CARRYING and not joins(node):
            return self.union(shadow, b.binary(Op.SUB, self.none, shadow))
        return shadow if op is Op.ADD else self._truth(shadow)

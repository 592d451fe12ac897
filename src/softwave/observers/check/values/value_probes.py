"""Probes the places where undefined values come from, are stored and are used.

native/definedness.c describes the operands. What was never written and what a shuffle read from an
absent lane have separate shadows, so that a harmless one of either is never blamed for the other.
"""

from __future__ import annotations

from collections.abc import Container, Mapping
from typing import NamedTuple

from softwave.ir.attributes import Probe
from softwave.ir.builder import Builder
from softwave.ir.graph import Block, Function, Node
from softwave.ir.ops import Op
from softwave.ir.types import INT1, INT32, INT64, VOID
from softwave.observers.check.probes.probing import add_site
from softwave.observers.check.sites import CheckSite
from softwave.observers.check.values.definedness import Shadows, bytes_of, joins

_WORDS_PER_DWORD = 5  # of a load's shadow: the lanes for any byte, and for each
_SLOTS = 32  # for each kind of source
_ANY_LOAD = (1 << _SLOTS) - 1
_CUTS = (Op.SHL, Op.LSHR, Op.AND)
# `quiet` is what remains of a product with 1, by which compilers copy half of a pair of floats.
_CASTS = (Op.TRUNC, Op.HIGH, Op.BITCAST, Op.ZEXT, Op.QUIET)
_DEEPEST_JOIN = 4


class _Loaded(NamedTuple):
    probe: Node
    first: int  # the byte at which the probe's words begin


def _shadow_register(register: int) -> int:
    """Returns the uniform register that holds the shadow of one that is kept in memory."""
    return -1 - register


def _is_source(node: Node) -> bool:
    return node.op in (Op.ATOMIC, Op.GET) or (node.op is Op.PART and node.whole.op is Op.LOAD)


def _is_copy(node: Node) -> bool:
    """Returns whether a value's bytes may only have been moved since they were loaded."""
    return node.bits == node.type.mask and _is_moved(node, 0)


def _is_moved(node: Node, depth: int) -> bool:
    """The depth counts the joins between this value and the one that is stored."""
    while node.op in _CASTS or (depth and node.op in _CUTS and node.rhs.op is Op.CONST):
        node = node.args[0]
    if joins(node):
        return depth < _DEEPEST_JOIN and all(_is_moved(arg, depth + 1) for arg in node.args)
    return _is_source(node) or node.op in (Op.PHI, Op.SELECT, Op.PERMUTE, Op.COPY)


class ValueProbes:
    """Is shown a kernel's nodes in order, and then closed."""

    def __init__(
        self,
        function: Function,
        builder: Builder,
        sites: list[CheckSite],
        absent: Mapping[Node, tuple[Node, int]],
        unchecked: Container[Node],
    ) -> None:
        """The builder's first nodes are to open the entry."""
        self._function, self._b, self._sites = function, builder, sites
        self._loaded: dict[Node, _Loaded] = {}
        self._results: dict[Node, Node] = {}  # the shadows of atomics and of registers
        self._slots: dict[Node, int] = {}  # a set of the sources that a shadow may come from
        self._slots.update((lanes, 1 << _SLOTS + site % _SLOTS) for lanes, site in absent.values())
        self._blaming: list[Node] = []  # the probes that need such a set
        self._checked: set[Node] = set()  # the shadows whose use this block has checked
        sources = (
            node
            for node in filter(_is_source, function.nodes())
            if (node.whole if node.op is Op.PART else node) not in unchecked
        )
        self._unwritten = Shadows(function, builder, sources, self._shadow_of_source)
        self._kinds = [self._unwritten]
        if absent:
            self._kinds.append(Shadows(function, builder, absent, lambda n, _: absent[n][0]))
        for register in {node.register for node in function.nodes() if node.op is Op.GET}:
            builder.effect(Op.SET, INT64, self._unwritten.none, attr=_shadow_register(register))

    def visit_register(self, node: Node) -> None:
        b, register = self._b, _shadow_register(node.register)
        if node.op is Op.GET:
            self._results[node] = shadow = b.effect(Op.GET, INT64, attr=register)
            self._slots[shadow] = _ANY_LOAD
        else:
            find = self._unwritten.wholly if node.varying else self._unwritten.bits
            b.effect(Op.SET, INT64, find(node.operand), attr=register)

    def before_access(self, node: Node) -> None:
        self._use(node.active, self._b.const(INT1, 1), CheckSite(node.access.pc, "branch"))
        self._use(node.address, node.active, CheckSite(node.access.pc, "address"))

    def after_probe(self, node: Node, probe: Node, first: int) -> None:
        """Is given an access's probe, which begins `first` bytes into it."""
        if node.op is Op.LOAD:
            self._loaded[node] = _Loaded(probe, first)
        else:
            for shadows in self._kinds:
                self._store(shadows, node, probe)
            self._results[node] = probe
        self._slots[probe] = 1 << probe.probe.site % _SLOTS

    def end_block(self, block: Block) -> None:
        if block.condition:
            self._use(block.condition, self._b.const(INT1, 1), CheckSite(block.pc, "branch"))
        self._checked.clear()

    def close(self) -> None:
        for shadows in self._kinds:
            shadows.close()

    def blame(self) -> None:
        """Tells each probe which sources can reach it, once all nodes are listed."""
        slots, nodes, changed = self._slots, list(self._function.nodes()), True
        while changed and self._blaming:
            changed = False
            for node in nodes:
                found = known = slots.get(node, 0)
                for arg in node.args if node.op is not Op.PROBE else ():
                    found |= slots.get(arg, 0)
                if found != known:
                    slots[node] = found
                    changed = True
        b = Builder(self._function, Block(0))
        for probe in self._blaming:
            shadow, _, *rest = probe.data
            sources = b.const(INT64, slots.get(shadow, 0))
            probe.args = (probe.address, probe.active, shadow, sources, *rest)
        self._function.blocks[0].nodes[:0] = b.block.nodes

    def _shadow_of_source(self, node: Node, bits: int) -> Node:
        if node.op is not Op.PART:
            return self._results[node]
        b, shadows = self._b, self._unwritten
        probe, first = self._loaded[node.whole]
        start = node.position - first

        def word(index: int) -> Node:
            # The words are stale outside the lanes that the probe returns.
            return b.binary(Op.AND, b.make(Op.PART, INT64, probe, attr=4 * index), probe)

        if not node.varying:
            low = b.binary(Op.LSHR, word(start // 4), start % 4 * 8)
            high = b.binary(Op.SHL, word(start // 4 + 1), 32) if bits >> 32 else shadows.none
            return b.binary(Op.AND, shadows.union(low, high), bits)
        wanted = {start + (part.bit_length() - 1) // 8 for part in bytes_of(bits)}
        size, words = self._sites[probe.probe.site].size, set()
        for byte in wanted:
            dword = byte // 4
            is_all = wanted.issuperset(range(4 * dword, min(4 * dword + 4, size)))
            words.add(_WORDS_PER_DWORD * dword + (0 if is_all else 1 + byte % 4))
        return shadows.union(*map(word, sorted(words)))

    def _use(self, node: Node, lanes: Node, site: CheckSite) -> None:
        for shadows in self._kinds:
            shadow = shadows.lanes(node)
            if shadow is not shadows.none and shadow not in self._checked:
                self._checked.add(shadow)
                number = add_site(self._sites, site)
                attr = Probe(f"check_used_in_{site.role}", number, packed=True, guarded=True)
                self._add(attr, self._b.const(INT32, 0), lanes, shadow)

    def _store(self, shadows: Shadows, node: Node, probe: Node) -> None:
        """Padding may be copied, so only a dword that was computed counts as a use by itself."""
        if node.op is Op.ATOMIC:
            doubt = computed = shadows.wholly(node.data[0])
            each_byte = [doubt] * node.access.size
        else:
            doubt = shadows.union(*map(shadows.lanes, node.data))
            computed, each_byte = shadows.none, []
            for dword in node.data:
                own = shadows.stored_bytes(dword)
                each_byte += own
                if not _is_copy(dword) and dword.bits:
                    variable = (own[(part.bit_length() - 1) // 8] for part in bytes_of(dword.bits))
                    computed = shadows.union(computed, shadows.common(*variable))
        if doubt is not shadows.none:
            function = f"check_stored_{node.access.space.name.lower()}"
            attr = Probe(function, probe.probe.site, True, packed=True, guarded=True)
            self._add(attr, probe.address, probe.active, doubt, computed, *each_byte)

    def _add(self, attr: Probe, address: Node, lanes: Node, shadow: Node, *rest: Node) -> None:
        sources = self._unwritten.none  # until `blame`
        probe = self._b.effect(Op.PROBE, VOID, address, lanes, shadow, sources, *rest, attr=attr)
        self._blaming.append(probe)

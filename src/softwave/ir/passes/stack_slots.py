"""Keeps the stack's dwords in SSA values, as LLVM's mem2reg and EarlyCSE do.

Scratch is private to a lane, so only the wave's own accesses bear on it. A *slot* is a dword at a
constant offset from a base, which is a node or none. A store *clobbers* the slots that it may
overlap without naming them, by the known bits of its address; a flat one clobbers all. Nothing is
assumed of where an array ends.

A slot without a base that nothing clobbers is promoted: it becomes a variable, and a store a select
of the active lanes. That is not done where waves resume with a stack that another tier has filled.
Any other slot is only forwarded from a store that dominates the load, has all of its lanes, and is
the last that may write there. Then the stores go that no load may read.

An access is left out only if it cannot fault: it lies in the frame that every launch provides, or
repeats a store's address and lanes.
"""

from __future__ import annotations

from collections import defaultdict
from functools import reduce
from operator import or_
from typing import NamedTuple

from softwave.ir.analyses.slices import forward_slice
from softwave.ir.attributes import Space
from softwave.ir.flow import block_dominators, merged_variables
from softwave.ir.graph import Block, Function, Node
from softwave.ir.known_bits import highest_where
from softwave.ir.matching import is_const, split_offset
from softwave.ir.ops import ACCESSES, Op
from softwave.ir.passes.dead_code import eliminate_dead_code
from softwave.ir.passes.manager import ir_pass
from softwave.ir.types import INT32, INT64

_ANYWHERE = range(1 << 32)


class _Slot(NamedTuple):
    base: Node | None
    offset: int


class _Stored(NamedTuple):
    value: Node
    lanes: Node | None = None  # None for all


def _place(access: Node) -> _Slot:
    """Returns where a scratch access begins, which need not be a slot's start."""
    address = access.address
    return _Slot(None, address.value) if address.op is Op.CONST else _Slot(*split_offset(address))


def extent(access: Node) -> range:
    """Returns the bytes of scratch that an access may touch."""
    if access.access.space is Space.FLAT:
        return _ANYWHERE
    (base, offset), size = _place(access), access.access.size
    end = offset + size + (highest_where(base, access.active) if base else 0)
    return range(offset, end) if end <= _ANYWHERE.stop else _ANYWHERE


def _overlapped(access: Node) -> list[_Slot]:
    base, offset = _place(access)
    dwords = range(offset & -4, offset + access.access.size, 4)
    return [_Slot(base, each & INT32.mask) for each in dwords]


def _is_exact(access: Node) -> bool:
    """Whether it is a plain access to whole slots, or to part of one."""
    if access.access.space is Space.FLAT or access.op is Op.ATOMIC or access.access.coherent:
        return False
    shift = _place(access).offset % 4
    return not shift or shift + access.access.size <= 4


def _is_within(lanes: Node, others: Node | None, depth: int = 6) -> bool:
    if others is None or lanes is others or is_const(others, 1):
        return True
    is_conjunction = lanes.op is Op.AND or (lanes.op is Op.SELECT and is_const(lanes.if_false, 0))
    parts = lanes.args[:2] if is_conjunction and depth else ()
    return any(_is_within(each, others, depth - 1) for each in parts)


class _Aliases:
    """Numbers the slots of some accesses, so that a set of them is a bit for each."""

    def __init__(self, accesses: list[Node]) -> None:
        self.bits: dict[_Slot, int] = {}
        self._by_base: dict[Node | None, int] = defaultdict(int)
        for access in accesses:
            for slot in _overlapped(access):
                self._by_base[slot.base] |= self.bits.setdefault(slot, 1 << len(self.bits))
        self._slots = list(self.bits)
        self._fixed_within: dict[range, int] = {_ANYWHERE: self._by_base[None]}

    def members(self, bits: int) -> list[_Slot]:
        found = []
        while bits:
            found.append(self._slots[bits.bit_length() - 1])
            bits ^= 1 << bits.bit_length() - 1
        return found

    def named_by(self, access: Node) -> int:
        return sum(self.bits.get(slot, 0) for slot in _overlapped(access))

    def others_touched_by(self, access: Node) -> int:
        """Returns the slots that it may touch, beside those that it names exactly."""
        every = (1 << len(self.bits)) - 1
        if access.access.space is Space.FLAT:
            return every
        base = _place(access).base
        touched = every & ~self._by_base[None] & ~self._by_base[base]
        if not _is_exact(access):
            touched |= self.named_by(access)
        if base:
            touched |= self._fixed_in(extent(access))
        return touched

    def _fixed_in(self, span: range) -> int:
        if span not in self._fixed_within:
            self._fixed_within[span] = sum(
                bit
                for (base, offset), bit in self.bits.items()
                if not base and span.start - 4 < offset < span.stop
            )
        return self._fixed_within[span]


class _Forwarder:
    """Walks the blocks, each with what its immediate dominator knew less what merges there."""

    def __init__(self, function: Function, loads: list[Node], writes: list[Node]) -> None:
        self._function, self._loads = function, set(loads)
        self._aliases = aliases = _Aliases(loads)
        self._clobbers = {node: aliases.others_touched_by(node) for node in writes}
        in_frame = sum(
            bit
            for (base, offset), bit in aliases.bits.items()
            if not base and offset + 4 <= function.scratch_bytes
        )
        is_resumed = any(node.op is Op.RESTORE for node in function.blocks[0].nodes)
        self._promoted = 0 if is_resumed else in_frame & ~reduce(or_, self._clobbers.values(), 0)
        self._undefined = function.new_node(Op.UNDEF, INT32, ())
        self._parts: dict[Node, list[Node]] = defaultdict(list)
        for node in function.nodes():
            if node.op is Op.PART and node.whole in self._loads:
                self._parts[node.whole].append(node)
        self._known: dict[_Slot, _Stored] = {}
        self._nodes: list[Node] = []  # of the current block
        self.forwarded = 0

    def _written(self, block: Block) -> int:
        written = 0
        for node in block.nodes:
            if node in self._clobbers:
                written |= self._clobbers[node]
                written |= self._aliases.named_by(node) if _is_exact(node) else 0
        return written

    def run(self) -> None:
        function, members = self._function, self._aliases.members
        dominators = block_dominators(function.blocks)
        joins = [block for block in function.blocks if len(block.predecessors) > 1]
        written = {block: self._written(block) for block in function.blocks}
        merged = merged_variables(joins, dominators, written.__getitem__)
        exits: dict[Block, dict[_Slot, _Stored]] = {}
        phis = []
        function.blocks[0].nodes.insert(0, self._undefined)
        first = dict.fromkeys(members(self._promoted), _Stored(self._undefined))
        for block in function.blocks:
            self._known = exits[block] = dict(exits.get(dominators.parent[block], first))
            self._forget(merged.get(block, 0) & ~self._promoted)
            for slot in members(merged.get(block, 0) & self._promoted):
                block.phis.append(function.new_node(Op.PHI, INT32, (), varying=True))
                self._known[slot] = _Stored(block.phis[-1])
                phis.append((block, slot, block.phis[-1]))
            nodes, self._nodes = block.nodes, []
            for node in nodes:
                self._nodes.append(node)
                if node in self._clobbers:
                    self._store(node)
                elif node in self._loads:
                    self._load(node)
            block.nodes = self._nodes
        for block, slot, phi in phis:
            phi.args = tuple(exits[source][slot].value for source in block.predecessors)
        if phis:
            _doubt_loads_after(function, [phi for _, _, phi in phis])

    def _forget(self, slots: int) -> None:
        if slots.bit_count() < len(self._known):
            for slot in self._aliases.members(slots):
                self._known.pop(slot, None)
        else:
            for slot in [slot for slot in self._known if self._aliases.bits[slot] & slots]:
                del self._known[slot]

    def _draft(self, op: Op, *args: Node | int) -> Node:
        function = self._function
        operands = [
            function.draft(Op.CONST, INT32, attr=arg) if isinstance(arg, int) else arg
            for arg in args
        ]
        self._nodes += [x for x, arg in zip(operands, args, strict=True) if x is not arg]
        self._nodes.append(function.draft(op, INT32, *operands))
        return self._nodes[-1]

    def _store(self, store: Node) -> None:
        self._forget(self._clobbers[store])
        if not _is_exact(store):
            return
        size, shift = store.access.size, _place(store).offset % 4 * 8
        for slot, value in zip(_overlapped(store), store.data, strict=True):
            bit = self._aliases.bits.get(slot, 0)
            if bit & self._promoted:
                old = self._known[slot].value
                if size < 4:
                    field = (1 << 8 * size) - 1 << shift
                    wide = value if value.type is INT32 else self._draft(Op.ZEXT, value)
                    placed = self._draft(Op.AND, self._draft(Op.SHL, wide, shift), field)
                    kept = self._draft(Op.AND, old, INT32.mask ^ field)
                    value = self._draft(Op.OR, kept, placed)
                self._known[slot] = _Stored(self._draft(Op.SELECT, store.active, value, old))
            elif size < 4:
                self._known.pop(slot, None)
            elif bit:
                self._known[slot] = _Stored(value, store.active)

    def _load(self, load: Node) -> None:
        stored = [self._known.get(slot) for slot in _overlapped(load)]
        for part in self._parts[load]:
            start = _place(load).offset % 4 + part.position
            wanted = stored[start // 4 :][: 2 if part.type is INT64 else 1]
            dwords = [x.value for x in wanted if x and _is_within(load.active, x.lanes)]
            if len(dwords) < len(wanted):
                continue
            self.forwarded += 1
            part.attr = None
            if part.type is INT64:
                self._function.edit(part, Op.PACK, *dwords)
            else:
                self._function.edit(part, Op.TRUNC, self._draft(Op.LSHR, dwords[0], start % 4 * 8))


def _doubt_loads_after(function: Function, variables: list[Node]) -> None:
    """Unoptimised code repeats each load, so a loop of it may wait with plain ones."""
    dependent = forward_slice(variables, function.nodes())
    doubted = {node.access.pc for node in dependent if node.op is Op.LOAD}
    may_synchronise = function.may_synchronise
    function.may_synchronise = lambda pc: pc in doubted or may_synchronise(pc)


def _stack_accesses(function: Function) -> list[Node]:
    spaces = (Space.SCRATCH, Space.FLAT)
    return [x for x in function.nodes() if x.op in ACCESSES and x.access.space in spaces]


@ir_pass("forward-stack")
def forward_stack_slots(function: Function) -> int:
    """Returns how many results of loads have got their value."""
    accesses = _stack_accesses(function)
    loads = [node for node in accesses if node.op is Op.LOAD and _is_exact(node)]
    if not loads:
        return 0
    forwarder = _Forwarder(function, loads, [node for node in accesses if node.op is not Op.LOAD])
    forwarder.run()
    return forwarder.forwarded


@ir_pass("dead-stack-stores")
def remove_dead_stack_stores(function: Function) -> None:
    accesses = _stack_accesses(function)
    stores = [
        node
        for node in accesses
        if node.op is Op.STORE and node.address.op is Op.CONST
        if extent(node).stop <= function.scratch_bytes
    ]
    aliases, read = _Aliases(stores), 0
    for node in accesses if stores else ():
        if node.op is not Op.STORE:
            read |= aliases.others_touched_by(node) | aliases.named_by(node)
    dead = {node for node in stores if not aliases.named_by(node) & read}
    # A callee saves registers that its caller has never set.
    dead.update(node for node in stores if all(each.op is Op.UNDEF for each in node.data))
    if dead:
        for block in function.blocks:
            block.nodes = [node for node in block.nodes if node not in dead]
        eliminate_dead_code(function)

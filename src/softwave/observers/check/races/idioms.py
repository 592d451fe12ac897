"""Recognises the plain updates and stores that bear on what is a race, and on its fix."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence

from softwave.ir.attributes import Rmw, Space
from softwave.ir.graph import Node
from softwave.ir.matching import with_const
from softwave.ir.ops import PINNED, Op
from softwave.observers.check.races.memory_model import Coherence

_MOST_SOURCES = 64
_SCALING = (Op.ADD, Op.OR, Op.MUL, Op.SHL)
_MOVES = (Op.PHI, Op.BITCAST, Op.PART, Op.PACK, Op.TRUNC, Op.HIGH, Op.COPY)


def unaligned(address: Node) -> Node:
    """Returns an address before a scalar load has dropped its low bits."""
    return address.lhs if with_const(address, Op.AND) and address.type.bits == 64 else address


def idioms_of(accesses: Sequence[Node]) -> dict[Node, Coherence]:
    """Returns the accesses that are REWRITES, COUNTS or MAY_DUMP."""
    shared = [node for node in accesses if node.access.space is not Space.SCRATCH]
    loads: dict[Node, set[Node]] = defaultdict(set)
    for node in shared:
        if node.op is Op.LOAD:
            loads[unaligned(node.address)].add(node)
    found: dict[Node, Coherence] = {}
    for store in (node for node in shared if node.op is Op.STORE):
        beside = loads.get(unaligned(store.address))
        if beside and (updated := beside.intersection(_sources(store.data))):
            found.update(dict.fromkeys([store, *updated], Coherence.REWRITES))
            if _counts(store):
                found[store] |= Coherence.COUNTS
        elif store.access.space is Space.LDS and _is_clamped(store.address):
            found[store] = Coherence.MAY_DUMP
    return found


def sums_of(accesses: Iterable[Node]) -> dict[Node, list[Node]]:
    """Returns each compare-and-swap that adds a float, with the loads that give its first guess.

    That is what `atomicAdd` is compiled to where the hardware's instruction will not do.
    """
    found = {}
    for swap in accesses:
        if swap.op is not Op.ATOMIC or swap.atomic.native is not Rmw.CMPXCHG:
            continue
        new, guess = map(_uncast, swap.data)
        if new.op in (Op.FADD, Op.FSUB) and guess in map(_uncast, new.args):
            loads = [each for each in _moved_from(guess) if each is not swap]
            if all(each.op is Op.LOAD and each.access.space is swap.access.space for each in loads):
                found[swap] = loads
    return found


def _uncast(value: Node) -> Node:
    return _uncast(value.operand) if value.op is Op.BITCAST else value


def _moved_from(value: Node) -> list[Node]:
    """Returns the nodes whose results may reach a value unchanged."""
    found = [value]
    for node in found:
        arms = node.args[1:] if node.op is Op.SELECT else node.args if node.op in _MOVES else ()
        found.extend(arm for arm in arms if arm not in found)
    return [node for node in found if node.op not in (*_MOVES, Op.SELECT, Op.CONST)]


def _sources(values: Iterable[Node]) -> list[Node]:
    """Returns the nearest nodes that values are computed from, up to loads and phis."""
    found = list(values)
    for node in found:
        if node.op not in PINNED and len(found) < _MOST_SOURCES:
            found.extend(arg for arg in node.args if arg not in found)
    return found


def _counts(store: Node) -> bool:
    """Returns whether an update adds a constant at a place that each lane's data chooses.

    Lanes that share a place by their indices alone may well repeat one update on purpose.
    """
    return with_const(store.data[0], Op.ADD) and any(
        node.op is Op.LOAD and node.varying for node in _sources([store.address])
    )


def _is_clamped(address: Node) -> bool:
    """Returns whether an index is `min(i, n)` or `wanted ? i : n`, which saves a branch."""
    while address.op in _SCALING and address.lhs.varying != address.rhs.varying:
        address = address.lhs if address.lhs.varying else address.rhs
    if address.op is Op.SELECT:
        return address.if_true.varying != address.if_false.varying
    return address.op in (Op.UMIN, Op.SMIN) and address.lhs.varying != address.rhs.varying

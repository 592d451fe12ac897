"""Chooses the accesses by which lanes may exchange values. native/exchanges.c judges them.

A forward data flow analysis gives each plain access to LDS the set of those that may precede it
with no wave barrier between. A set is an integer, with a bit for each access.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator

from softwave.codeobject.notes import AccessNote
from softwave.ir.attributes import Space
from softwave.ir.graph import Block, Function, Node
from softwave.ir.ops import Op
from softwave.observers.check.races.fences import WAVE_BARRIER
from softwave.observers.check.races.memory_model import Coherence

_MOST_ACCESSES = 1024  # as the pairs of them are compared
_INDEXING = (Op.ADD, Op.SUB, Op.MUL, Op.SHL, Op.OR, Op.XOR)


def _is_wave_barrier(node: Node) -> bool:
    return node.op is Op.PROBE and node.probe.function == WAVE_BARRIER


def exchanging_accesses(
    function: Function, note_at: Callable[[int], AccessNote | None]
) -> dict[Node, Coherence]:
    """Returns the accesses that need a probe, with their flags."""
    if not any(map(_is_wave_barrier, function.nodes())):
        return {}
    notes = {
        node: note
        for node in function.nodes()
        if node.op in (Op.LOAD, Op.STORE) and node.access.space in (Space.LDS, Space.FLAT)
        if (note := note_at(node.access.pc)) and not note.synchronises
    }
    if len(notes) > _MOST_ACCESSES:
        return {}
    found: dict[Node, Coherence] = {}
    for earlier, later in _neighbours(function, list(notes)):
        if _are_in_different_arrays(notes[earlier], notes[later]):
            continue
        if earlier.op is Op.STORE:
            found.setdefault(earlier, Coherence(0))
        elif _may_be_told_apart(earlier, later):
            found[earlier] = Coherence.MAY_BE_HOISTED
        else:
            continue
        found.setdefault(later, Coherence(0))
    for load in _sources(node for node in found if node.op is Op.STORE):
        if load.op is Op.LOAD and load in found:
            found[load] |= Coherence.FEEDS_STORE
    return found


def _neighbours(function: Function, accesses: list[Node]) -> Iterator[tuple[Node, Node]]:
    """Yields each load and store, in either order, that may have no wave barrier between them."""
    bits = {node: 1 << index for index, node in enumerate(accesses)}
    before: dict[Node, int] = {}
    leaving: dict[Block, int] = {}
    changed = bool(accesses)
    while changed:
        changed = False
        for block in function.blocks:
            reaching = 0
            for predecessor in block.predecessors:
                reaching |= leaving.get(predecessor, 0)
            for node in block.nodes:
                if node in bits:
                    before[node] = reaching
                    reaching |= bits[node]
                elif _is_wave_barrier(node):
                    reaching = 0
            changed |= leaving.get(block, 0) != reaching
            leaving[block] = reaching
    others = {op: [node for node in accesses if node.op is not op] for op in (Op.LOAD, Op.STORE)}
    for later, reaching in before.items():
        yield from ((earlier, later) for earlier in others[later.op] if reaching & bits[earlier])


def _are_in_different_arrays(a: AccessNote, b: AccessNote) -> bool:
    return bool(a.parts and b.parts) and all(
        ours[1] <= theirs[0] or theirs[1] <= ours[0] for ours in a.parts for theirs in b.parts
    )


def _index_in(address: Node) -> Node:
    """Returns the value from which constants alone give an address."""
    while address.op in _INDEXING and Op.CONST in (address.lhs.op, address.rhs.op):
        address = address.rhs if address.lhs.op is Op.CONST else address.lhs
    return address


def _may_be_told_apart(a: Node, b: Node) -> bool:
    """Returns whether two accesses are like `s[i]` and `s[i + 1]`, or `s[i]` and `s[i ^ 1]`."""
    index = _index_in(a.address)
    return a.address is not b.address and index.varying and index is _index_in(b.address)


def _sources(stores: Iterable[Node]) -> set[Node]:
    """Returns all that the stores' data and lanes are computed from."""
    found: set[Node] = set()
    pending = [operand for store in stores for operand in (store.active, *store.data)]
    while pending:
        if (node := pending.pop()) not in found:
            found.add(node)
            pending.extend(node.args)
    return found

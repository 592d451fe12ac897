"""Holds each access to the bounds of the array that it belongs to, from the compiler's notes.

Bounds that the compiler knew go into the access's site, where its probe tests them for nothing.
Those that array_bounds.py has computed are tested in line.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from softwave.arithmetic import align_up
from softwave.ir.attributes import Space
from softwave.ir.builder import Builder
from softwave.ir.graph import Function, Node
from softwave.ir.launch import PRIVATE_BASE, SHARED_BASE
from softwave.ir.ops import ACCESSES, Op
from softwave.lift.array_annotations import ArrayAnnotations
from softwave.lift.values import BOOL, I32, I64, U32, U64, Value, constant, select, wrap
from softwave.observers.check.bounds.array_bounds import (
    MARKER,
    ArrayBounds,
    Extent,
    hull,
    probe_overrun,
)
from softwave.observers.check.bounds.heap_probes import HeapProbes
from softwave.observers.check.bounds.pointer_arguments import arguments_in
from softwave.observers.check.sites import UNBOUNDED, CheckSite, Flags

if TYPE_CHECKING:
    from softwave.isa.instruction import Instruction
    from softwave.lift.annotations import Annotations
    from softwave.lift.control import Code
    from softwave.lift.wave import Wave

_APERTURES = {Space.LDS: SHARED_BASE >> 32, Space.SCRATCH: PRIVATE_BASE >> 32}
_PARKED = range(1 << 20, 1 << 31)
_MOST_TERMS = 8


class SiteBounds:
    def __init__(self, code: Code, annotations: Annotations, sites: list[CheckSite]) -> None:
        self._instructions, self._annotations, self._sites = code.instructions, annotations, sites
        self._notes = ArrayAnnotations(code, annotations)
        self._arrays = ArrayBounds(code.kernel, self._notes, sites)
        self._heap = HeapProbes(code.kernel, sites)
        self._marked: dict[Node, tuple[Node, ...]] = {}

    def before(self, wave: Wave, inst: Instruction) -> None:
        self._arrays.before(wave, inst)
        self._heap.before(wave, inst)

    def take_markers(self, function: Function) -> None:
        """Removes the markers, and keeps their bounds for the accesses that follow them."""
        for block in function.blocks:
            nodes, block.nodes, marker = block.nodes, [], None
            for node in nodes:
                if node.op is Op.PROBE and node.probe.function == MARKER:
                    marker = node
                    continue
                if marker and node.op in ACCESSES and node.access.pc == marker.probe.site:
                    self._marked[node] = tuple(marker.data)
                block.nodes.append(node)

    def add_lines(self) -> None:
        """Gives sites the lines that the line table has lost."""
        for number, site in enumerate(self._sites):
            if (found := self._notes.accesses.get(site.pc)) and found[1].lines:
                self._sites[number] = site._replace(lines=found[1].lines)

    def bounded(self, site: CheckSite, node: Node) -> CheckSite:
        if not node.access.space.is_local:
            site = site._replace(arguments=arguments_in(node.address))
        note = self._annotations.access(node.access.pc)
        if not note or not note.parts:
            return site
        low, high, line = note.parts[self._half_of(node, len(note.parts))]
        if _may_be_widened(site) and high != UNBOUNDED:
            low, high = low & -4, align_up(high, 4)
        flags = site.flags | (Flags.HAS_LOCALS if node.access.space is Space.SCRATCH else 0)
        return site._replace(low=low, high=high, flags=int(flags), lines=(line,) if line else ())

    def _half_of(self, node: Node, count: int) -> int:
        """Returns which note is this access's. An LDS instruction's two are in address order."""
        fields = self._instructions[node.access.pc].fields
        if count == 1 or "offset1" not in fields:
            return 0
        return int(node.access.second != (fields["offset0"] > fields["offset1"]))

    def lanes_inside(self, b: Builder, node: Node, active: Node, start: Node, number: int) -> Node:
        """Tests the used bytes of an access, and returns those of the lanes that are in bounds."""
        site, space = self._sites[number], node.access.space
        if space is Space.LDS and self._annotations.access(site.pc) is None:
            return (Value(b, active, BOOL) & ~_is_parked(b, node.address)).node
        if not (marked := self._marked.get(node)):
            return active
        values = iter(wrap(b, each) for each in marked)
        extents = [_in_space(Extent(*each), space) for each in zip(*[values] * 3, strict=True)]
        (first, high, array), low = _chosen(node.address, extents, self._arrays)
        address, lanes = wrap(b, start), Value(b, active, BOOL)
        offset = address - first
        if _may_be_widened(site):
            low, high = low & -4, select(high >= high.number.highest - 3, high, high + 3 & -4)
        room = high - low
        # A scalar load is widened to a power of two, and a spill may then use all of it.
        is_rounded = site.flags & Flags.SCALAR and site.size > 8 and site.size.bit_count() == 1
        size = site.size // 2 + 4 if is_rounded else site.size
        is_outside = (room < size) | (address - low > room - size)
        wide = offset if offset.number.bits == 64 else offset.view(I32).to(I64)
        probe_overrun(number, lanes & is_outside, wide, array)
        if site.flags & Flags.WRITES:  # the part of a store that is inside has still been written
            is_outside &= address - low >= room
        return (lanes & ~is_outside).node


def _may_be_widened(site: CheckSite) -> bool:
    """LLVM loads a whole dword for the last bytes of an array, and atomics have no narrow form."""
    return bool(site.flags & Flags.WIDENED) or (site.size >= 4 and not site.flags & Flags.WRITES)


def _is_parked(b: Builder, address: Node, depth: int = _MOST_TERMS) -> Value:
    """Returns the lanes whose LDS address is a constant far past its end.

    The hardware drops such a store and gives such a load 0, which Tensile's assembly relies on.
    """
    if address.op is Op.SELECT and depth:
        condition, *arms = address.args
        return select(Value(b, condition, BOOL), *(_is_parked(b, x, depth - 1) for x in arms))
    if address.op is Op.ADD and address.args[1].op is Op.CONST and depth:
        return _is_parked(b, address.args[0], depth - 1)
    return constant(b, BOOL, address.op is Op.CONST and address.value in _PARKED)


def _in_space(extent: Extent, space: Space) -> Extent:
    if not space.is_local:
        return extent
    (low, low_aperture), (high, high_aperture) = extent.low.pieces(U32), extent.high.pieces(U32)
    return Extent(
        select(low_aperture == _APERTURES[space], low, 0),
        select(high_aperture == _APERTURES[space], high, UNBOUNDED),
        extent.site,
    )


def _chosen(address: Node, extents: list[Extent], arrays: ArrayBounds) -> tuple[Extent, Value]:
    """Returns the array that a pointer was chosen to be, or else all, and the lowest valid address.

    The choice shows where one term of the address is an array's start.
    """
    chosen = hull(extents, arrays.site_of(None)) if extents[1:] else extents[0]
    lowest, starts = chosen.low, {each.low.known for each in extents}
    for term in _terms(address) if extents[1:] else ():
        is_start = None not in starts and _constants(term) == starts
        # No index has an aperture. But a loaded pointer may also be the end of the array before.
        if is_start or (term.type is U64.type and _is_loaded(term)):
            for each in extents:
                is_this = wrap(lowest.builder, term) == each.low
                chosen = Extent(
                    *(select(is_this, *pair) for pair in zip(each, chosen, strict=True))
                )
            lowest = chosen.low if is_start else lowest
    return chosen, lowest


def _terms(address: Node) -> Iterator[Node]:
    pending = [address]
    for node in pending:
        if node.op is Op.ADD and len(pending) < _MOST_TERMS:
            pending += node.args
        elif node.op is Op.PACK and node.args[1].op is Op.HIGH:  # a sum whose halves have parted
            pending.append(node.args[1].operand)
        else:
            yield node


def _constants(term: Node) -> set[int] | None:
    """Returns the values of a term that only chooses among constants."""
    found, seen, pending = set(), {term}, [term]
    for node in pending:
        if node.op is Op.CONST:
            found.add(node.value)
        elif node.op in (Op.PHI, Op.SELECT):
            fresh = set(node.args[node.op is Op.SELECT :]) - seen
            seen |= fresh
            pending += fresh
        elif node.op is not Op.UNDEF:
            return None
    return found


def _is_loaded(term: Node) -> bool:
    if term.op is Op.SELECT:  # under EXEC
        return _is_loaded(term.if_true)
    return all(map(_is_loaded, term.args)) if term.op is Op.PACK else term.op is Op.PART

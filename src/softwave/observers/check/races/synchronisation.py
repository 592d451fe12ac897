"""What a kernel's accesses and fences mean for the order between threads."""

from __future__ import annotations

from collections.abc import Callable, Container, Mapping, Sequence
from functools import reduce
from typing import TYPE_CHECKING

from softwave.codeobject.notes import AccessNote, Scope
from softwave.ir.attributes import Rmw, Space
from softwave.ir.graph import Function, Node
from softwave.ir.ops import ACCESSES, Op
from softwave.observers.check.bounds.pointer_arguments import arguments_in
from softwave.observers.check.probes.waiting import WaitingLoop
from softwave.observers.check.races.exchanges import exchanging_accesses
from softwave.observers.check.races.fences import FENCE, WAVE_BARRIER
from softwave.observers.check.races.idioms import idioms_of, sums_of, unaligned
from softwave.observers.check.races.memory_model import Coherence, FenceEffects
from softwave.observers.check.sites import Flags

if TYPE_CHECKING:
    from softwave.isa.instruction import Instruction

_ACCUMULATING = (Rmw.ADD, Rmw.SUB, Rmw.FADD, Rmw.UINC_WRAP, Rmw.UDEC_WRAP)
# What an atomic on a byte or a short is compiled to.
_WIDENING = (Rmw.CMPXCHG, Rmw.AND, Rmw.OR, Rmw.XOR)
_WITHIN_GROUP = Coherence.WITHIN_GROUP | Coherence.WITHIN_DEVICE
_WITHIN_WAVE = Coherence.WITHIN_WAVE | _WITHIN_GROUP


class Synchronisation:
    """The flags of each access of an optimised kernel."""

    def __init__(
        self,
        function: Function,
        note_at: Callable[[int], AccessNote | None],
        instructions: Mapping[int, Instruction],
        loops: Sequence[WaitingLoop],
        unchecked: Container[Node],
    ) -> None:
        self._note_at, self._instructions = note_at, instructions
        self._sums = sums_of(function.nodes())
        self._guesses = {load for loads in self._sums.values() for load in loads}
        self._polled = {access for loop in loops for access in loop.accesses}
        self._polled_addresses = {
            access.address for loop in loops for access in loop.fixed if access not in self._sums
        }
        self._widened_addresses = {
            node.address
            for node in function.nodes()
            if node.op is Op.ATOMIC and node.access.size == 4 and node.atomic.native in _WIDENING
        }
        self._swapped_addresses = {
            node.address
            for node in function.nodes()
            if node.op is Op.ATOMIC and node.atomic.native is Rmw.CMPXCHG and node not in self._sums
        }
        self._flags = {
            node: Flags(0) if node in unchecked else self._own_flags(node)
            for node in function.nodes()
            if node.op in ACCESSES
        }
        self._all_flags = reduce(Flags.__or__, self._flags.values(), Flags(0))
        self._tolerates_in_lds = any(
            flags & Flags.TOLERANT and node.access.space is not Space.GLOBAL
            for node, flags in self._flags.items()
        )
        self._polled_arguments = {
            offset
            for node in self._polled
            if self._flags.get(node, 0) & Flags.TOLERANT and not node.access.space.is_local
            for offset in arguments_in(node.address)
        }
        self._fences = Coherence(0)
        for node in function.nodes():
            if node.op is Op.PROBE and node.probe.function == FENCE:
                if node.probe.site & FenceEffects.RELEASES_TO_DEVICE:
                    self._fences |= Coherence.BESIDE_DEVICE_FENCE
                if node.probe.site & FenceEffects.RELEASES_TO_SYSTEM:
                    self._fences |= Coherence.BESIDE_SYSTEM_FENCE
        self._idioms = idioms_of(list(self._flags))
        self._exchanging = exchanging_accesses(function, note_at)

    def is_needless(self, probe: Node) -> bool:
        """Returns whether a probe is that of a fence or a wave barrier which can order nothing."""
        if probe.probe.function == WAVE_BARRIER:
            return not self._exchanging
        return probe.probe.function == FENCE and not self._all_flags & Flags.SYNCHRONISES

    def may_exchange(self, node: Node) -> bool:
        """Returns whether lanes may pass values to each other by an access."""
        return node in self._exchanging

    def flags_of(self, node: Node) -> Flags:
        access, flags = node.access, self._flags[node]
        is_plain_store = node.op is Op.STORE and not flags & Flags.SYNCHRONISES
        may_be_read = (
            self._tolerates_in_lds
            if access.space is Space.LDS
            else self._all_flags & Flags.TOLERANT
        )
        is_unknown = flags & Flags.ALWAYS_FENCED and self._all_flags & Flags.SYNCHRONISES
        if is_plain_store and (may_be_read or (is_unknown and access.space is not Space.LDS)):
            flags |= Flags.MAY_SIGNAL
        note = self._note_at(access.pc)
        if note and note.is_volatile and not self._tolerates_in_lds:
            flags |= Flags.PLAIN_IN_LDS
        return flags | self._coherence_of(node, note)

    def _coherence_of(self, node: Node, note: AccessNote | None) -> Coherence:
        access, found = node.access, self._exchanging.get(node, Coherence(0))
        if not (note and note.synchronises and not note.is_volatile):
            found |= self._idioms.get(node, Coherence(0))
        if note and note.scope is not None:
            if note.scope <= Scope.GROUP:
                found |= _WITHIN_GROUP if note.scope == Scope.GROUP else _WITHIN_WAVE
            elif note.scope == Scope.DEVICE and node.op is not Op.LOAD:
                found |= Coherence.WITHIN_DEVICE
        if node.op is not Op.LOAD and not access.space.is_local:
            found |= self._fences
        if access.space.is_local or node.op is Op.ATOMIC:
            return found
        inst = self._instructions.get(access.pc)
        # What a hint against caching does differs among GPUs, so it is taken at its best.
        passes_caches = access.coherent or bool(inst and inst.fields.get("slc"))
        if node.op is Op.LOAD:
            return found if passes_caches or self._is_guess(node) else found | Coherence.CACHED
        if not note and not self._polled_arguments.isdisjoint(arguments_in(node.address)):
            found |= Coherence.AMONG_FLAGS
        if note.synchronises if note else passes_caches:
            found |= Coherence.WRITES_THROUGH
        elif note and self._all_flags & Flags.SYNCHRONISES:
            found |= 0 if found & Coherence.BESIDE_SYSTEM_FENCE else Coherence.STAYS_ON_DEVICE
        return found | Coherence.IS_AWAITED if note and note.is_volatile else found

    def _loads_flag(self, node: Node) -> bool:
        """Returns whether an access polls, or loads what a loop polls: its first may be peeled."""
        is_polled = node.address in self._polled_addresses
        return is_polled and (node.op is Op.LOAD or node in self._polled)

    def _is_guess(self, node: Node) -> bool:
        """Returns whether a load begins a compare-and-swap loop, which any value does for."""
        is_swapped = node.op is Op.LOAD and unaligned(node.address) in self._swapped_addresses
        return is_swapped or node in self._guesses

    def _own_flags(self, node: Node) -> Flags:
        """Returns the flags that do not depend on the kernel's other accesses."""
        access, note = node.access, self._note_at(node.access.pc)
        flags = Flags(0) if node.op is Op.LOAD else Flags.WRITES
        if node in self._polled:
            flags |= Flags.POLLS
        if access.space is Space.SCRATCH:
            return flags
        if node.op is Op.LOAD and not node.varying:
            flags |= Flags.SCALAR | Flags.WIDENED
        if node.op is not Op.STORE and node.address in self._widened_addresses:
            flags |= Flags.WIDENED
        if node.op is Op.ATOMIC:
            flags |= Flags.UPDATES | Flags.SYNCHRONISES
            if node.atomic.native in _ACCUMULATING or node in self._sums:
                flags |= Flags.ACCUMULATES
            elif node.atomic.native is Rmw.XCHG:
                flags |= Flags.OVERWRITES
        elif note.synchronises if note else access.coherent or self._loads_flag(node):
            flags |= Flags.SYNCHRONISES
        elif self._is_guess(node):
            return flags | Flags.SYNCHRONISES
        # Without notes, an atomic store looks like any other.
        may_be_flag = not note and not flags & Flags.ACCUMULATES and node.op is not Op.STORE
        waits = flags & Flags.POLLS and node not in self._sums
        if flags & Flags.SYNCHRONISES and (waits or may_be_flag):
            flags |= Flags.TOLERANT
        return flags if note else flags | Flags.ALWAYS_FENCED

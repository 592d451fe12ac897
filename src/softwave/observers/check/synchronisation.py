"""What a kernel's accesses and fences mean for the order between threads."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import reduce
from typing import TYPE_CHECKING

from softwave.codeobject.notes import AccessNote
from softwave.ir.attributes import Fence, Rmw, Space
from softwave.ir.graph import Function, Node
from softwave.ir.ops import ACCESSES, Op
from softwave.ir.types import INT1
from softwave.lift.annotations import Annotations
from softwave.observers.check.probing import add_probe
from softwave.observers.check.sites import Flags
from softwave.observers.check.waiting import WaitingLoop

if TYPE_CHECKING:
    from softwave.isa.instruction import Instruction
    from softwave.lift.wave import Wave

_ACCUMULATING = (Rmw.ADD, Rmw.SUB, Rmw.FADD, Rmw.UINC_WRAP, Rmw.UDEC_WRAP)
# What an atomic on a byte or a short is compiled to.
_WIDENING = (Rmw.CMPXCHG, Rmw.AND, Rmw.OR, Rmw.XOR)
_FENCE_PROBES = ("check_group_fence", "check_device_fence")


class FenceProbes:
    """Probes fences as they are lifted."""

    def __init__(self, annotations: Annotations) -> None:
        self._annotations = annotations
        self._first_node = 0  # of the instruction that is being lifted, in its block

    def before(self, wave: Wave, inst: Instruction) -> None:
        b = wave.builder
        self._first_node = len(b.block.nodes)
        if (of_device := self._annotations.fences.get(inst.address)) is not None:
            add_probe(b, _FENCE_PROBES[of_device], 0, b.const(INT1, 1))

    def after(self, wave: Wave, inst: Instruction) -> None:
        if self._annotations.access(inst.address) is not None:
            return
        # Other observers' probes may already follow the fence.
        added = wave.builder.block.nodes[self._first_node :]
        if fences := [node.fence for node in added if node.op is Op.FENCE]:
            of_device = fences[-1] is not Fence.GROUP_ACQUIRE
            add_probe(wave.builder, _FENCE_PROBES[of_device], 0, wave.builder.const(INT1, 1))


class Synchronisation:
    """The flags of each access of an optimised kernel."""

    def __init__(
        self,
        function: Function,
        note_at: Callable[[int], AccessNote | None],
        loops: Sequence[WaitingLoop],
    ) -> None:
        self._note_at = note_at
        self._polled = {access for loop in loops for access in loop.accesses}
        self._fixed = {access for loop in loops for access in loop.fixed}
        self._widened_addresses = {
            node.address
            for node in function.nodes()
            if node.op is Op.ATOMIC and node.access.size == 4 and node.atomic.native in _WIDENING
        }
        self._flags = {
            node: self._own_flags(node) for node in function.nodes() if node.op in ACCESSES
        }
        self._all_flags = reduce(Flags.__or__, self._flags.values(), Flags(0))
        self._tolerates_in_lds = any(
            flags & Flags.TOLERANT and node.access.space is not Space.GLOBAL
            for node, flags in self._flags.items()
        )

    def is_needless(self, probe: Node) -> bool:
        """Returns whether a probe is that of a fence which can order nothing."""
        return probe.probe.function in _FENCE_PROBES and not self._all_flags & Flags.SYNCHRONISES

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
        return flags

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
            if node.atomic.native in _ACCUMULATING:
                flags |= Flags.ACCUMULATES
            elif node.atomic.native is Rmw.XCHG:
                flags |= Flags.OVERWRITES
        elif note.synchronises if note else access.coherent or node in self._fixed:
            flags |= Flags.SYNCHRONISES
        # Without notes, an atomic store looks like any other.
        if flags & Flags.SYNCHRONISES and (flags & Flags.POLLS or (not note and _is_flag(node))):
            flags |= Flags.TOLERANT
        return flags if note else flags | Flags.ALWAYS_FENCED


def _is_flag(node: Node) -> bool:
    """Returns whether a synchronising access may be reading a flag, and not summing."""
    return node.op is Op.LOAD or (node.op is Op.ATOMIC and node.atomic.native not in _ACCUMULATING)

"""Probes fences, wave barriers and float atomics as they are lifted."""

from __future__ import annotations

from typing import TYPE_CHECKING

from softwave.codeobject.notes import Scope
from softwave.ir.attributes import Fence, Probe, Space
from softwave.ir.ops import Op
from softwave.ir.types import INT1, VOID
from softwave.isa.properties import Flow, Operation, Ordering
from softwave.isa.waits import Counter
from softwave.observers.check.probes.probing import add_probe, add_site
from softwave.observers.check.races.elided_releases import flags_with_no_store_pending
from softwave.observers.check.races.memory_model import FenceEffects
from softwave.observers.check.sites import CheckSite

if TYPE_CHECKING:
    from softwave.ir.graph import Node
    from softwave.isa.instruction import Instruction
    from softwave.lift.annotations import Annotations
    from softwave.lift.control import Code
    from softwave.lift.wave import Wave
    from softwave.targets import Gpu

FENCE, WAVE_BARRIER = "check_fence", "check_wave_barrier"

_NOTHING = FenceEffects(0)
_TO_GROUP = FenceEffects.RELEASES_TO_GROUP
_TO_DEVICE = _TO_GROUP | FenceEffects.DRAINS | FenceEffects.RELEASES_TO_DEVICE
_TO_SYSTEM = _TO_DEVICE | FenceEffects.RELEASES_TO_SYSTEM
_RELEASES = {Scope.GROUP: _TO_GROUP, Scope.DEVICE: _TO_DEVICE, Scope.SYSTEM: _TO_SYSTEM}


class FenceProbes:
    """Takes releases from the notes if there are any, and acquires from the machine code."""

    def __init__(
        self, code: Code, annotations: Annotations, gpu: Gpu, sites: list[CheckSite]
    ) -> None:
        self._annotations, self._features, self._sites = annotations, gpu.features, sites
        self._stores = Counter.STORE if gpu.features.vscnt else Counter.LOAD
        self._elided = flags_with_no_store_pending(code, self._stores)
        # What it does to wait for the stores, with no write-back.
        self._waiting = (
            _TO_SYSTEM & ~FenceEffects.RELEASES_TO_DEVICE if gpu.features.split_l2 else _TO_SYSTEM
        )
        self._first_node = 0  # of the instruction that is being lifted, in its block

    def before(self, wave: Wave, inst: Instruction) -> None:
        b, pc, barriers = wave.builder, inst.address, self._annotations.wave_barriers
        if effects := _RELEASES.get(self._annotations.fences.get(pc, Scope.THREAD)):
            add_probe(b, FENCE, int(effects), b.const(INT1, 1))
        if pc in self._elided and self._annotations.access(pc) is None:
            add_probe(b, "check_elided_release", int(self._waiting), wave.active.node)
        # That at the entry tells exchanges.py that all of them are known.
        if barriers is not None and (
            pc in barriers or pc == wave.kernel.entry or inst.flow is Flow.BARRIER
        ):
            add_probe(b, WAVE_BARRIER, 0, b.const(INT1, 1))
        self._first_node = len(b.block.nodes)

    def after(self, wave: Wave, inst: Instruction) -> None:
        b = wave.builder
        added = b.block.nodes[self._first_node :]  # other observers' probes among them
        fences = {node.fence for node in added if node.op is Op.FENCE}
        effects = self._release_by(inst, fences)
        if Fence.DEVICE_ACQUIRE in fences:
            effects |= FenceEffects.INVALIDATES
        if effects:
            add_probe(b, FENCE, int(effects), b.const(INT1, 1))
        if self._works_only_in_l2(inst):
            for node in added:
                if node.op is Op.ATOMIC and node.access.space is not Space.LDS:
                    self._probe_grain(wave, node)

    def _release_by(self, inst: Instruction, fences: set[Fence]) -> FenceEffects:
        """Returns what an instruction may release, where no note says what was meant."""
        if self._annotations.access(inst.address) is not None:
            if (
                inst.address not in self._annotations.beside_wait
                or inst.waits().get(self._stores) != 0
            ):
                return _NOTHING
        elif not fences - {Fence.GROUP_ACQUIRE}:
            return _TO_GROUP if fences else _NOTHING
        properties = inst.properties
        writes_back = (
            properties.operation is Operation.CACHE_CONTROL
            and Ordering.RELEASE in properties.ordering
        )
        return _TO_SYSTEM if writes_back else self._waiting

    def _works_only_in_l2(self, inst: Instruction) -> bool:
        """AMD's "Hardware atomics operation support" lists these as doing nothing beyond it."""
        properties = inst.properties
        return (
            properties.operation is Operation.ATOMIC
            and properties.precision is not None
            and not properties.compares
            and not self._features.agent_scope_fine_grained_remote_memory_atomics
        )

    def _probe_grain(self, wave: Wave, atomic: Node) -> None:
        site = add_site(self._sites, CheckSite(atomic.access.pc, "atomic", size=atomic.access.size))
        attr = Probe("check_grain", site, has_address=True, whole_rows=True)
        wave.builder.effect(Op.PROBE, VOID, atomic.address, atomic.active, attr=attr)

"""Adds the checker's probes to a kernel. native/check.h describes their operands."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Mapping
from functools import reduce
from typing import TYPE_CHECKING

from softwave.arithmetic import ceil_div
from softwave.codeobject.notes import AccessNote
from softwave.ir.attributes import Probe, Space
from softwave.ir.graph import Block, Exit, Function, Node
from softwave.ir.matching import is_const
from softwave.ir.ops import ACCESSES, Op
from softwave.ir.passes.manager import ir_pass
from softwave.ir.simplifier import SimplifyingBuilder
from softwave.ir.types import INT1, INT64, VOID, Type
from softwave.isa.properties import CrossLane
from softwave.lift.annotations import Annotations
from softwave.lift.control import find_code
from softwave.lift.semantics.lanes import addressed_lane
from softwave.lift.values import U64
from softwave.observers.check.definedness import Shadows, shadow_register
from softwave.observers.check.fences import FenceProbes
from softwave.observers.check.instruction_probes import InstructionProbes
from softwave.observers.check.loop_probes import probe_loops
from softwave.observers.check.probing import add_probe, add_site, complain, dwords_of
from softwave.observers.check.site_bounds import SiteBounds
from softwave.observers.check.sites import CheckSite, Flags
from softwave.observers.check.synchronisation import Synchronisation
from softwave.observers.check.waiting import waiting_loops

if TYPE_CHECKING:
    from softwave.codeobject.code_object import Kernel
    from softwave.isa.instruction import Instruction
    from softwave.lift.wave import Wave
    from softwave.targets import Gpu


class CheckInstrumenter:
    """Probes instructions as they are lifted, and accesses once the IR has been optimised."""

    def __init__(self, kernel: Kernel, gpu: Gpu) -> None:
        self._code = find_code(kernel, gpu)
        self._annotations = Annotations(self._code, gpu)
        self._sites: list[CheckSite] = []
        self._fences = FenceProbes(self._annotations, gpu, self._sites)
        self._instructions = InstructionProbes(self._code, gpu, self._sites)

    def before(self, wave: Wave, inst: Instruction) -> None:
        self._fences.before(wave, inst)
        self._instructions.before(wave, inst)
        if inst.properties.cross_lane is CrossLane.GATHER_ACTIVE:
            source = addressed_lane(wave, inst).to(wave.mask_type)
            absent = ((wave.exec >> source & 1) == 0).apply(Op.BALLOT, to=wave.mask_type)
            site = CheckSite(inst.address, "inactive-lane")
            complain(wave.builder, self._sites, site, wave.active.node, absent.to(U64).node)

    def after(self, wave: Wave, inst: Instruction) -> None:
        self._instructions.after(wave, inst)
        self._fences.after(wave, inst)

    def finish(self, function: Function) -> list[CheckSite]:
        self._instructions.finish(function)
        probe_accesses(function, self._sites, self._annotations.access, self._code.instructions)
        return self._sites


@ir_pass("check-accesses")
def probe_accesses(
    function: Function,
    sites: list[CheckSite],
    note_at: Callable[[int], AccessNote | None],
    instructions: Mapping[int, Instruction],
) -> None:
    """Probes each access, use of an undefined value and spin loop, and adds their sites."""
    _Rewriter(function, sites, note_at, instructions).rewrite()


class _Rewriter:
    def __init__(
        self,
        function: Function,
        sites: list[CheckSite],
        note_at: Callable[[int], AccessNote | None],
        instructions: Mapping[int, Instruction],
    ) -> None:
        self._function, self._sites = function, sites
        self._loops = waiting_loops(function)
        self._synchronisation = Synchronisation(function, note_at, instructions, self._loops)
        self._bounds = SiteBounds(note_at, instructions)
        self._parts: dict[Node, list[Node]] = defaultdict(list)
        self._used: set[Node] = set()
        for node in function.nodes():
            self._used.update(node.args)
            if node.op is Op.PART:
                self._parts[node.whole].append(node)
        self._used.update(block.condition for block in function.blocks if block.condition)
        self._checked: set[Node] = set()  # the shadows whose use this block has checked
        self._b = SimplifyingBuilder(function, Block(0))  # its first nodes open the entry
        self._shadows = Shadows(function, self._b)

    def rewrite(self) -> None:
        function, b = self._function, self._b
        for register in {node.register for node in function.nodes() if node.op is Op.GET}:
            b.effect(Op.SET, INT64, b.const(INT64, 0), attr=shadow_register(register))
        prologue = b.block.nodes
        for block in function.blocks:
            nodes, b.block = block.nodes, block
            block.nodes = prologue if block is function.blocks[0] else []
            self._checked.clear()
            for node in nodes:
                self._rewrite_node(node)
            self._end_block(block)
        self._shadows.close()
        probe_loops(function, self._loops)

    def _rewrite_node(self, node: Node) -> None:
        if node.op in ACCESSES:
            self._access(node)
        elif node.op is not Op.PROBE:
            self._b.block.nodes.append(node)
            self._shadows.visit(node)
        elif self._synchronisation.is_needless(node):
            pass
        elif not (node.probe.guarded and is_const(node.data[0], 0)):
            self._b.block.nodes.append(node)

    def _end_block(self, block: Block) -> None:
        everyone = self._b.const(INT1, 1)
        if block.condition:
            self._use(self._shadows.lanes(block.condition), everyone, CheckSite(block.pc, "branch"))
        if block.exit is Exit.END:
            add_probe(self._b, "check_end", 0, everyone)

    def _use(self, shadow: Node, lanes: Node, site: CheckSite) -> None:
        if not self._shadows.is_absent(shadow) and shadow not in self._checked:
            self._checked.add(shadow)
            add_probe(
                self._b, "check_use", add_site(self._sites, site), lanes, shadow, guarded=True
            )

    def _access(self, node: Node) -> None:
        b, shadows, access = self._b, self._shadows, node.access
        address, lanes = node.address, node.active
        self._use(shadows.lanes(lanes), b.const(INT1, 1), CheckSite(access.pc, "branch"))
        self._use(shadows.lanes(address), lanes, CheckSite(access.pc, "address"))
        first, end = 0, access.size
        if parts := self._parts.get(node):
            # Correct code loads more than it needs, such as a fourth float beside three.
            first = min(part.position for part in parts) & -4
            end = min(max(part.position + part.type.bits // 8 for part in parts), end)
        flags = self._synchronisation.flags_of(node)
        described = CheckSite(access.pc, "access", size=end - first, flags=int(flags))
        site = add_site(self._sites, self._bounds.bounded(described, node))
        start = b.binary(Op.ADD, address, first)

        def probe(verb: str, type: Type, *operands: Node) -> Node:
            attr = Probe(f"check_{verb}_{access.space.name.lower()}", site, True, whole_rows=True)
            return b.effect(Op.PROBE, type, start, lanes, *operands, attr=attr)

        if node.op is Op.LOAD:
            result = probe("read", INT64)
            dwords = ceil_div(end - first, 4)
            loaded = [self._loaded(node, result, index) for index in range(dwords)]
            shadows.assign_dwords(node, [result] * (first // 4) + loaded)
        elif node.op is Op.STORE:
            probe("write", VOID, *node.data, *self._stored(node))
        else:
            value = node.data[0]
            halves = dwords_of(b, value)
            result = probe("write", INT64, *halves, *[shadows.lanes(value)] * len(halves))
            shadows.assign(node, result)
        b.block.nodes.append(node)
        if flags & Flags.SYNCHRONISES and node in self._used:
            probe("acquire", VOID)
        if self._synchronisation.may_exchange(node):
            probe("exchange", VOID)

    def _loaded(self, load: Node, result: Node, index: int) -> Node:
        b = self._b
        if not load.varying:
            return self._shadows.smear(b.binary(Op.AND, result, 1 << index))
        return b.make(Op.PART, INT64, result, attr=4 * index) if index else result

    def _stored(self, store: Node) -> list[Node]:
        """Returns the shadow of each dword.

        In global memory, padding that is copied along with defined dwords counts as defined.
        """
        shadows, data = self._shadows, store.data
        each = [shadows.lanes(dword) for dword in data]
        if store.access.space is not Space.GLOBAL:
            return each
        computed = [shadow for dword, shadow in zip(data, each, strict=True) if not _is_copy(dword)]
        whole = reduce(lambda a, b: self._b.binary(Op.AND, a, b), each)
        return [shadows.union(whole, *computed)] * len(data)


def _is_copy(node: Node) -> bool:
    """Returns whether a value may only have been moved since it was loaded."""
    if node.op in (Op.TRUNC, Op.HIGH):
        node = node.operand
    is_loaded = node.op is Op.PART and node.whole.op is Op.LOAD
    return is_loaded or node.op in (Op.PHI, Op.GET, Op.SELECT)

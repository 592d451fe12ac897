"""Adds the checker's probes to a kernel. native/check.h describes their operands."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Mapping
from functools import reduce
from typing import TYPE_CHECKING

from softwave.arithmetic import ceil_div
from softwave.codeobject.notes import AccessNote
from softwave.ir.attributes import Fence, Probe, Rmw, Space
from softwave.ir.builder import Builder
from softwave.ir.graph import Block, Exit, Function, Node
from softwave.ir.matching import is_const
from softwave.ir.ops import ACCESSES, Op
from softwave.ir.passes.manager import ir_pass
from softwave.ir.simplifier import SimplifyingBuilder
from softwave.ir.types import INT1, INT32, INT64, INTEGER_OF_WIDTH, VOID, Type
from softwave.isa.properties import CrossLane, Flow, Operation, Segment, Unit
from softwave.lift.annotations import Annotations
from softwave.lift.control import find_code
from softwave.lift.semantics.lanes import addressed_lane
from softwave.lift.semantics.scalar_memory import scalar_address
from softwave.lift.values import U64
from softwave.observers.check.definedness import Shadows, shadow_register
from softwave.observers.check.hazards import find_hazards
from softwave.observers.check.sites import UNBOUNDED, CheckSite, Flags
from softwave.observers.check.waiting import WaitingLoop, latches_around, waiting_loops

if TYPE_CHECKING:
    from softwave.codeobject.code_object import Kernel
    from softwave.isa.instruction import Instruction
    from softwave.lift.wave import Wave
    from softwave.targets import Gpu

_ACCUMULATING = (Rmw.ADD, Rmw.SUB, Rmw.FADD, Rmw.UINC_WRAP, Rmw.UDEC_WRAP)
# What an atomic on a byte or a short is compiled to.
_WIDENING = (Rmw.CMPXCHG, Rmw.AND, Rmw.OR, Rmw.XOR)
_VECTOR_UNITS = (Unit.VALU, Unit.MATRIX, Unit.VMEM, Unit.LDS, Unit.EXPORT)
_ODD_FACTOR = 0x9E3779B1
_FENCE_PROBES = ("check_group_fence", "check_device_fence")


def _probe(
    b: Builder, function: str, site: int, lanes: Node, *operands: Node, guarded: bool = False
) -> None:
    attr = Probe(function, site, whole_rows=True, guarded=guarded)
    b.effect(Op.PROBE, VOID, b.const(INT32, 0), lanes, *operands, attr=attr)


def _add_site(sites: list[CheckSite], site: CheckSite) -> int:
    sites.append(site)
    return len(sites) - 1


def _loads_scalar_dwords(inst: Instruction) -> bool:
    properties = inst.properties
    kind = properties.unit, properties.operation, properties.segment
    size = properties.width.size if properties.width else None
    return kind == (Unit.SMEM, Operation.LOAD, Segment.GLOBAL) and (size or 0) >= 4


class CheckInstrumenter:
    """Probes instructions as they are lifted, and accesses once the IR has been optimised."""

    def __init__(self, kernel: Kernel, gpu: Gpu) -> None:
        self._code = find_code(kernel, gpu)
        self._annotations = Annotations(self._code, gpu)
        self._sites: list[CheckSite] = []
        self._hazards = find_hazards(self._code, gpu)
        self._first_node = 0  # of the instruction that is being lifted, in its block

    def before(self, wave: Wave, inst: Instruction) -> None:
        b, pc = wave.builder, inst.address
        everyone = b.const(INT1, 1)
        self._first_node = len(b.block.nodes)

        def complain(site: CheckSite, lanes: Node, culprits: Node) -> None:
            if not is_const(culprits, 0):
                number = _add_site(self._sites, site)
                _probe(b, "check_reached", number, lanes, culprits, guarded=True)

        if (of_device := self._annotations.fences.get(pc)) is not None:
            _probe(b, _FENCE_PROBES[of_device], 0, everyone)
        if hazard := self._hazards.get(pc):
            site = CheckSite(pc, hazard.kind, other_pc=hazard.source, advice=hazard.advice)
            lanes = wave.active.node if inst.properties.unit in _VECTOR_UNITS else everyone
            complain(site, lanes, b.const(INT64, -1))
        if inst.flow is Flow.BARRIER:
            number = _add_site(self._sites, CheckSite(pc, "barrier"))
            _probe(b, "check_barrier", number, wave.active.node)
        elif inst.properties.cross_lane is CrossLane.GATHER_ACTIVE:
            source = addressed_lane(wave, inst).to(wave.mask_type)
            absent = ((wave.exec >> source & 1) == 0).apply(Op.BALLOT, to=wave.mask_type)
            complain(CheckSite(pc, "inactive-lane"), wave.active.node, absent.to(U64).node)
        elif _loads_scalar_dwords(inst):
            # The hardware drops the low bits, and so loads something else.
            is_aligned = (scalar_address(wave, inst) & 3) == 0
            culprits = b.select(is_aligned.node, b.const(INT64, 0), b.const(INT64, -1))
            complain(CheckSite(pc, "misaligned"), everyone, culprits)

    def after(self, wave: Wave, inst: Instruction) -> None:
        if self._annotations.access(inst.address) is not None:
            return
        # Other observers' probes may already follow the fence.
        added = wave.builder.block.nodes[self._first_node :]
        if fences := [node.fence for node in added if node.op is Op.FENCE]:
            of_device = fences[-1] is not Fence.GROUP_ACQUIRE
            _probe(wave.builder, _FENCE_PROBES[of_device], 0, wave.builder.const(INT1, 1))

    def finish(self, function: Function) -> list[CheckSite]:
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
        self._note_at, self._instructions = note_at, instructions
        self._loops = waiting_loops(function)
        self._polled = {access for loop in self._loops for access in loop.accesses}
        self._fixed = {access for loop in self._loops for access in loop.fixed}
        self._parts: dict[Node, list[Node]] = defaultdict(list)
        self._used: set[Node] = set()
        for node in function.nodes():
            self._used.update(node.args)
            if node.op is Op.PART:
                self._parts[node.whole].append(node)
        self._used.update(block.condition for block in function.blocks if block.condition)
        self._widened_addresses = {
            node.address
            for node in function.nodes()
            if node.op is Op.ATOMIC and node.access.size == 4 and node.atomic.native in _WIDENING
        }
        self._flags = {
            node: self._flags_of(node) for node in function.nodes() if node.op in ACCESSES
        }
        self._all_flags = reduce(Flags.__or__, self._flags.values(), Flags(0))
        self._tolerates_in_lds = any(
            flags & Flags.TOLERANT and node.access.space is not Space.GLOBAL
            for node, flags in self._flags.items()
        )
        self._checked: set[Node] = set()  # the shadows whose use this block has checked
        self._b = SimplifyingBuilder(function, Block(0))  # its first nodes open the entry
        self._shadows = Shadows(function, self._b)

    def _flags_of(self, node: Node) -> Flags:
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
        if flags & Flags.SYNCHRONISES and (
            flags & Flags.POLLS or (not note and self._is_flag(node))
        ):
            flags |= Flags.TOLERANT
        return flags if note else flags | Flags.ALWAYS_FENCED

    def _is_flag(self, node: Node) -> bool:
        """Returns whether a synchronising access may be reading a flag, and not summing."""
        return node.op is Op.LOAD or (
            node.op is Op.ATOMIC and node.atomic.native not in _ACCUMULATING
        )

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
        counted = [loop for loop in self._loops if not loop.may_time_out]
        for loop in counted:
            self._count_iterations(loop)
        for latch in latches_around(function, counted):
            fresh = SimplifyingBuilder(function, latch)
            _probe(fresh, "check_advance", latch.pc, fresh.const(INT1, 1))

    def _rewrite_node(self, node: Node) -> None:
        if node.op in ACCESSES:
            self._access(node)
        elif node.op is not Op.PROBE:
            self._b.block.nodes.append(node)
            self._shadows.visit(node)
        elif node.probe.function in _FENCE_PROBES:
            if self._all_flags & Flags.SYNCHRONISES:
                self._b.block.nodes.append(node)
        elif not (node.probe.guarded and is_const(node.data[0], 0)):
            self._b.block.nodes.append(node)

    def _end_block(self, block: Block) -> None:
        everyone = self._b.const(INT1, 1)
        if block.condition:
            self._use(self._shadows.lanes(block.condition), everyone, CheckSite(block.pc, "branch"))
        if block.exit is Exit.END:
            _probe(self._b, "check_end", 0, everyone)

    def _use(self, shadow: Node, lanes: Node, site: CheckSite) -> None:
        if not self._shadows.is_absent(shadow) and shadow not in self._checked:
            self._checked.add(shadow)
            _probe(self._b, "check_use", _add_site(self._sites, site), lanes, shadow, guarded=True)

    def _site_of(self, node: Node, size: int) -> CheckSite:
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
        note = self._note_at(access.pc) or AccessNote()
        if note.is_volatile and not self._tolerates_in_lds:
            flags |= Flags.PLAIN_IN_LDS
        if note.parts and access.space is Space.SCRATCH:
            flags |= Flags.HAS_LOCALS
        low, high, line = 0, UNBOUNDED, None
        if note.parts:
            low, high, line = note.parts[self._half_of(node, len(note.parts))]
        return CheckSite(access.pc, "access", low, high, size, int(flags), line=line)

    def _half_of(self, node: Node, count: int) -> int:
        """Returns which note is this access's. An LDS instruction's two are in address order."""
        fields = self._instructions[node.access.pc].fields
        if count == 1 or "offset1" not in fields:
            return 0
        return int(node.access.second != (fields["offset0"] > fields["offset1"]))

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
        site = _add_site(self._sites, self._site_of(node, end - first))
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
            halves = _dwords(b, value)
            result = probe("write", INT64, *halves, *[shadows.lanes(value)] * len(halves))
            shadows.assign(node, result)
        b.block.nodes.append(node)
        if self._flags[node] & Flags.SYNCHRONISES and node in self._used:
            probe("acquire", VOID)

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

    def _count_iterations(self, loop: WaitingLoop) -> None:
        """Ends each iteration with a hash of the loop's variables, to tell if it makes progress."""
        for latch in loop.latches:
            # A new builder, as the other may know an equal node that is listed in a later block.
            fresh = SimplifyingBuilder(self._function, latch)
            digest = fresh.const(INT32, 0)
            for phi in loop.variables:
                for dword in _dwords(fresh, loop.header.incoming(phi, latch)):
                    digest = fresh.binary(Op.MUL, fresh.binary(Op.XOR, digest, dword), _ODD_FACTOR)
                    digest = fresh.binary(Op.XOR, digest, fresh.binary(Op.LSHR, digest, 15))
            _probe(fresh, "check_iteration", latch.pc, fresh.const(INT1, 1), digest)


def _dwords(b: Builder, value: Node) -> list[Node]:
    if value.type.is_float:
        value = b.make(Op.BITCAST, INTEGER_OF_WIDTH[value.type.bits], value)
    if value.type is INT64:
        return [b.make(half, INT32, value) for half in (Op.TRUNC, Op.HIGH)]
    return [value if value.type is INT32 else b.make(Op.ZEXT, INT32, value)]


def _is_copy(node: Node) -> bool:
    """Returns whether a value may only have been moved since it was loaded."""
    if node.op in (Op.TRUNC, Op.HIGH):
        node = node.operand
    is_loaded = node.op is Op.PART and node.whole.op is Op.LOAD
    return is_loaded or node.op in (Op.PHI, Op.GET, Op.SELECT)

"""Adds the checker's probes to a kernel. native/check.h describes their operands."""

from __future__ import annotations

from collections import defaultdict
from functools import reduce
from typing import TYPE_CHECKING

from softwave.codeobject.notes import AccessNote
from softwave.ir.attributes import Fence, Probe, Space
from softwave.ir.builder import Builder
from softwave.ir.graph import Block, Exit, Function, Node
from softwave.ir.matching import is_const
from softwave.ir.ops import ACCESSES, Op
from softwave.ir.types import INT1, INT32, INT64, INTEGER_OF_WIDTH, VOID, Type
from softwave.lift.annotations import Annotations
from softwave.lift.control import Flow, find_code, flow_of
from softwave.lift.semantics.lanes import addressed_lane
from softwave.lift.semantics.memory import scalar_address
from softwave.lift.values import U64
from softwave.observers.check.definedness import Shadows, shadow_register
from softwave.observers.check.hazards import find_hazards
from softwave.observers.check.sites import UNBOUNDED, Flags, Site
from softwave.observers.check.waiting import WaitingLoop, latches_around, waiting_loops

if TYPE_CHECKING:
    from softwave.codeobject.kernel import Kernel
    from softwave.isa.instruction import Instruction
    from softwave.lift.wave import Wave
    from softwave.targets import Gpu

_ACCUMULATING = ("add", "sub", "fadd", "uinc_wrap", "udec_wrap")
_WIDENING = ("cmpxchg", "and", "or", "xor")  # what an atomic on a byte or a short is compiled to
_ODD_FACTOR = 0x9E3779B1
_FENCE_PROBES = ("check_group_fence", "check_device_fence")


def _probe(
    b: Builder, function: str, site: int, lanes: Node, *operands: Node, guarded: bool = False
) -> None:
    attr = Probe(function, site, whole_rows=True, guarded=guarded)
    b.effect(Op.PROBE, VOID, b.const(INT32, 0), lanes, *operands, attr=attr)


class CheckInstrumenter:
    def __init__(self, kernel: Kernel, gpu: Gpu) -> None:
        self.code = find_code(kernel, gpu)
        self.annotations = Annotations(self.code, gpu)
        self.sites: list[Site] = []
        self._hazards = find_hazards(self.code, gpu)

    def add_site(self, site: Site) -> int:
        self.sites.append(site)
        return len(self.sites) - 1

    def before(self, wave: Wave, inst: Instruction) -> None:
        b, pc = wave.builder, inst.address
        everyone = b.const(INT1, 1)

        def complain(site: Site, lanes: Node, culprits: Node) -> None:
            if not is_const(culprits, 0):
                _probe(b, "check_reached", self.add_site(site), lanes, culprits, guarded=True)

        if (of_device := self.annotations.fences.get(pc)) is not None:
            _probe(b, _FENCE_PROBES[of_device], 0, everyone)
        if hazard := self._hazards.get(pc):
            site = Site(pc, hazard.kind, other_pc=hazard.source, advice=hazard.advice)
            lanes = everyone if inst.name.startswith("s_") else wave.active.node
            complain(site, lanes, b.const(INT64, -1))
        if flow_of(inst) is Flow.BARRIER:
            _probe(b, "check_barrier", self.add_site(Site(pc, "barrier")), wave.active.node)
        elif inst.name == "ds_bpermute_b32":
            source = addressed_lane(wave, inst).to(wave.mask_type)
            absent = ((wave.exec >> source & 1) == 0).apply(Op.BALLOT, to=wave.mask_type)
            complain(Site(pc, "inactive-lane"), wave.active.node, absent.to(U64).node)
        elif inst.name.startswith("s_load_b"):
            # The hardware drops the low bits, and so loads something else.
            is_aligned = (scalar_address(wave, inst) & 3) == 0
            culprits = b.select(is_aligned.node, b.const(INT64, 0), b.const(INT64, -1))
            complain(Site(pc, "misaligned"), everyone, culprits)

    def after(self, wave: Wave, inst: Instruction) -> None:
        if self.annotations.access(inst.address) is not None:
            return
        last = wave.builder.block.nodes[-1:]
        if last and last[0].op is Op.FENCE:
            of_device = last[0].attr is not Fence.GROUP_ACQUIRE
            _probe(wave.builder, _FENCE_PROBES[of_device], 0, wave.builder.const(INT1, 1))

    def finish(self, function: Function) -> list[Site]:
        _Rewriter(self, function).rewrite()
        return self.sites


class _Rewriter:
    """Puts probes around the accesses that are left after optimisation."""

    def __init__(self, owner: CheckInstrumenter, function: Function) -> None:
        self._owner, self._function = owner, function
        self._loops = waiting_loops(function)
        self._polled = {access for loop in self._loops for access in loop.accesses}
        self._fixed = {access for loop in self._loops for access in loop.fixed}
        self._parts: dict[Node, list[Node]] = defaultdict(list)
        self._used: set[Node] = set()
        for node in function.nodes():
            self._used.update(node.args)
            if node.op is Op.PART:
                self._parts[node.args[0]].append(node)
        self._used.update(block.condition for block in function.blocks if block.condition)
        self._widened_addresses = {
            node.args[0]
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

    def _flags_of(self, node: Node) -> Flags:
        access, note = node.attr, self._owner.annotations.access(node.access.pc)
        flags = Flags(0) if node.op is Op.LOAD else Flags.WRITES
        if node in self._polled:
            flags |= Flags.POLLS
        if access.space is Space.SCRATCH:
            return flags
        if node.op is Op.LOAD and not node.varying:
            flags |= Flags.SCALAR | Flags.WIDENED
        if node.op is not Op.STORE and node.args[0] in self._widened_addresses:
            flags |= Flags.WIDENED
        if node.op is Op.ATOMIC:
            flags |= Flags.UPDATES | Flags.SYNCHRONISES
            flags |= Flags.ACCUMULATES * (access.atomic.native in _ACCUMULATING)
            flags |= Flags.OVERWRITES * (access.atomic.native == "xchg")
        elif note.synchronises if note else access.coherent or node in self._fixed:
            flags |= Flags.SYNCHRONISES
        # Without notes, an atomic store looks like any other.
        if flags & Flags.SYNCHRONISES and (
            flags & Flags.POLLS or (not note and self._is_flag(node))
        ):
            flags |= Flags.TOLERANT
        return flags | Flags.ALWAYS_FENCED * (not note)

    def _is_flag(self, node: Node) -> bool:
        return node.op is Op.LOAD or (
            node.op is Op.ATOMIC and node.atomic.native not in _ACCUMULATING
        )

    def rewrite(self) -> None:
        function = self._function
        old = {block: block.nodes for block in function.blocks}
        function.blocks[0].nodes = []
        b = self._b = Builder(function, function.blocks[0])
        prologue, function.blocks[0].nodes = function.blocks[0].nodes, old[function.blocks[0]][:]
        shadows = self._shadows = Shadows(function, b)
        prologue += function.blocks[0].nodes[len(old[function.blocks[0]]) :]
        for block, nodes in old.items():
            b.block, block.nodes = block, prologue if block is function.blocks[0] else []
            if block is function.blocks[0]:
                for register in {
                    node.attr for each in old.values() for node in each if node.op is Op.GET
                }:
                    b.effect(Op.SET, INT64, b.const(INT64, 0), attr=shadow_register(register))
            self._checked.clear()
            for node in nodes:
                self._rewrite_node(node)
            self._end_block(block)
        shadows.close()
        counted = [loop for loop in self._loops if not loop.may_time_out]
        for loop in counted:
            self._count_laps(loop)
        for latch in latches_around(function, counted):
            fresh = Builder(function, latch)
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
        elif not (node.probe.guarded and is_const(node.args[2], 0)):
            self._b.block.nodes.append(node)

    def _end_block(self, block: Block) -> None:
        everyone = self._b.const(INT1, 1)
        if block.condition:
            self._use(self._shadows.lanes(block.condition), everyone, Site(block.pc, "branch"))
        if block.exit is Exit.END:
            _probe(self._b, "check_end", 0, everyone)

    def _use(self, shadow: Node, lanes: Node, site: Site) -> None:
        if not self._shadows.is_absent(shadow) and shadow not in self._checked:
            self._checked.add(shadow)
            _probe(self._b, "check_use", self._owner.add_site(site), lanes, shadow, guarded=True)

    def _site_of(self, node: Node, size: int) -> Site:
        access, flags = node.attr, self._flags[node]
        is_plain_store = node.op is Op.STORE and not flags & Flags.SYNCHRONISES
        may_be_read = (
            self._tolerates_in_lds
            if access.space is Space.LDS
            else self._all_flags & Flags.TOLERANT
        )
        is_unknown = flags & Flags.ALWAYS_FENCED and self._all_flags & Flags.SYNCHRONISES
        if is_plain_store and (may_be_read or (is_unknown and access.space is not Space.LDS)):
            flags |= Flags.MAY_SIGNAL
        note = self._owner.annotations.access(access.pc) or AccessNote()
        if note.is_volatile and not self._tolerates_in_lds:
            flags |= Flags.PLAIN_IN_LDS
        if note.parts and access.space is Space.SCRATCH:
            flags |= Flags.HAS_LOCALS
        low, high, line = 0, UNBOUNDED, None
        if note.parts:
            low, high, line = note.parts[self._half_of(node, len(note.parts))]
        return Site(access.pc, "access", low, high, size, int(flags), line=line)

    def _half_of(self, node: Node, count: int) -> int:
        """Notes list the two accesses of an LDS instruction in the order of their addresses."""
        fields = self._owner.code.instructions[node.access.pc].fields
        if count == 1 or "offset1" not in fields:
            return 0
        return int(node.access.second != (fields["offset0"] > fields["offset1"]))

    def _access(self, node: Node) -> None:
        b, shadows, access = self._b, self._shadows, node.attr
        address, lanes = node.args[:2]
        self._use(shadows.lanes(lanes), b.const(INT1, 1), Site(access.pc, "branch"))
        self._use(shadows.lanes(address), lanes, Site(access.pc, "address"))
        first, end = 0, access.size
        if parts := self._parts.get(node):
            # Correct code loads more than it needs, such as a fourth float beside three.
            first = min(part.attr for part in parts) & -4
            end = min(max(part.attr + part.type.bits // 8 for part in parts), end)
        site = self._owner.add_site(self._site_of(node, end - first))
        start = b.binary(Op.ADD, address, first)

        def probe(verb: str, type: Type, *operands: Node) -> Node:
            attr = Probe(f"check_{verb}_{access.space.name.lower()}", site, True, whole_rows=True)
            return b.effect(Op.PROBE, type, start, lanes, *operands, attr=attr)

        if node.op is Op.LOAD:
            result = probe("read", INT64)
            loaded = [self._loaded(node, result, index) for index in range(-(-(end - first) // 4))]
            shadows.assign_dwords(node, [result] * (first // 4) + loaded)
        elif node.op is Op.STORE:
            probe("write", VOID, *node.args[2:], *self._stored(node))
        else:
            value = node.args[2]
            halves = (
                [b.make(op, INT32, value) for op in (Op.TRUNC, Op.HIGH)]
                if access.size == 8
                else [value]
            )
            shadows.assign(
                node, probe("write", INT64, *halves, *[shadows.lanes(value)] * len(halves))
            )
        b.block.nodes.append(node)
        if (
            self._flags[node] & Flags.SYNCHRONISES
            and node.op is not Op.STORE
            and node in self._used
        ):
            probe("acquire", VOID)

    def _loaded(self, load: Node, result: Node, index: int) -> Node:
        b = self._b
        if not load.varying:
            return self._shadows.smear(b.binary(Op.AND, result, 1 << index))
        return b.make(Op.PART, INT64, result, attr=4 * index) if index else result

    def _stored(self, store: Node) -> list[Node]:
        """Global memory takes padding that is copied along with defined dwords, and no other."""
        shadows, data = self._shadows, store.args[2:]
        each = [shadows.lanes(dword) for dword in data]
        if store.access.space is not Space.GLOBAL:
            return each
        computed = [shadow for dword, shadow in zip(data, each, strict=True) if not _is_copy(dword)]
        whole = reduce(lambda a, b: self._b.binary(Op.AND, a, b), each)
        return [shadows.union(whole, *computed)] * len(data)

    def _count_laps(self, loop: WaitingLoop) -> None:
        b = self._b
        for latch in loop.latches:
            # Pure nodes go last, after all that they may use.
            b.block, position = latch, loop.header.predecessors.index(latch)
            fresh = Builder(self._function, latch)
            digest = fresh.const(INT32, 0)
            for phi in loop.variables:
                for dword in _dwords(fresh, phi.args[position]):
                    digest = fresh.binary(Op.MUL, fresh.binary(Op.XOR, digest, dword), _ODD_FACTOR)
                    digest = fresh.binary(Op.XOR, digest, fresh.binary(Op.LSHR, digest, 15))
            _probe(fresh, "check_iteration", latch.pc, fresh.const(INT1, 1), digest)


def _dwords(b: Builder, value: Node) -> list[Node]:
    if value.type.is_float:
        value = b.make(Op.BITCAST, INTEGER_OF_WIDTH[value.type.bits], value)
    if value.type is INT64:
        return [b.make(half, INT32, value) for half in ("trunc", "high")]
    return [value if value.type is INT32 else b.make(Op.ZEXT, INT32, value)]


def _is_copy(node: Node) -> bool:
    if node.op in (Op.TRUNC, Op.HIGH):
        node = node.args[0]
    return node.op in (Op.PHI, Op.GET, Op.SELECT) or (
        node.op is Op.PART and node.args[0].op is Op.LOAD
    )

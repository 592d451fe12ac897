"""Puts the profiler's probes into a kernel while it is lifted.

That is before optimisation, which drops loads that the card would still make. There are two kinds:
one at the start of each counted region, which counts executions and active lanes, and one at each
memory access, which is given its addresses.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

import msgspec

from softwave.analysis.listing import listing_of, traits_of
from softwave.analysis.resources import resources_of
from softwave.ir.attributes import Fence, Probe, Space
from softwave.ir.inputs import LAUNCH
from softwave.ir.matching import is_const, split_offset
from softwave.ir.ops import ACCESSES, Op
from softwave.ir.types import INT32, VOID
from softwave.isa.properties import Operation, Unit
from softwave.record.probes import AccessSite, AccessSpace, AccessUse, CountedRegion, Probes

if TYPE_CHECKING:
    from softwave.codeobject.code_object import Kernel
    from softwave.ir.graph import Block, Function, Node
    from softwave.isa.instruction import Instruction
    from softwave.lift.wave import Wave
    from softwave.targets import Gpu

_SPACES: dict[Space, AccessSpace] = {
    Space.GLOBAL: "global",
    Space.LDS: "lds",
    Space.SCRATCH: "scratch",
    Space.FLAT: "flat",
}
_USES: dict[Op, AccessUse] = {Op.LOAD: "load", Op.STORE: "store", Op.ATOMIC: "atomic"}
_YIELDING_UNITS = frozenset({Unit.WAIT, Unit.BRANCH, Unit.BARRIER})


class ProfileInstrumenter:
    def __init__(self, kernel: Kernel, gpu: Gpu) -> None:
        self._kernel, self._gpu = kernel, gpu
        self._instructions: dict[int, Instruction] = {}
        # Both name instructions by address until `_describe`.
        self._regions: list[CountedRegion] = []
        self._sites: list[AccessSite] = []
        self._lds_sites: dict[object, AccessSite] = {}
        self._block: Block | None = None  # of the open region
        self._exec: list[Node] = []
        self._first_node = 0
        # Whether an atomic, a coherent load or a fence shows in which order workgroups run.
        self._sees_order = False

    def before(self, wave: Wave, inst: Instruction) -> None:
        if wave.builder.block is not self._block:
            self._open_region(wave, None)
        self._instructions[inst.address] = inst
        self._regions[-1].rows.append(inst.address)
        self._first_node = len(wave.builder.block.nodes)

    def after(self, wave: Wave, inst: Instruction) -> None:
        for node in wave.builder.block.nodes[self._first_node :]:
            if node.op in ACCESSES and not node.access.rare and not is_const(node.active, 0):
                self._probe_access(wave, node, inst)
            self._sees_order |= node.op is Op.FENCE and node.fence is Fence.DEVICE_ACQUIRE
        if inst.properties.unit in _YIELDING_UNITS:
            self._end_time_slice()
        if _exec_of(wave) != self._exec:
            # `or` joins lanes again, and `xor` turns to the `else` of a branch that was counted.
            if inst.properties.operation in (Operation.OR, Operation.XOR):
                self._block = None
            else:
                self._open_region(wave, inst.address)

    def _end_time_slice(self) -> None:
        """Marks the last access outside LDS: after it, the cache model runs another wave."""
        for site in reversed(self._sites):
            if site.ends_time_slice:
                break
            site.ends_time_slice = True
            if not site.space_is_lds:
                break

    def _open_region(self, wave: Wave, branch: int | None) -> None:
        builder = wave.builder
        self._block = builder.block
        probe = Probe("sw_profile_region", len(self._regions))
        builder.effect(Op.PROBE, VOID, builder.const(INT32, 0), wave.active.node, attr=probe)
        self._regions.append(CountedRegion([], branch))
        self._exec = _exec_of(wave)
        self._lds_sites.clear()

    def _probe_access(self, wave: Wave, node: Node, inst: Instruction) -> None:
        address, lanes, access, properties = node.address, node.active, node.access, inst.properties
        is_scalar_load = properties.unit is Unit.SMEM and node.op is Op.LOAD
        use: AccessUse = "scalar_load" if is_scalar_load else _USES[node.op]
        if access.space not in (Space.LDS, Space.SCRATCH):
            # How often a wave polls, or what it finds, would depend on the threads' timing.
            self._sees_order |= bool(inst.dst) and (use == "atomic" or access.coherent)
        if is_scalar_load and _is_argument(address):
            return
        is_atomic = properties.operation is Operation.ATOMIC and properties.unit is not Unit.LDS
        swaps = is_atomic and bool(properties.compares or properties.precision)
        site = AccessSite([], _SPACES[access.space], use, access.size, access.coherent, swaps)
        if access.space is Space.LDS:  # accesses a whole number of dwords apart conflict alike
            base, offset = split_offset(address)
            site = self._lds_sites.setdefault((base, offset % 4, lanes, use, access.size), site)
        site.rows.append(wave.pc)
        if len(site.rows) == 1:
            probe = Probe("sw_profile_access", len(self._sites), has_address=True)
            wave.builder.effect(Op.PROBE, VOID, address, lanes, attr=probe)
            self._sites.append(site)

    def finish(self, function: Function) -> object:
        """Returns the `Probes` as JSON, which is how the cache keeps them."""
        rows = {address: row for row, address in enumerate(sorted(self._instructions))}
        return msgspec.to_builtins(self._describe(rows))

    def _describe(self, rows: dict[int, int]) -> Probes:
        """`rows` has each instruction's position in the listing, by its address."""
        for site in self._sites:
            site.rows = [rows[address] for address in site.rows]
        for region in self._regions:
            region.rows = [rows[address] for address in region.rows]
            region.branch = None if region.branch is None else rows[region.branch]
        code = [self._instructions[address] for address in rows]
        offsets = {argument.kind: argument.offset for argument in self._kernel.arguments}
        return Probes(
            kernel=resources_of(self._kernel, self._gpu),
            listing=listing_of(self._kernel, self._gpu, code),
            traits=[traits_of(inst, self._gpu) for inst in code],
            regions=self._regions,
            sites=self._sites,
            sees_order=self._sees_order,
            hostcall_argument=offsets.get("hidden_hostcall_buffer"),
        )


def _exec_of(wave: Wave) -> list[Node]:
    return [half.node for half in wave.dwords(wave.exec_operand)]


def _is_argument(address: Node, depth: int = 6) -> bool:
    """Whether it is a fixed place in the launch's own block, which is new for each launch."""
    if address.op is Op.INPUT:
        return address.input is LAUNCH
    variable = [arg for arg in address.args if arg.op is not Op.CONST]
    if not depth or not variable or address.op in (Op.PART, Op.PHI):
        return False
    return all(_is_argument(arg, depth - 1) for arg in variable)

"""Puts the profiler's probes into a kernel while it is lifted.

That is before optimisation, which drops loads that the card would still make.
"""

from __future__ import annotations

import re
from typing import TYPE_CHECKING, Any

from softwave.ir.access import Fence, Space
from softwave.ir.graph import ACCESSES, INT32, VOID, Block, Function, Node
from softwave.ir.inputs import LAUNCH
from softwave.ir.rules.registry import is_const, split_offset
from softwave.isa.instruction import EXEC_HI, EXEC_LO
from softwave.observers.profile.instructions import listing, work_of
from softwave.observers.profile.operands import operands_of
from softwave.observers.profile.resources import resources_of
from softwave.probes import Probe

if TYPE_CHECKING:
    from softwave.codeobject.kernel import Kernel
    from softwave.isa.instruction import Instruction
    from softwave.lift.wave import Wave
    from softwave.targets import Gpu


class Instrumenter:
    """A stretch is a run of instructions in one block with one EXEC, and has one probe."""

    def __init__(self, kernel: Kernel, gpu: Gpu) -> None:
        self._kernel, self._gpu = kernel, gpu
        self._instructions: dict[int, Instruction] = {}
        # Both name instructions by address until `finish`.
        self._stretches: list[dict[str, Any]] = []
        self._sites: list[dict[str, Any]] = []
        self._lds_sites: dict[object, dict[str, Any]] = {}
        self._block: Block | None = None  # of the open stretch
        self._exec: list[Node] = []
        self._first_node = 0
        # Whether an atomic, a coherent load or a fence shows in which order workgroups run.
        self._sees_order = False

    def before(self, wave: Wave, inst: Instruction) -> None:
        if wave.builder.block is not self._block:
            self._open_stretch(wave, None)
        self._instructions[inst.address] = inst
        self._stretches[-1]["instructions"].append(inst.address)
        self._first_node = len(wave.builder.block.nodes)

    def after(self, wave: Wave, inst: Instruction) -> None:
        unit = work_of(inst).unit
        for node in wave.builder.block.nodes[self._first_node :]:
            if node.op in ACCESSES and not node.attr.rare and not is_const(node.args[1], 0):
                self._probe_access(wave, node, inst)
            self._sees_order |= node.op == "fence" and node.attr is Fence.DEVICE_ACQUIRE
        if unit in ("wait", "branch", "barrier"):
            for site in reversed(self._sites):
                if site["ends_turn"]:
                    break
                site["ends_turn"] = True
                if site["space"] != Space.LDS:
                    break
        if _exec_of(wave) != self._exec:
            # `or` joins lanes again, and `xor` turns to the `else` of a branch that was counted.
            if inst.name.startswith(("s_or_", "s_xor_")):
                self._block = None
            else:
                self._open_stretch(wave, inst.address)

    def _open_stretch(self, wave: Wave, branch: int | None) -> None:
        self._block = wave.builder.block
        builder = wave.builder
        probe = Probe("sw_profile_stretch", len(self._stretches))
        builder.effect("probe", VOID, builder.const(INT32, 0), wave.active.node, attr=probe)
        self._stretches.append({"instructions": [], "branch": branch})
        self._exec = _exec_of(wave)
        self._lds_sites.clear()

    def _probe_access(self, wave: Wave, node: Node, inst: Instruction) -> None:
        (address, lanes), access = node.args[:2], node.attr
        use = "scalar_load" if (work_of(inst).unit, node.op) == ("smem", "load") else node.op
        if access.space not in (Space.LDS, Space.SCRATCH):
            # How often a wave polls, or what it finds, would depend on the threads' timing.
            self._sees_order |= bool(inst.dst) and (use == "atomic" or access.coherent)
        if use == "scalar_load" and _is_argument(address):
            return
        site = {
            "instructions": [],
            "space": access.space,
            "use": use,
            "size": access.size,
            "coherent": access.coherent,
            "ends_turn": False,
            "swaps": bool(re.search(r"cmpswap|atomic.*_b?f\d\d", inst.name)),
        }
        if access.space is Space.LDS:  # accesses a whole number of dwords apart conflict alike
            base, offset = split_offset(address)
            site = self._lds_sites.setdefault((base, offset % 4, lanes, use, access.size), site)
        site["instructions"].append(wave.pc)
        if len(site["instructions"]) == 1:
            probe = Probe("sw_profile_access", len(self._sites), has_address=True)
            wave.builder.effect("probe", VOID, address, lanes, attr=probe)
            self._sites.append(site)

    def finish(self, function: Function) -> dict[str, Any]:
        rows = {address: row for row, address in enumerate(sorted(self._instructions))}
        for each in (*self._stretches, *self._sites):
            each["instructions"] = [rows[address] for address in each["instructions"]]
        for stretch in self._stretches:
            stretch["branch"] = rows.get(stretch["branch"])
        instructions = listing(self._kernel, self._gpu, map(self._instructions.__getitem__, rows))
        offsets = {argument.kind: argument.offset for argument in self._kernel.arguments}
        return {
            "kernel": {**resources_of(self._kernel, self._gpu), "instructions": instructions},
            "stretches": self._stretches,
            "sites": self._sites,
            "operands": [operands_of(self._instructions[address]) for address in rows],
            "sees_order": self._sees_order,
            "hostcall_argument": offsets.get("hidden_hostcall_buffer"),
        }


def _exec_of(wave: Wave) -> list[Node]:
    return [wave.registers[half] for half in (EXEC_LO, EXEC_HI)[: wave.size // 32]]


def _is_argument(address: Node, depth: int = 6) -> bool:
    """Whether it is a fixed place in the launch's own block, which is new for each launch."""
    if address.op == "input":
        return address.attr is LAUNCH
    variable = [arg for arg in address.args if arg.op != "const"]
    if not depth or not variable or address.op in ("part", "phi"):
        return False
    return all(_is_argument(arg, depth - 1) for arg in variable)

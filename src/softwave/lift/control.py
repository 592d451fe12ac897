"""Recovers a kernel's control-flow graph: its basic blocks, and the functions that it calls.

Code is decoded by recursive descent from the entry. The targets of calls and long jumps come from
a constant propagation (addresses.py), which runs to a fixed point together with the descent.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from softwave.errors import UnsupportedError
from softwave.isa.decoder import Decoder, UnknownInstruction
from softwave.isa.instruction import Instruction
from softwave.isa.properties import Flow
from softwave.lift.addresses import KnownAddresses
from softwave.lift.blocks import BasicBlock
from softwave.lift.call_targets import CallTargets
from softwave.lift.releases import find_releases

if TYPE_CHECKING:
    from softwave.codeobject.code_object import Kernel
    from softwave.targets import Gpu

AWAIT_GRID = "s_cbranch_grid_barrier"  # no real instruction: the second half of ds_gws_barrier
_JUMPS = (Flow.JUMP, Flow.BRANCH, Flow.CALL, Flow.SET_PC)


@dataclass
class Code:
    """All that a kernel can execute, by address."""

    kernel: Kernel
    instructions: dict[int, Instruction] = field(default_factory=dict)
    blocks: dict[int, BasicBlock] = field(default_factory=dict)
    # Where each block that ends in an indirect jump may go, beside back to a caller.
    indirect_targets: dict[int, tuple[int, ...]] = field(default_factory=dict)
    releases: set[int] = field(default_factory=set)  # waits that only context shows to be fences


def refusal(kernel: Kernel, gpu: Gpu, address: int, raw: bytes, what: str) -> UnsupportedError:
    """Returns the error for an instruction that cannot be run, with its place and bytes."""
    line = kernel.code_object.source_line(address)
    return UnsupportedError(
        f"{what} on {gpu.target}, in kernel {kernel.display_name} at offset "
        f"{address - kernel.entry:#x} (bytes {raw.hex(' ')})"
        + (f", from {line[0]}:{line[1]}" if line else "")
    )


def _parts(inst: Instruction) -> list[Instruction]:
    """Splits a grid barrier into an arrival and a loop that waits, with one dword for each."""
    if inst.name != "ds_gws_barrier":
        return [inst]
    to_itself = {**inst.fields, "simm16": 0xFFFF}
    wait = Instruction(AWAIT_GRID, inst.address + 4, inst.raw[4:], inst.subtarget, fields=to_itself)
    return [inst._replace(raw=inst.raw[:4]), wait]


class _Explorer:
    """A worklist of blocks, each followed again whenever less is known at its start."""

    def __init__(self, kernel: Kernel, gpu: Gpu) -> None:
        self.gpu = gpu
        self.code = Code(kernel)
        self.decoder = Decoder(gpu, kernel.descriptor.wave_size)
        self.known: dict[int, KnownAddresses] = {}  # before the first instruction of each block
        self.pending: set[int] = set()
        self.entries = set[int]()  # of functions, and labels jumped to indirectly
        self.taken = set[int]()  # addresses that the code computes, of code or data

    def decode(self, address: int) -> Instruction:
        code = self.code
        if address not in code.instructions:
            window = code.kernel.code_object.code_at(address, 32)
            if not window or address % 4:
                return Instruction("s_code_end", address, b"", self.decoder.subtarget)
            try:
                for part in _parts(self.decoder.decode(window, 0, address)):
                    code.instructions[part.address] = part
            except UnknownInstruction as error:
                raise refusal(
                    code.kernel, self.gpu, address, error.raw, "unknown instruction"
                ) from None
        return code.instructions[address]

    def reach(self, address: int, known: KnownAddresses) -> None:
        before = self.known.get(address)
        merged = known if before is None else before.meet(known)
        if merged != before:
            self.known[address] = merged
            self.pending.add(address)

    def enter(self, address: int) -> None:
        self.entries.add(address)
        self.reach(address, KnownAddresses())

    def follow(self, start: int) -> None:
        known = self.known[start].copy()
        instructions: list[Instruction] = []
        address, target = start, None
        while True:
            inst = self.decode(address)
            instructions.append(inst)
            flow, address = inst.flow, inst.next_address
            if flow in _JUMPS:
                target = known.address_in(inst.src[0]) if inst.src else inst.branch_target
            if (computed := known.step(inst, self.code.kernel.code_object)) is not None:
                self.taken.add(computed)
            if flow is not Flow.NEXT or address in self.known:
                break
        if flow is Flow.CALL and not inst.defs():  # it drops the return address
            flow = Flow.SET_PC
        block = self.code.blocks[start] = BasicBlock(instructions, flow, target)
        if flow is Flow.CALL and target is not None:
            self.enter(target)
        for successor in block.successors():
            self.reach(successor, known)

    def explore(self) -> None:
        while self.pending:
            while self.pending:
                start = min(self.pending)
                self.pending.remove(start)
                self.follow(start)
            # A block may have been followed before a later branch into it was found.
            self.pending = {
                start
                for start, block in self.code.blocks.items()
                if any(inst.address in self.known for inst in block.instructions[1:])
            }

    def explore_indirect_targets(self) -> None:
        code = self.code
        call_targets = CallTargets(code.kernel.code_object, self.decoder)
        while True:
            found = dict(call_targets.of_jumps(code.blocks, self.entries, self.taken))
            if not (new := set().union(*found.values()) - self.entries):
                break
            for address in sorted(new):
                self.enter(address)
            self.explore()
        code.indirect_targets = {start: tuple(sorted(each)) for start, each in found.items()}


def find_code(kernel: Kernel, gpu: Gpu) -> Code:
    """Decodes what a kernel can reach."""
    explorer = _Explorer(kernel, gpu)
    explorer.reach(kernel.entry, KnownAddresses())
    explorer.explore()
    if any(block.is_indirect for block in explorer.code.blocks.values()):
        explorer.explore_indirect_targets()
    if not gpu.features.vscnt:
        blocks = [block.instructions for block in explorer.code.blocks.values()]
        explorer.code.releases.update(find_releases(blocks))
    return explorer.code

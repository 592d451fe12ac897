"""Finds a kernel's code: its basic blocks, and the functions that it calls."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple

from softwave.errors import UnsupportedError
from softwave.isa.decoder import Decoder, UnknownInstruction
from softwave.isa.instruction import NULL, Instruction, Kind
from softwave.isa.properties import Flow as Flow
from softwave.lift.addresses import KnownAddresses, branch_target
from softwave.lift.releases import find_releases

if TYPE_CHECKING:
    from softwave.codeobject.kernel import Kernel
    from softwave.targets import Gpu

_RETURN_ADDRESS = 30  # the calling convention's register pair
AWAIT_GRID = "s_cbranch_grid_barrier"  # no real instruction: the second half of ds_gws_barrier


def flow_of(inst: Instruction) -> Flow:
    return inst.flow


class Run(NamedTuple):
    """A basic block."""

    instructions: list[Instruction]
    flow: Flow
    target: int | None  # of its last instruction, where that is known

    @property
    def next_address(self) -> int:
        return self.instructions[-1].next_address

    @property
    def may_return(self) -> bool:
        last = self.instructions[-1]
        unknown = self.flow is Flow.SET_PC and self.target is None
        return unknown and (last.src[0].kind, last.src[0].value) == (Kind.SCALAR, _RETURN_ADDRESS)

    @property
    def is_indirect(self) -> bool:
        return self.flow in (Flow.CALL, Flow.SET_PC) and self.target is None and not self.may_return

    def successors(self) -> list[int]:
        """Within its own function."""
        falls = self.flow in (Flow.NEXT, Flow.BRANCH, Flow.BARRIER, Flow.CALL)
        jumps = self.target is not None and self.flow is not Flow.CALL
        return [self.target or 0] * jumps + [self.next_address] * falls


@dataclass
class Code:
    kernel: Kernel
    instructions: dict[int, Instruction] = field(default_factory=dict)
    runs: dict[int, Run] = field(default_factory=dict)
    entries: set[int] = field(default_factory=set)  # of functions
    releases: set[int] = field(default_factory=set)  # waits that only context shows to be fences

    @property
    def has_indirect_jumps(self) -> bool:
        return any(run.is_indirect for run in self.runs.values())


def refusal(kernel: Kernel, gpu: Gpu, address: int, raw: bytes, what: str) -> UnsupportedError:
    line = kernel.code_object.source_line(address)
    return UnsupportedError(
        f"{what} on {gpu.target}, in kernel {kernel.display_name} at offset "
        f"{address - kernel.entry:#x} (bytes {raw.hex(' ')})"
        + (f", from {line[0]}:{line[1]}" if line else "")
    )


def _parts(inst: Instruction) -> list[Instruction]:
    """Waiting for other workgroups takes a loop, which gets the instruction's second dword."""
    if inst.name != "ds_gws_barrier":
        return [inst]
    to_itself = {**inst.fields, "simm16": 0xFFFF}
    wait = Instruction(AWAIT_GRID, inst.address + 4, inst.raw[4:], inst.subtarget, fields=to_itself)
    return [inst._replace(raw=inst.raw[:4]), wait]


class _Explorer:
    def __init__(self, kernel: Kernel, gpu: Gpu) -> None:
        self.gpu = gpu
        self.code = Code(kernel)
        self.decoder = Decoder(gpu, kernel.descriptor.wave_size)
        self.known: dict[int, KnownAddresses] = {}  # before the first instruction of each run
        self.pending: set[int] = set()

    def decode(self, address: int) -> Instruction:
        code = self.code
        if address not in code.instructions:
            code_object = code.kernel.code_object
            room = [
                size - (address - start)
                for start, size in code_object.code_ranges
                if start <= address < start + size
            ]
            if not room or address % 4:
                return Instruction("s_code_end", address, b"", self.decoder.subtarget)
            try:
                window = code_object.read(address, min(room[0], 32))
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
        self.code.entries.add(address)
        self.reach(address, KnownAddresses())

    def follow(self, start: int) -> None:
        known = self.known[start].copy()
        instructions: list[Instruction] = []
        address, target = start, None
        while True:
            inst = self.decode(address)
            instructions.append(inst)
            flow, address = flow_of(inst), inst.next_address
            if flow in (Flow.JUMP, Flow.BRANCH) or inst.name == "s_call_b64":
                target = branch_target(inst)
            elif flow in (Flow.CALL, Flow.SET_PC):
                target = known.address_in(inst.src[0])
            known.step(inst, self.code.kernel.code_object)
            if flow is not Flow.NEXT or address in self.known:
                break
        if flow is Flow.CALL and inst.dst and inst.dst.value == NULL:
            flow = Flow.SET_PC
        run = self.code.runs[start] = Run(instructions, flow, target)
        if flow is Flow.CALL and target is not None:
            self.enter(target)
        for successor in run.successors():
            self.reach(successor, known)

    def explore(self) -> None:
        while self.pending:
            while self.pending:
                start = min(self.pending)
                self.pending.remove(start)
                self.follow(start)
            # A run may have been followed before a later branch into it was found.
            self.pending = {
                start
                for start, run in self.code.runs.items()
                if any(inst.address in self.known for inst in run.instructions[1:])
            }


def find_code(kernel: Kernel, gpu: Gpu) -> Code:
    explorer = _Explorer(kernel, gpu)
    explorer.reach(kernel.entry, KnownAddresses())
    explorer.explore()
    if explorer.code.has_indirect_jumps:
        code_object = kernel.code_object
        kernels = code_object.kernels
        for address, _, name in code_object.functions:
            if name not in kernels:
                explorer.enter(address)
        for address in code_object.relocations.values():
            if any(0 <= address - start < size for start, size in code_object.code_ranges):
                explorer.enter(address)
        explorer.explore()
    if not gpu.features.vscnt:
        blocks = [run.instructions for run in explorer.code.runs.values()]
        explorer.code.releases.update(find_releases(blocks))
    return explorer.code

"""A kernel as one function that runs a workgroup: a scheduler, and the coroutine of its waves."""

from __future__ import annotations

from itertools import chain
from typing import NamedTuple

from softwave.backends.cpu.coroutine_writer import CoroutineEmitter, CoroutineWriter
from softwave.backends.cpu.coroutines import Frame, insert_suspension_points
from softwave.backends.cpu.effects import operands_of
from softwave.backends.cpu.host import Host
from softwave.backends.cpu.pieces import cut_into_pieces, write_pieces
from softwave.backends.cpu.pipeline import choose_widths, lower_with_regions
from softwave.backends.cpu.scheduler import WaveScheduler
from softwave.backends.cpu.wave_writer import ALIGNED_STACK, operands_at
from softwave.backends.cpu.waves import (
    GROUP,
    KernelTraits,
)
from softwave.backends.llvm.compiler import SIMPLIFIED
from softwave.backends.llvm.values import I32
from softwave.backends.llvm.writer import is_debug_build
from softwave.ir.analyses.schedule import schedule
from softwave.ir.attributes import Fence
from softwave.ir.graph import Block, Function, Node
from softwave.ir.ops import Op
from softwave.targets import Gpu

ENTRY = "run_group"
_MOST_NODES_FOR_REGIONS = 20_000  # finding them takes more than linear time
_MANY_WIDE_PROBES = 500  # optimising around them takes minutes, and the calls take the time anyway


class KernelModule(NamedTuple):
    text: str
    frame_bytes: int
    may_spin: bool
    is_worth_optimising: bool  # for LLVM's code generator
    pieces: tuple[str, ...] = ()  # the modules that it calls, if the kernel is huge


def kernel_traits(function: Function, gpu: Gpu, host: Host, gathers: bool) -> KernelTraits:
    has_release = any(x.op is Op.FENCE and x.fence is Fence.RELEASE for x in function.nodes())
    return KernelTraits(host, function.wave_size, gpu.max_lds_bytes, has_release, gathers)


class _KernelWriter(CoroutineWriter):
    """Writes the body of `ENTRY` for a kernel that is in one piece."""

    name = ENTRY

    def write(self, scheduler: WaveScheduler) -> None:
        out, self._scheduler = self.out, scheduler
        out.start("entry")
        self.write_prologue()
        scheduler.write_loop(out, out.frame.size, self.label_of)
        self.write_blocks()
        for point in scheduler.points:
            out.start(self.target_of(point))
            scheduler.suspend(out, point, self.label_of(point))

    def target_of(self, block: Block) -> str:
        """Sends branches to a suspension point to the code that suspends. Its own label resumes."""
        return f"suspend{block.index}" if block in self._scheduler.points else self.label_of(block)

    def end_wave(self) -> None:
        self._scheduler.end_wave(self.out)


def _is_worth_optimising(nodes: list[Node]) -> bool:
    wide_probes = sum(node.op is Op.PROBE and node.probe.whole_rows for node in nodes)
    return wide_probes <= _MANY_WIDE_PROBES and not is_debug_build(nodes)


def write_kernel(function: Function, gpu: Gpu, host: Host, shuffles: bool = False) -> KernelModule:
    """Lowers a lifted kernel, and writes it for the optimised tier."""
    nodes = list(function.nodes())
    is_worth_optimising = _is_worth_optimising(nodes)
    traits = kernel_traits(function, gpu, host, gathers=is_worth_optimising)
    if is_worth_optimising and len(nodes) <= _MOST_NODES_FOR_REGIONS and not function.is_observed:
        choose_widths(function, host)
    lower_with_regions(function, gpu.max_lds_bytes, host)
    scheduler = WaveScheduler(function, insert_suspension_points(function), shuffles)
    placed = schedule(function, operands_at(function.wave_size), barriers_spill=True)
    pieces = cut_into_pieces(function, placed, scheduler.points)
    resumptions = dict.fromkeys(chain(scheduler.points, *(piece.entries for piece in pieces)))
    out = CoroutineEmitter(
        traits, Frame(function, resumptions, placed, operands_of), function.wave_size
    )
    if pieces:
        modules = write_pieces(out, function, placed, scheduler, pieces)
    else:
        modules = []
        _KernelWriter(out, function, placed).write(scheduler)
    attributes = f"{ALIGNED_STACK} {SIMPLIFIED if out.width == 1 else ''}"
    out.module.define(ENTRY, I32, [GROUP], out.body, attributes=attributes)
    return KernelModule(
        str(out.module), out.frame.size, scheduler.may_spin, is_worth_optimising, tuple(modules)
    )

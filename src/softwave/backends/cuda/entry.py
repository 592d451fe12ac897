"""What the kernels of both tiers share: how they begin, and the effects that access no memory."""

from __future__ import annotations

from softwave.backends.cuda.parameters import TRAILER, trailer_offset
from softwave.backends.cuda.warps import END, LAUNCH_BLOCK, SCRATCH, WarpEmitter
from softwave.backends.llvm.module import LIKELY, LlvmModule
from softwave.backends.llvm.values import I16, I32, I64, NO_VALUE, TRUE, LlvmValue
from softwave.ir.attributes import Fence
from softwave.ir.graph import Node
from softwave.ir.ops import Op
from softwave.lift.variant import BLOCK_OFFSET, GRID_OFFSET

_ENTRY = "kernel"
_NANOSECONDS_PER_CYCLE = 0.4


def new_module() -> LlvmModule:
    return LlvmModule("nounwind convergent null_pointer_is_valid")


def begin_kernel(out: WarpEmitter) -> None:
    """Starts the block in which local variables may be allocated."""
    out.start("entry")
    out.assign(SCRATCH, f"alloca [{out.layout.scratch_bytes * out.width} x i8], align 16")
    out.find_segments()


def start_wave(out: WarpEmitter, first_label: str, has_partial_groups: bool) -> None:
    # After a fault of the card, this is all that tells which kernel it was.
    position = out.special("tid.x")
    for axis in "xyz":
        position = out.binary("or", position, out.special(f"ctaid.{axis}"))
    out.branch(out.test("ne", position, 0), "begin", "announce", LIKELY)
    out.start("announce")
    out.report("running", out.trailer("number"))
    out.jump("begin")
    out.start("begin")
    out.open_roll()
    exists = _wave_exists(out) if has_partial_groups else TRUE
    out.branch(exists, first_label, END)
    out.start(END)
    out.ret()


def _wave_exists(out: WarpEmitter) -> LlvmValue:
    """Returns whether this thread has a wave to run: a partial workgroup has fewer."""
    workitems = I32.constant(1)
    for index, axis in enumerate("xyz"):
        full = out.cast("zext", out.launch_word(I16, BLOCK_OFFSET + 2 * index), I32)
        before = out.binary("mul", out.group_id(axis), full)
        left = out.binary("sub", out.launch_word(I32, GRID_OFFSET + 4 * index), before)
        workitems = out.binary("mul", out.intrinsic("umin", full, left), workitems)
    first = out.binary("mul", out.wave_number(), out.wave_size)
    return out.test("ult", first, workitems)


def finish_kernel(out: WarpEmitter, threads: int, registers: int | None = None) -> str:
    """Returns the module, for blocks of at most this many threads, each within its registers."""
    size = trailer_offset(out.layout.launch_bytes) + TRAILER.size
    parameter = f'ptr byval([{size} x i8]) align 16 "nvvm.grid_constant" {LAUNCH_BLOCK.name}'
    bounds = f'"nvvm.maxntid"="{threads}"' + (f' "nvvm.maxnreg"="{registers}"' if registers else "")
    out.module.define(
        _ENTRY, NO_VALUE, [parameter], out.body, prefix="ptx_kernel", attributes=bounds
    )
    return str(out.module)


def write_timing(out: WarpEmitter, node: Node) -> None:
    """Writes a fence, a sleep or a read of the clock."""
    if node.op is Op.FENCE:
        # A wave's fence covers all its lanes, and does not say who is meant to see it.
        scope = "cta" if node.fence is Fence.GROUP_ACQUIRE else "sys"
        out.meet()
        out.assembly(f"fence.sc.{scope};")
        out.meet()
    elif node.op is Op.SLEEP:
        nanoseconds = int(node.cycles * _NANOSECONDS_PER_CYCLE)
        out.assembly(f"nanosleep.u32 {nanoseconds};")
        out.meet()
    elif node.op is Op.CLOCK:
        # The first thread's, so that the wave's branches on it agree.
        out.bind(node, out.from_first_thread(out.special("globaltimer", I64)))

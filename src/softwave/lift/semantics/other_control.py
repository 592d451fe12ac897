"""Waits, fences, barriers and clocks that RDNA 3 lacks."""

from __future__ import annotations

from softwave.ir.attributes import Fence
from softwave.ir.inputs import WAVE
from softwave.ir.ops import Op
from softwave.ir.types import VOID
from softwave.isa.instruction import Instruction, Kind
from softwave.lift.semantics.program import HOST_TIME, fence, nothing, ticks
from softwave.lift.semantics.registry import Refused, instruction, refuse
from softwave.lift.wave import Wave

_WORKGROUP_BARRIER = -1
_DEVICE_SCOPE = 2
_COUNTERS = ("loadcnt", "loadcnt_dscnt", "dscnt", "kmcnt", "expcnt", "samplecnt", "bvhcnt")

instruction(
    *(f"s_wait_{counter}" for counter in _COUNTERS),
    *(f"s_prefetch_{what}{how}" for what in ("data", "inst") for how in ("", "_pc_rel")),
    *("s_buffer_prefetch_data", "s_dcache_inv_vol", "s_dcache_discard", "s_dcache_discard_x2"),
    "v_clrexcp",
)(nothing)
fence(Fence.RELEASE, "s_wait_storecnt", "s_wait_storecnt_dscnt", "global_wb", "buffer_wbl2")
fence(Fence.RELEASE, "s_dcache_wb", "s_dcache_wb_vol")


@instruction("buffer_inv", "global_inv", "global_wbinv")
def _invalidate(wave: Wave, inst: Instruction) -> None:
    of_device = inst.fields.get("sc1") or inst.fields.get("scope", 0) >= _DEVICE_SCOPE
    if inst.name == "global_wbinv":
        wave.builder.effect(Op.FENCE, VOID, attr=Fence.RELEASE)
    kind = Fence.DEVICE_ACQUIRE if of_device else Fence.GROUP_ACQUIRE
    wave.builder.effect(Op.FENCE, VOID, attr=kind)


@instruction("s_barrier_signal")
def _signal(wave: Wave, inst: Instruction) -> None:
    """The whole barrier takes place at s_barrier_wait."""
    if (inst.src[0].kind, inst.src[0].value) != (Kind.INTEGER, _WORKGROUP_BARRIER):
        raise Refused("only the workgroup's own barrier, -1, is modelled")


@instruction("s_barrier_signal_isfirst", approximate="a workgroup's first wave always comes first")
def _signal_and_tell(wave: Wave, inst: Instruction) -> None:
    _signal(wave, inst)
    wave.scc = wave.input(WAVE) == 0


@instruction("s_sleep_var")
def _sleep(wave: Wave, inst: Instruction) -> None:
    wave.builder.effect(Op.SLEEP, VOID, attr=64 * ((wave.read(inst.src[0]).known or 1) & 127))


@instruction("s_memtime", "s_memrealtime", approximate=HOST_TIME)
def _read_clock(wave: Wave, inst: Instruction) -> None:
    wave.write(inst.dst, ticks(wave, real_time=inst.name == "s_memrealtime"))


refuse(
    "only the workgroup's own barrier is modelled",
    *("s_barrier_init", "s_barrier_join", "s_barrier_leave", "s_get_barrier_state"),
)
refuse(
    "no compiler emits it", "s_cbranch_g_fork", "s_cbranch_i_fork", "s_cbranch_join", "s_setvskip"
)
refuse("it is for trap handlers and debuggers", "s_rfe_restore_b64")
refuse(
    "it is for graphics shaders",
    *("v_screen_partition_4se_b32", "global_atomic_ordered_add_b64", "s_alloc_vgpr"),
)

"""Waits, fences, cache control, and the hints that change no result."""

from __future__ import annotations

from softwave.ir.attributes import Fence
from softwave.isa.instruction import SLEEP_UNIT_CYCLES, Instruction
from softwave.isa.properties import Ordering
from softwave.lift.semantics.registry import instruction, no_effect
from softwave.lift.wave import Wave

_DEVICE_SCOPE = 2

no_effect(
    *("s_nop", "v_nop", "ds_nop", "s_clause", "s_delay_alu", "s_version", "s_setprio", "s_wakeup"),
    *("v_pipeflush", "v_clrexcp", "s_set_inst_prefetch_distance", "s_sendmsg"),
    *("s_incperflevel", "s_decperflevel", "s_ttracedata", "s_ttracedata_imm"),
)
no_effect(  # every operation has finished when the next begins
    *("s_waitcnt", "s_waitcnt_depctr", "s_waitcnt_vmcnt", "s_waitcnt_expcnt", "s_waitcnt_lgkmcnt"),
    *("s_wait_loadcnt", "s_wait_loadcnt_dscnt", "s_wait_dscnt", "s_wait_kmcnt", "s_wait_expcnt"),
    *("s_wait_samplecnt", "s_wait_bvhcnt", "s_wait_idle", "s_wait_event"),
)
no_effect(  # there are no such caches
    *("s_icache_inv", "s_dcache_inv", "s_dcache_inv_vol", "s_dcache_discard"),
    *("s_dcache_discard_x2", "s_atc_probe", "s_atc_probe_buffer", "s_buffer_prefetch_data"),
    *("s_prefetch_data", "s_prefetch_data_pc_rel", "s_prefetch_inst", "s_prefetch_inst_pc_rel"),
)


def _fence(kind: Fence, *names: str) -> None:
    @instruction(*names)
    def _(wave: Wave, inst: Instruction) -> None:
        wave.fence(kind)


_fence(Fence.RELEASE, "s_waitcnt_vscnt", "s_wait_storecnt", "s_wait_storecnt_dscnt")
_fence(Fence.RELEASE, "global_wb", "buffer_wbl2", "s_dcache_wb", "s_dcache_wb_vol")
_fence(Fence.GROUP_ACQUIRE, "buffer_gl0_inv")
_fence(Fence.DEVICE_ACQUIRE, "buffer_gl1_inv", "s_gl1_inv")


@instruction("buffer_inv", "global_inv", "global_wbinv")
def _invalidate(wave: Wave, inst: Instruction) -> None:
    of_device = inst.fields.get("sc1") or inst.fields.get("scope", 0) >= _DEVICE_SCOPE
    if Ordering.RELEASE in inst.properties.ordering:
        wave.fence(Fence.RELEASE)
    wave.fence(Fence.DEVICE_ACQUIRE if of_device else Fence.GROUP_ACQUIRE)


@instruction("s_sleep")
def _sleep(wave: Wave, inst: Instruction) -> None:
    wave.sleep(inst.sleep_cycles)


@instruction("s_sleep_var")
def _sleep_by_register(wave: Wave, inst: Instruction) -> None:
    wave.sleep(SLEEP_UNIT_CYCLES * ((wave.read(inst.src[0]).known or 1) & 127))

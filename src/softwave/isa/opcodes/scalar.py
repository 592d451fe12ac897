"""The properties of scalar arithmetic, control flow, waits and messages."""

from __future__ import annotations

from functools import partial

from softwave.isa.encoding import Bits
from softwave.isa.opcodes.names import INTEGER_PREDICATES, PREDICATES, Name, each, table
from softwave.isa.properties import (
    Destination,
    Flow,
    Implicit,
    Operation,
    Ordering,
    Properties,
    Unit,
)
from softwave.isa.waits import Counter

_EXEC, _SCC, _M0, _MODE = Implicit.EXEC, Implicit.SCC, Implicit.M0, Implicit.MODE
_TIED, _READ = Destination.TIED, Destination.READ
_salu = partial(Properties, Unit.SALU)
_float = partial(_salu, reads=_MODE)
_branch = partial(Properties, Unit.BRANCH)
_other = partial(Properties, Unit.OTHER)
_changes_exec = partial(_salu, reads=_EXEC, writes=_EXEC | _SCC)

_INTEGER = table(
    "s_",
    (_salu(), "mov movk mul mul_hi add_nc sub_nc bfm brev bitreplicate sext ctz clz cls ff0"),
    (_salu(), "pack_ll pack_lh pack_hl pack_hh getpc"),
    (_salu(writes=_SCC), "add sub min max abs absdiff lshl lshr ashr bfe bcnt0 bcnt1 quadmask wqm"),
    (_salu(writes=_SCC), "lshl1_add lshl2_add lshl3_add lshl4_add not and and_not1 nand nor xnor"),
    (_salu(writes=_SCC), each("cmp_{}", INTEGER_PREDICATES) + "bitcmp0 bitcmp1"),
    (_salu(writes=_SCC, destination=_READ), each("cmpk_{}", INTEGER_PREDICATES)),
    (_salu(Operation.OR, writes=_SCC), "or or_not1"),
    (_salu(Operation.XOR, writes=_SCC), "xor"),
    (_salu(reads=_SCC, writes=_SCC), "addc subb"),
    (_salu(reads=_SCC), "cselect"),
    (_salu(reads=_SCC, destination=_TIED), "cmov cmovk"),
    (_salu(destination=_TIED), "bitset0 bitset1 mulk"),
    (_salu(writes=_SCC, destination=_TIED), "addk"),
    (_changes_exec(), each("{}_saveexec", "and and_not0 and_not1 nand nor xnor")),
    (_changes_exec(), "and_not0_wrexec and_not1_wrexec"),
    (_changes_exec(Operation.OR), each("{}_saveexec", "or or_not0 or_not1")),
    (_changes_exec(Operation.XOR), "xor_saveexec"),
    (_salu(reads=_M0), "movrels movreld movrelsd_2"),
)

_FLOAT = table(
    "s_",
    (_float(), "min max minimum maximum ceil floor trunc rndne"),
    (_float(writes=_SCC), each("cmp_{}", PREDICATES)),
    (_float(Operation.CONVERT), "cvt cvt_hi cvt_pk_rtz"),
    (_float(Operation.ADD, flops=1), "add sub"),
    (_float(Operation.MULTIPLY, flops=1), "mul"),
    (_float(Operation.FMA, flops=2), "fmaak fmamk"),
    (_float(Operation.FMA, flops=2, destination=_TIED), "fmac"),
)

_DEBUG_CONDITIONS = "cdbgsys cdbguser cdbgsys_or_user cdbgsys_and_user"
_CONTROL = table(
    "s_",
    (_branch(flow=Flow.JUMP), "branch"),
    (_branch(flow=Flow.BRANCH, reads=_SCC), "cbranch_scc0 cbranch_scc1"),
    (_branch(flow=Flow.BRANCH, reads=Implicit.VCC), "cbranch_vccz cbranch_vccnz"),
    (_branch(flow=Flow.BRANCH, reads=_EXEC), "cbranch_execz cbranch_execnz"),
    (_branch(flow=Flow.BRANCH), each("cbranch_{}", _DEBUG_CONDITIONS)),
    (_branch(flow=Flow.BRANCH, reads=_M0), "cbranch_grid_barrier"),  # see lift/control.py
    (_branch(flow=Flow.BRANCH, reads=_EXEC, writes=_EXEC, destination=_READ), "cbranch_i_fork"),
    (_branch(flow=Flow.SET_PC, reads=_EXEC, writes=_EXEC), "cbranch_g_fork cbranch_join"),
    (
        _branch(flow=Flow.BRANCH, reads=_EXEC, writes=_EXEC, destination=_TIED),
        "subvector_loop_begin subvector_loop_end",
    ),
    (_branch(flow=Flow.CALL), "call swappc"),
    (_branch(flow=Flow.SET_PC), "setpc rfe rfe_restore"),
    (_other(flow=Flow.END), "endpgm endpgm_saved endpgm_ordered_ps_done"),
    (_other(flow=Flow.TRAP), "trap"),
    (_other(flow=Flow.NO_CODE), "code_end"),
    # Waiting for all waves to get here implies that all have signalled.
    (Properties(Unit.BARRIER, flow=Flow.BARRIER), "barrier barrier_wait"),
    (_other(), "barrier_signal barrier_init barrier_join setprio"),
    (_other(writes=_SCC), "barrier_leave"),
    (_other(writes=_SCC, counters=(Counter.KM,)), "barrier_signal_isfirst"),
    (_salu(counters=(Counter.KM,)), "get_barrier_state"),
    (_other(Operation.NOP), "nop"),
    (_other(Operation.HINT), "clause delay_alu set_inst_prefetch_distance"),
    (_other(Operation.SLEEP), "sleep sleep_var"),
    (_other(Operation.MESSAGE, reads=_M0, counters=(Counter.KM,)), "sendmsg sendmsghalt"),
    (_other(Operation.MESSAGE, counters=(Counter.KM,)), "sendmsg_rtn"),
    (_salu(Operation.READ_HARDWARE_REGISTER), "getreg"),
    (_salu(Operation.WRITE_HARDWARE_REGISTER, destination=_READ), "setreg setreg_imm32"),
    (_salu(reads=_MODE, writes=_MODE), "round_mode denorm_mode"),
    (_salu(reads=_M0, writes=_M0), "set_gpr_idx_on set_gpr_idx_idx set_gpr_idx_mode"),
    (_salu(Operation.CACHE_CONTROL), "icache_inv"),
    (_salu(reads=_M0), "ttracedata"),
    (_salu(writes=_SCC), "alloc_vgpr"),
    (_salu(), "set_gpr_idx_off setvskip sethalt setkill wakeup version"),
    (_salu(), "ttracedata_imm incperflevel decperflevel"),
)


def _waits_for(*counters: Counter) -> Properties:
    """Each count has a byte of the immediate, and the last has the lowest."""
    layout = {
        counter: (Bits(8 * byte + 5, 8 * byte),) for byte, counter in enumerate(reversed(counters))
    }
    ordering = Ordering.RELEASE if Counter.STORE in counters else Ordering.NONE
    return Properties(
        Unit.WAIT, Operation.WAIT_COUNTS, destination=_READ, ordering=ordering, wait_layout=layout
    )


_WAITS = table(
    "s_wait",
    (Properties(Unit.WAIT, Operation.WAIT_COUNTS), "cnt"),
    (Properties(Unit.WAIT, Operation.WAIT_IDLE), "_idle"),
    (Properties(Unit.WAIT, Operation.HINT), "cnt_depctr"),
    (Properties(Unit.WAIT), "_event"),
    (_waits_for(Counter.LOAD), "_loadcnt cnt_vmcnt"),
    (_waits_for(Counter.STORE), "_storecnt cnt_vscnt"),
    (_waits_for(Counter.DS), "_dscnt cnt_lgkmcnt"),
    (_waits_for(Counter.EXPORT), "_expcnt cnt_expcnt"),
    (_waits_for(Counter.KM), "_kmcnt"),
    (_waits_for(Counter.SAMPLE), "_samplecnt"),
    (_waits_for(Counter.BVH), "_bvhcnt"),
    (_waits_for(Counter.LOAD, Counter.DS), "_loadcnt_dscnt"),
    (_waits_for(Counter.STORE, Counter.DS), "_storecnt_dscnt"),
)


def describe(name: Name) -> Properties | None:
    if name.precision:
        found = _FLOAT.get(name.stem)
        return found and found._replace(precision=name.precision)
    found = _INTEGER.get(name.stem)
    if found and _EXEC in found.writes:  # the type, not the wave, says how much of EXEC
        halves = Implicit.EXEC_LO | Implicit.EXEC_HI if name.bits == 64 else Implicit.EXEC_LO
        return found._replace(reads=halves, writes=halves | _SCC)
    return found or _CONTROL.get(name.stem) or _WAITS.get(name.stem)

"""Branches, calls, waits, fences, messages and the hardware's own registers."""

from __future__ import annotations

from collections.abc import Callable

from softwave.ir.attributes import Fence
from softwave.ir.inputs import GROUP_ID, IMAGE, WAVE
from softwave.ir.launch import PRIVATE_BASE, SHARED_BASE
from softwave.ir.ops import Op
from softwave.ir.types import INT64, VOID
from softwave.isa.dialect import dialect_of
from softwave.isa.instruction import Instruction
from softwave.lift.addresses import branch_target
from softwave.lift.mode import NAN_MODES
from softwave.lift.registers import JUMP_TARGET, MODE
from softwave.lift.semantics.registry import Refused, instruction
from softwave.lift.startup import launch_word
from softwave.lift.values import BOOL, U32, U64, Value, wrap
from softwave.lift.variant import LDS_OFFSET
from softwave.lift.wave import Wave
from softwave.targets import Gpu

MODE_WRITERS = frozenset({"s_round_mode", "s_denorm_mode", "s_setreg_b32", "s_setreg_imm32_b32"})
# Scratch needs no base here, and nothing is scheduled.
_IGNORED_REGISTERS = (
    "FLAT_SCR_LO",
    "FLAT_SCR_HI",
    "SCRATCH_BASE_LO",
    "SCRATCH_BASE_HI",
    "SCHED_MODE",
)
_GET_REALTIME = 131
HOST_TIME = "counts the host's time, at the card's clock rate"


@instruction(
    *("s_nop", "v_nop", "ds_nop", "s_clause", "s_delay_alu", "s_version", "s_setprio", "s_wakeup"),
    *("s_waitcnt", "s_waitcnt_depctr", "s_waitcnt_vmcnt", "s_waitcnt_expcnt", "s_waitcnt_lgkmcnt"),
    *("s_wait_idle", "s_wait_event", "v_pipeflush", "s_set_inst_prefetch_distance"),
    *("s_icache_inv", "s_dcache_inv", "s_atc_probe", "s_atc_probe_buffer", "s_sendmsg"),
    *("s_incperflevel", "s_decperflevel", "s_ttracedata", "s_ttracedata_imm"),
    *("s_branch", "s_barrier", "s_barrier_wait", "s_endpgm", "s_endpgm_saved", "s_trap"),
    *("s_code_end", "v_illegal"),
)
def nothing(wave: Wave, inst: Instruction) -> None:
    """Hints and waits change no result here. Where control goes is the lifter's concern."""


def fence(kind: Fence, *names: str) -> None:
    @instruction(*names)
    def _(wave: Wave, inst: Instruction) -> None:
        wave.builder.effect(Op.FENCE, VOID, attr=kind)


fence(Fence.RELEASE, "s_waitcnt_vscnt")
fence(Fence.GROUP_ACQUIRE, "buffer_gl0_inv")
fence(Fence.DEVICE_ACQUIRE, "buffer_gl1_inv", "s_gl1_inv")


@instruction("s_sleep")
def _sleep(wave: Wave, inst: Instruction) -> None:
    wave.builder.effect(Op.SLEEP, VOID, attr=64 * (inst.fields["simm16"] & 127))


_CONDITIONS: dict[str, Callable[[Wave], Value]] = {
    "scc0": lambda wave: ~wave.scc,
    "scc1": lambda wave: wave.scc,
    "vccz": lambda wave: wave.read(wave.vcc_operand, wave.mask_type) == 0,
    "vccnz": lambda wave: wave.read(wave.vcc_operand, wave.mask_type) != 0,
    "execz": lambda wave: wave.exec == 0,
    "execnz": lambda wave: wave.exec != 0,
    **dict.fromkeys(  # no debugger is ever attached
        ("cdbgsys", "cdbguser", "cdbgsys_or_user", "cdbgsys_and_user"),
        lambda wave: wave.const(BOOL, 0),
    ),
}


@instruction(*(f"s_cbranch_{condition}" for condition in _CONDITIONS))
def _branch(wave: Wave, inst: Instruction) -> Value:
    return _CONDITIONS[inst.name.removeprefix("s_cbranch_")](wave)


@instruction("s_getpc_b64")
def _save_next_address(wave: Wave, inst: Instruction) -> None:
    wave.write(inst.dst, wave.input(IMAGE) + inst.next_address)


@instruction("s_setpc_b64", "s_swappc_b64", "s_call_b64")
def _jump(wave: Wave, inst: Instruction) -> None:
    target = wave.read(inst.src[0], U64) if inst.src else wave.input(IMAGE) + branch_target(inst)
    for register, half in enumerate(target.pieces(U32), JUMP_TARGET):
        wave.set(register, half)
    if inst.dst:
        _save_next_address(wave, inst)


def reads_clock(inst: Instruction, gpu: Gpu) -> bool:
    if inst.name == "s_getreg_b32":
        return _register_field(gpu, inst)[0].startswith("SHADER_CYCLES")
    return inst.name.startswith(("s_memtime", "s_memrealtime", "s_sendmsg_rtn"))


def ticks(wave: Wave, *, real_time: bool = False) -> Value:
    if wave.modelled_clock:
        return wrap(wave.builder, wave.modelled_clock(real_time))
    megahertz = wave.gpu.wall_clock_mhz if real_time else wave.gpu.clock_mhz
    nanoseconds = wrap(wave.builder, wave.builder.effect(Op.CLOCK, INT64))
    return nanoseconds // 1000 * megahertz + nanoseconds % 1000 * megahertz // 1000


@instruction("s_sendmsg_rtn_b32", "s_sendmsg_rtn_b64", approximate=HOST_TIME)
def _ask(wave: Wave, inst: Instruction) -> None:
    assert inst.dst
    message = inst.fields["simm16"]
    if message != _GET_REALTIME:
        raise Refused(
            f"message {message} is for trap handlers; only the real-time clock is modelled"
        )
    wave.write_dwords(inst.dst, ticks(wave, real_time=True).pieces(U32)[: inst.dst.dwords])


def _placement(wave: Wave, register: str) -> Value:
    """Workgroups are dealt to the multiprocessors in turn."""
    gpu = wave.gpu
    unit = sum(map(wave.input, GROUP_ID), wave.const(U32, 0)) % gpu.multiprocessors
    die, unit, engines = unit % gpu.dies, unit // gpu.dies, gpu.shader_engines // gpu.dies
    engine, rest = unit % engines, unit // engines
    array, processor = rest % gpu.arrays_per_engine, rest // gpu.arrays_per_engine
    index = wave.input(WAVE)
    return {
        "XCC_ID": die,
        "HW_ID": index >> 2 | (index & 3) << 4 | processor << 8 | array << 12 | engine << 13,
        "HW_ID1": index >> 2 | (index & 3) << 8 | processor << 10 | array << 16 | engine << 18,
    }[register]


def _mode_bits(wave: Wave) -> int:
    """Those that a kernel can read and write."""
    return -1 if wave.gpu.features.ieee_mode else ~NAN_MODES


def _hardware_register(wave: Wave, name: str) -> Value:
    if name == "MODE":
        return wave.get(MODE) & _mode_bits(wave)
    if name == "STATUS":
        vcc = wave.read(wave.vcc_operand, wave.mask_type)
        flags = {0: wave.scc, 9: wave.exec == 0, 10: vcc == 0}
        return sum((flag.to(U32) << bit for bit, flag in flags.items()), wave.const(U32, 1 << 16))
    if name == "STATE_PRIV":
        return wave.scc.to(U32) << 9
    if name == "LDS_ALLOC":
        granule = wave.gpu.generation.lds_granule_bytes
        return (launch_word(wave, LDS_OFFSET) + granule - 1) // granule * (granule // 256) << 12
    if name in ("HW_ID", "HW_ID1", "XCC_ID"):
        return _placement(wave, name)
    if name in ("SHADER_CYCLES_LO", "SHADER_CYCLES_HI"):
        return ticks(wave).piece(U32, name.endswith("HI"))
    if name == "SHADER_CYCLES":
        return ticks(wave).to(U32) & 0xFFFFF
    constants = {
        **dict.fromkeys(("TRAPSTS", "EXCP_FLAG_USER", "IB_STS", "HW_ID2", *_IGNORED_REGISTERS), 0),
        "GPR_ALLOC": wave.kernel.descriptor.vgprs // 4 - 1 << 12,
        "SH_MEM_BASES": SHARED_BASE >> 48 << 16 | PRIVATE_BASE >> 48,
    }
    if name not in constants:
        raise Refused(f"hardware register {name} is not modelled")
    return wave.const(U32, constants[name])


def _register_field(gpu: Gpu, inst: Instruction) -> tuple[str, int, int]:
    """The register's name, the field's lowest bit, and its width."""
    bits = inst.fields["simm16"]
    name = dialect_of(gpu).hardware_registers.get(bits & 63, str(bits & 63))
    return name, bits >> 6 & 31, (bits >> 11) + 1


@instruction("s_getreg_b32", approximate=f"the wave's placement is made up; the clock {HOST_TIME}")
def _get_register(wave: Wave, inst: Instruction) -> None:
    name, low, width = _register_field(wave.gpu, inst)
    wave.write(inst.dst, _hardware_register(wave, name).field(low, width))


def _set_mode(wave: Wave, value: Value, low: int, width: int) -> None:
    mask = (1 << width) - 1 << low & _mode_bits(wave)
    wave.set(MODE, wave.get(MODE) & ~mask | value << low & mask)


@instruction("s_setreg_b32", "s_setreg_imm32_b32")
def _set_register(wave: Wave, inst: Instruction) -> None:
    name, low, width = _register_field(wave.gpu, inst)
    if name == "MODE":
        _set_mode(wave, wave.read(inst.src[0] if inst.src else inst.dst), low, width)
    elif name not in _IGNORED_REGISTERS:
        raise Refused(f"writing hardware register {name} is not modelled")


@instruction("s_round_mode", "s_denorm_mode")
def _set_float_mode(wave: Wave, inst: Instruction) -> None:
    _set_mode(wave, wave.const(U32, inst.fields["simm16"]), 4 * (inst.name == "s_denorm_mode"), 4)

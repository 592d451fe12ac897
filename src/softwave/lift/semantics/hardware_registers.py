"""The clocks, MODE, and the other registers of `s_getreg` and `s_setreg`."""

from __future__ import annotations

from softwave.ir.inputs import GROUP_ID, WAVE
from softwave.ir.launch import PRIVATE_BASE, SHARED_BASE
from softwave.ir.ops import Op
from softwave.ir.types import INT64
from softwave.isa.instruction import REALTIME_MESSAGE, Instruction
from softwave.isa.registers import MODE
from softwave.lift.mode import NAN_MODES
from softwave.lift.semantics.registry import Refused, instruction
from softwave.lift.startup import launch_word
from softwave.lift.values import U32, Value, wrap
from softwave.lift.variant import LDS_OFFSET
from softwave.lift.wave import Wave

# Scratch needs no base here, and nothing is scheduled.
_IGNORED_REGISTERS = (
    "FLAT_SCR_LO",
    "FLAT_SCR_HI",
    "SCRATCH_BASE_LO",
    "SCRATCH_BASE_HI",
    "SCHED_MODE",
)
_HOST_TIME = "counts the host's time, at the card's clock rate"


def _ticks(wave: Wave, *, real_time: bool = False) -> Value:
    if wave.modelled_clock:
        return wrap(wave.builder, wave.modelled_clock(real_time))
    megahertz = wave.gpu.wall_clock_mhz if real_time else wave.gpu.clock_mhz
    nanoseconds = wrap(wave.builder, wave.builder.effect(Op.CLOCK, INT64))
    return nanoseconds // 1000 * megahertz + nanoseconds % 1000 * megahertz // 1000


@instruction("s_sendmsg_rtn_b32", "s_sendmsg_rtn_b64", approximate=_HOST_TIME)
def _ask(wave: Wave, inst: Instruction) -> None:
    assert inst.dst
    message = inst.fields["simm16"]
    if message != REALTIME_MESSAGE:
        raise Refused(
            f"message {message} is for trap handlers; only the real-time clock is modelled"
        )
    wave.write_dwords(inst.dst, _ticks(wave, real_time=True).pieces(U32)[: inst.dst.dwords])


@instruction("s_memtime", "s_memrealtime", approximate=_HOST_TIME)
def _read_clock(wave: Wave, inst: Instruction) -> None:
    wave.write(inst.dst, _ticks(wave, real_time=inst.name == "s_memrealtime"))


def _placement(wave: Wave, register: str) -> Value:
    """Makes up where the wave runs: workgroups go to the CUs or WGPs round-robin."""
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
    """Returns the bits of MODE that a kernel can read and write."""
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
        return _ticks(wave).piece(U32, name.endswith("HI"))
    if name == "SHADER_CYCLES":
        return _ticks(wave).to(U32) & 0xFFFFF
    constants = {
        **dict.fromkeys(("TRAPSTS", "EXCP_FLAG_USER", "IB_STS", "HW_ID2", *_IGNORED_REGISTERS), 0),
        "GPR_ALLOC": wave.kernel.descriptor.vgprs // 4 - 1 << 12,
        "SH_MEM_BASES": SHARED_BASE >> 48 << 16 | PRIVATE_BASE >> 48,
    }
    if name not in constants:
        raise Refused(f"hardware register {name} is not modelled")
    return wave.const(U32, constants[name])


@instruction("s_getreg_b32", approximate=f"the wave's placement is made up; the clock {_HOST_TIME}")
def _get_register(wave: Wave, inst: Instruction) -> None:
    assert inst.hardware_register
    name, low, width = inst.hardware_register
    wave.write(inst.dst, _hardware_register(wave, name).field(low, width))


def _set_mode(wave: Wave, value: Value, low: int, width: int) -> None:
    mask = (1 << width) - 1 << low & _mode_bits(wave)
    wave.set(MODE, wave.get(MODE) & ~mask | value << low & mask)


@instruction("s_setreg_b32", "s_setreg_imm32_b32")
def _set_register(wave: Wave, inst: Instruction) -> None:
    assert inst.hardware_register
    name, low, width = inst.hardware_register
    if name == "MODE":
        _set_mode(wave, wave.read(inst.src[0] if inst.src else inst.dst), low, width)
    elif name not in _IGNORED_REGISTERS:
        raise Refused(f"writing hardware register {name} is not modelled")


@instruction("s_round_mode", "s_denorm_mode")
def _set_float_mode(wave: Wave, inst: Instruction) -> None:
    _set_mode(wave, wave.const(U32, inst.fields["simm16"]), 4 * (inst.name == "s_denorm_mode"), 4)

"""The hardware barrier between workgroups, on which grid sync rests before RDNA 3 and CDNA 3.

The instruction is split in two: the wave arrives, then loops until all have. A barrier is a
dword with the number of waves that wait, and above it the number of times that it has opened.
"""

from __future__ import annotations

from softwave.ir.attributes import Space
from softwave.ir.graph import Atomic
from softwave.ir.ops import Op
from softwave.isa.instruction import SLEEP_UNIT_CYCLES, Instruction
from softwave.isa.registers import M0
from softwave.lift.control import AWAIT_GRID
from softwave.lift.registers import BARRIER_ROUND
from softwave.lift.semantics.registry import instruction, no_effect
from softwave.lift.startup import launch_word
from softwave.lift.values import BOOL, U32, U64, Outlined, Value, join, select
from softwave.lift.variant import GRID_BARRIERS, PACKET, barriers_offset
from softwave.lift.wave import Wave

_ROUND_SHIFT = 16
_COUNT_MASK = (1 << _ROUND_SHIFT) - 1


def _count_in(state: Value, others: Value) -> Value:
    return select(state & _COUNT_MASK >= others, state | _COUNT_MASK, state) + 1


_ARRIVAL = Atomic(Outlined("arrive_at_grid_barrier", (U32, U32), [U32], _count_in).routine, None)


def _address(wave: Wave, inst: Instruction) -> Value:
    """Returns the barrier's address.

    Only a cooperative launch has barriers; in any other, using one is a fault at 0.
    """
    offset = PACKET.size + barriers_offset(wave.kernel)
    if offset >= wave.builder.function.facts.size:
        return wave.const(U64, 0)
    number = (wave.get(M0).field(16, 6) + inst.fields["offset"]) % GRID_BARRIERS
    return join(launch_word(wave, offset), launch_word(wave, offset + 4)) + number.to(U64) * 4


@instruction("ds_gws_barrier")
def _arrive(wave: Wave, inst: Instruction) -> None:
    first = wave.exec.apply(Op.CTTZ).to(U32) & wave.size - 1
    others = wave.read(inst.addr).apply(Op.READ_LANE, first)
    access = wave.access(inst, Space.GLOBAL, 4, atomic=_ARRIVAL)
    state = wave.atomic(access, _address(wave, inst), wave.lane == 0, [others])
    wave.set(BARRIER_ROUND, state.apply(Op.READ_LANE, 0) >> _ROUND_SHIFT)


@instruction(AWAIT_GRID)
def _is_closed(wave: Wave, inst: Instruction) -> Value:
    wave.sleep(SLEEP_UNIT_CYCLES)
    access = wave.access(inst, Space.GLOBAL, 4)._replace(coherent=True)
    [state] = wave.load(access, _address(wave, inst), wave.const(BOOL, 1), uniform=True)
    return state >> _ROUND_SHIFT == wave.get(BARRIER_ROUND)


no_effect("ds_gws_init")  # each arrival says how many waves take part

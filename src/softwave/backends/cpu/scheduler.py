"""The loop that runs a workgroup: a cooperative, round-robin scheduler of its waves' coroutines.

It is generated into the same function as the waves' code, so that a switch is only a branch. The
group holds a state for each wave: 0 before it starts, `_ENDED`, or the number of the suspension
point at which it is to resume. Barriers have the lowest numbers.

A round resumes each wave once, and the wave runs until it suspends or ends. If no wave has polled,
all that remain wait at a barrier, so the next round lets them pass. If one has, the function
returns `SPINNING`, so that the thread can run other workgroups; in the first round after that, the
waves at a barrier stay there. They also stay in the round after one in which a wave has yielded.
"""

from __future__ import annotations

from collections.abc import Callable

from softwave.backends.cpu.coroutines import Suspension
from softwave.backends.cpu.idle_waves import idle_waves
from softwave.backends.cpu.native_library import GroupOutcome
from softwave.backends.cpu.waves import (
    FRAME,
    GROUP,
    WAVE_NUMBER,
    WAVE_SCRATCH,
    WaveEmitter,
    group_member,
)
from softwave.backends.llvm.module import LIKELY
from softwave.backends.llvm.values import FALSE, I1, I32, I64, PTR, TRUE, LlvmValue
from softwave.ir.graph import Block, Function

_ENDED = -1
_ITERATIONS_PER_TIME_SLICE = 256  # of loops that may poll

_STATE = PTR.local("state")  # the running wave's
# Variables of the function.
_WAITING = PTR.local("waiting")  # how many waves the next round must resume
_POLLED = PTR.local("polled")  # whether a wave has, in this round
_YIELDED = PTR.local("yielded")  # likewise
_ITERATIONS_LEFT = PTR.local("iterations_left")
_NEXT_WAVE = "next_wave"  # the label to which a wave yields


class WaveScheduler:
    def __init__(self, function: Function, points: dict[Block, Suspension], shuffles: bool) -> None:
        """Numbers the suspension points. With `shuffles`, each round has an order of its own."""
        self.points, self._shuffles = points, shuffles
        self._entry = function.blocks[0]
        barriers = [block for block in points if points[block] is Suspension.BARRIER]
        others = [block for block in points if points[block] is not Suspension.BARRIER]
        self._states = {block: state for state, block in enumerate(barriers + others, 1)}
        self._barriers, self._may_yield = len(barriers), Suspension.YIELD in points.values()
        self.may_spin = any(points[block] is not Suspension.YIELD for block in others)
        self._idle = idle_waves(function) if barriers else {}

    def write_loop(
        self, out: WaveEmitter, frame_bytes: int, label_of: Callable[[Block], str]
    ) -> None:
        """Goes on from the label `entry`. Adds a label for each `Outcome`, which returns that."""
        out.load_fields()
        for variable, type in (
            (_WAITING, I32),
            (_POLLED, I1),
            (_YIELDED, I1),
            (_ITERATIONS_LEFT, I32),
        ):
            out.assign(variable, f"alloca {type}")
        self._begin_time_slice(out)
        was_resumed = out.test("ne", out.field("resumed"), 0)
        out.jump("round")

        out.start("round")
        holds_barriers = out.phi((was_resumed, "entry"))
        waves = out.phi((out.field("waves"), "entry"))
        out.store(I32.constant(0), _WAITING, 4)
        out.store(FALSE, _POLLED)
        out.store(FALSE, _YIELDED)
        out.jump("switch_wave")

        out.start("switch_wave")
        place = out.phi((I32.constant(0), "round"), name="place" if self._shuffles else "wave")
        if self._shuffles:
            out.assign(
                WAVE_NUMBER, f"add {out.call(I32, 'sw_shuffled_wave', GROUP, place.value)}, 0"
            )
        self._find_wave_memory(out, frame_bytes)
        self._resume(out, holds_barriers.value, label_of)

        out.start(_NEXT_WAVE)
        following = out.binary("add", place.value, 1)
        place.add(following, _NEXT_WAVE)
        out.branch(out.test("ult", following, waves.value), "switch_wave", "round_over")

        out.start("round_over")
        polled = out.load(I1, _POLLED) if self.may_spin else FALSE
        out.branch(polled, GroupOutcome.SPINNING.name, "none_polled")

        out.start("none_polled")
        waiting = out.load(I32, _WAITING, 4)
        waves.add(waiting, "none_polled")
        holds_barriers.add(out.load(I1, _YIELDED) if self._may_yield else FALSE, "none_polled")
        goes_on = out.test("ne", waiting, 0) if self._barriers else FALSE
        out.branch(goes_on, "round", GroupOutcome.FINISHED.name)
        for outcome in GroupOutcome:
            out.start(outcome.name)
            out.ret(I32.constant(outcome.value))

    def _find_wave_memory(self, out: WaveEmitter, frame_bytes: int) -> None:
        index = out.cast("zext", WAVE_NUMBER, I64)
        scratch = out.binary(
            "mul", out.cast("zext", out.field("scratch_bytes"), I64), out.wave_size
        )
        arrays: list[tuple[LlvmValue, LlvmValue, LlvmValue | int]] = [
            (FRAME, out.field("frames"), frame_bytes),
            (WAVE_SCRATCH, out.field("scratch"), scratch),
            (_STATE, group_member(out, "states"), 4),
        ]
        for own, first, stride in arrays:
            out.assign(own, f"getelementptr i8, {first}, {out.binary('mul', index, stride)}")

    def _resume(
        self, out: WaveEmitter, holds_barriers: LlvmValue, label_of: Callable[[Block], str]
    ) -> None:
        if not self.points:
            out.jump(label_of(self._entry))
            return
        state = out.load(I32, _STATE, 4)
        if self.may_spin or self._may_yield:
            at_barrier = out.test("ult", out.binary("sub", state, 1), self._barriers)
            out.branch(out.binary("and", at_barrier, holds_barriers), "stay", "resume")
            out.start("stay")
            self._wait_for_next_round(out)
            out.start("resume")
        resumptions = {number: label_of(block) for block, number in self._states.items()}
        out.switch(state, _NEXT_WAVE, {0: label_of(self._entry), **resumptions})

    def _begin_time_slice(self, out: WaveEmitter) -> None:
        out.store(I32.constant(_ITERATIONS_PER_TIME_SLICE), _ITERATIONS_LEFT, 4)

    def _wait_for_next_round(self, out: WaveEmitter) -> None:
        """Suspends. The next round need go only as far as the last wave that waits."""
        waves = out.field("waves") if self._shuffles else out.binary("add", WAVE_NUMBER, 1)
        out.store(waves, _WAITING, 4)
        out.jump(_NEXT_WAVE)

    def end_wave(self, out: WaveEmitter) -> None:
        out.store(I32.constant(_ENDED), _STATE, 4)
        out.jump(_NEXT_WAVE)

    def suspend(self, out: WaveEmitter, point: Block, resumption: str) -> None:
        """Ends the current basic block by suspending, unless the wave may go on or end at once."""
        kind = self.points[point]
        if kind is Suspension.POLL:
            left = out.binary("sub", out.load(I32, _ITERATIONS_LEFT, 4), 1)
            out.store(left, _ITERATIONS_LEFT, 4)
            out.branch(out.test("sgt", left, 0), resumption, f"slice_over{point.index}", LIKELY)
            out.start(f"slice_over{point.index}")
            # A wave that has yielded stores in the next round, so this one gets time to read first.
            in_grace = out.test("sgt", left, -_ITERATIONS_PER_TIME_SLICE)
            yielded = out.load(I1, _YIELDED) if self._may_yield else FALSE
            out.branch(out.binary("and", in_grace, yielded), resumption, f"yield{point.index}")
            out.start(f"yield{point.index}")
            self._begin_time_slice(out)
        elif idle := self._idle.get(point):
            is_idle = out.cast("trunc", out.binary("lshr", I32.constant(idle), WAVE_NUMBER), I1)
            out.branch(is_idle, f"idle{point.index}", f"busy{point.index}")
            out.start(f"idle{point.index}")
            self.end_wave(out)
            out.start(f"busy{point.index}")
        out.store(I32.constant(self._states[point]), _STATE, 4)
        if kind is Suspension.YIELD:
            out.store(TRUE, _YIELDED)
        if kind in (Suspension.BARRIER, Suspension.YIELD):
            self._wait_for_next_round(out)
        else:
            out.store(TRUE, _POLLED)
            out.jump(_NEXT_WAVE)

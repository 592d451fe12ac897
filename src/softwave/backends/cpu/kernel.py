"""A kernel as one function that runs a workgroup: its waves take turns, from pause to pause."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import count
from typing import NamedTuple

from softwave.backends.cpu.accesses import operands_of
from softwave.backends.cpu.frames import Frame, Pause, insert_pauses
from softwave.backends.cpu.host import Host
from softwave.backends.cpu.host.x86 import HOSTS
from softwave.backends.cpu.idle_waves import idle_waves
from softwave.backends.cpu.lane_loop_code import write_lane_loop
from softwave.backends.cpu.lane_loops import extract_lane_loops
from softwave.backends.cpu.lowering import Pattern, lower
from softwave.backends.cpu.native_library import Outcome
from softwave.backends.cpu.probes import probe_operands
from softwave.backends.cpu.waves import WaveEmitter
from softwave.backends.faults import FaultKind
from softwave.backends.llvm.module import Module
from softwave.backends.llvm.writer import BlockWriter
from softwave.ir.access import Fence
from softwave.ir.graph import Block, Exit, Function, Node
from softwave.ir.passes.divergence import tighten_loops
from softwave.ir.passes.schedule import schedule
from softwave.targets import Gpu

ENTRY = "run_group"
_ATTRIBUTES = 'nounwind "min-legal-vector-width"="512" "prefer-vector-width"="512"'
_ALIGNED_STACK = "alignstack(64)"  # or LLVM lets spilled vectors straddle cache lines
_ENDED = -1  # a wave's state is otherwise 0 at its start, or the number of a pause
_TURNS_BEFORE_PAUSE = 256
_HEAVIEST_BLOCK = 1000  # in LLVM instructions
_MOST_NODES_WITH_GATHERS = 3000  # they are long, and a large kernel's translation is slow enough


class KernelText(NamedTuple):
    text: str
    frame_bytes: int
    may_spin: bool
    nodes: int
    is_debug_build: bool


class KernelWriter(BlockWriter):
    out: WaveEmitter

    def __init__(self, function: Function, level: int, shuffles: bool = False) -> None:
        self.function, self.shuffles = function, shuffles
        self.patterns = self.lower()
        self.pauses = insert_pauses(function)
        # Barriers come first, so that one comparison tells a wave at a barrier from one that polls.
        order = sorted(self.pauses, key=lambda block: self.pauses[block] is not Pause.BARRIER)
        self.states = {block: state for state, block in enumerate(order, 1)}
        self.barriers = sum(pause is Pause.BARRIER for pause in self.pauses.values())
        self.polls = self.barriers < len(self.pauses)
        self.idle = idle_waves(function) if self.barriers else {}
        placed = self.place()
        out = WaveEmitter(Module(_ATTRIBUTES), function.wave_size, function.wave_size, level)
        out.frame = Frame(function, self.pauses, placed, self._operands)
        super().__init__(out, function, placed)
        self.nodes = sum(map(len, placed.values()))
        out.gathers = self.nodes < _MOST_NODES_WITH_GATHERS
        out.windows = count()
        self._weighed_label, self._weighed_lines, self._weight = "", 0, 0
        out.releases = any(node.attr is Fence.RELEASE for node in function.nodes())

    def lower(self) -> dict[Node, Pattern]:
        tighten_loops(self.function)
        patterns = lower(self.function)
        extract_lane_loops(self.function, patterns)
        return patterns

    def place(self) -> dict[Block, list[Node]]:
        return schedule(self.function, self._operands, barriers_spill=True)

    def frame_bytes(self) -> int:
        return self.out.frame.size

    def _operands(self, node: Node) -> Sequence[Node]:
        if node not in self.patterns:
            return node.args
        return (probe_operands if node.op == "probe" else operands_of)(node, self.patterns[node])

    def write(self) -> KernelText:
        out = self.out
        self._write_dispatcher()
        self.write_blocks()
        out.module.define(ENTRY, f"i32 @{ENTRY}(ptr %group)", out.lines, _ALIGNED_STACK)
        return KernelText(
            str(out.module), self.frame_bytes(), self.polls, self.nodes, self.is_debug_build
        )

    def _write_dispatcher(self) -> None:
        """A round gives each wave a turn. Barriers open after a round in which no wave polled."""
        out = self.out
        out.start("entry")
        out.load_fields()
        out.do("%waiting = alloca i32\n%polling = alloca i1\n%budget = alloca i32")
        out.store(f"i32 {_TURNS_BEFORE_PAUSE}", "ptr %budget")
        out.do("%was_resumed = icmp ne i32 %resumed, 0\nbr label %round")
        out.start("round")
        out.do("%held = phi i1 [%was_resumed, %entry], [false, %settled]")
        out.do("%turns = phi i32 [%waves, %entry], [%still_waiting, %settled]")
        out.do("store i32 0, ptr %waiting\nstore i1 false, ptr %polling\nbr label %turn")
        out.start("turn")
        turn = "%place" if self.shuffles else "%wave"
        out.do(f"{turn} = phi i32 [0, %round], [%next_wave, %turn_over]")
        if self.shuffles:
            out.do(
                f"%wave = add {out.call('i32', 'sw_wave_in_turn', 'ptr %group', 'i32 %place')}, 0"
            )
        index = out.cast("zext", "i32 %wave", "i64")
        rows = out.binary("mul", out.cast("zext", out.field("scratch_bytes"), "i64"), out.width)
        for name, base, step in (
            ("frame", out.field("frames"), self.frame_bytes()),
            ("wave_scratch", out.field("scratch"), rows),
            ("state", out.member("states"), 4),
        ):
            out.do(f"%{name} = getelementptr i8, {base}, {out.binary('mul', index, step)}")
        self._write_resumption()
        out.start("turn_over")
        out.do(f"%next_wave = add i32 {turn}, 1")
        out.branch(out.test("ult", "i32 %next_wave", "i32 %turns"), "turn", "round_over")
        out.start("round_over")
        out.branch(
            out.load("i1", "ptr %polling") if self.polls else "i1 false", "SPINNING", "settled"
        )
        out.start("settled")
        out.do("%still_waiting = load i32, ptr %waiting")
        goes_on = out.test("ne", "i32 %still_waiting", 0) if self.barriers else "i1 false"
        out.branch(goes_on, "round", "FINISHED")
        for outcome in Outcome:
            out.start(outcome.name)
            out.do(f"ret i32 {outcome.value}")

    def _wait_at_barrier(self) -> None:
        """The next round goes only as far as the last wave that waits."""
        out = self.out
        turns = "i32 %waves" if self.shuffles else out.binary("add", "i32 %wave", 1)
        out.store(turns, "ptr %waiting", 4)
        out.do("br label %turn_over")

    def _end_wave(self) -> None:
        self.out.store(f"i32 {_ENDED}", "ptr %state", 4)
        self.out.do("br label %turn_over")

    def _write_resumption(self) -> None:
        out, first = self.out, self.label_of(self.function.blocks[0])
        if not self.pauses:
            out.do(f"br label %{first}")
            return
        state = out.load("i32", "ptr %state", 4)
        if self.polls:
            at_barrier = out.test("ult", out.binary("sub", state, 1), self.barriers)
            out.branch(out.binary("and", at_barrier, "i1 %held"), "stay", "resume")
            out.start("stay")
            self._wait_at_barrier()
            out.start("resume")
        cases = [f"i32 {number}, label %b{block.index}" for block, number in self.states.items()]
        out.do(f"switch {state}, label %turn_over [i32 0, label %{first} {' '.join(cases)}]")

    def label_of(self, block: Block) -> str:
        """Of a pause, as the block before it sees it."""
        reached = block in self.pauses and block is not self.block
        return f"pause{block.index}" if reached else super().label_of(block)

    def enter(self, block: Block) -> None:
        self.out.block = block

    def _write_pause(self, block: Block) -> None:
        out, pause = self.out, self.pauses[block]
        out.start(f"pause{block.index}")
        if pause is Pause.POLL:
            left = out.binary("sub", out.load("i32", "ptr %budget"), 1)
            out.store(left, "ptr %budget")
            out.branch(out.test("ne", left, 0), f"b{block.index}", f"yield{block.index}", True)
            out.start(f"yield{block.index}")
            out.store(f"i32 {_TURNS_BEFORE_PAUSE}", "ptr %budget")
        elif idle := self.idle.get(block):
            is_idle = out.cast("trunc", out.binary("lshr", f"i32 {idle}", "i32 %wave"), "i1")
            out.branch(is_idle, f"idle{block.index}", f"busy{block.index}")
            out.start(f"idle{block.index}")
            self._end_wave()
            out.start(f"busy{block.index}")
        out.store(f"i32 {self.states[block]}", "ptr %state", 4)
        if pause is Pause.BARRIER:
            self._wait_at_barrier()
        else:
            out.do("store i1 true, ptr %polling\nbr label %turn_over")

    def write_blocks(self) -> None:
        super().write_blocks()
        for block in self.pauses:
            self._write_pause(block)

    def before_exit(self, block: Block) -> None:
        if any(successor.index <= block.index for successor in block.successors):
            self._stop_if_asked()

    def after_node(self) -> None:
        """Splits a long basic block, as LLVM's time grows at least with its length squared."""
        out = self.out
        if out.label != self._weighed_label:
            self._weighed_label, self._weight = out.label, 0
        for line in out.lines[self._weighed_lines :]:
            self._weight += out.width if "@llvm.masked." in line else 1  # may become one per lane
        self._weighed_lines = len(out.lines)
        if self._weight > _HEAVIEST_BLOCK:
            self._stop_if_asked()  # a branch that LLVM cannot remove

    def _stop_if_asked(self) -> None:
        stop = self.out.load("i32", self.out.field("stop"), 4, "volatile ")
        self._stop_unless(self.out.test("eq", stop, 0))

    def _stop_unless(self, condition: str) -> None:
        self.out.go_on_if(condition, Outcome.STOPPED.name)

    def leave(self, block: Block) -> None:
        out = self.out
        if block.exit is Exit.BARRIER:
            out.do(f"br label %{self.label_of(block.successors[0])}")
        elif block.exit is Exit.END:
            self._end_wave()
        else:
            kind = FaultKind.TRAP if block.exit is Exit.TRAP else FaultKind.BAD_JUMP
            address = out.operand(block.condition) if block.condition else "i64 0"
            site = f"i32 {kind.value}", f"i32 {block.pc}", "i32 %wave", "i32 0"
            out.call("void", "sw_fault", "ptr %group", *site, address, traits="noreturn cold")
            out.do("unreachable")

    def effect(self, node: Node) -> None:
        if node.op == "loop":
            self._stop_unless(write_lane_loop(self.out, node, self.out.windows))
        else:
            self.out.effect(node, self.patterns.get(node))


def write_kernel(function: Function, gpu: Gpu, host: Host, shuffles: bool = False) -> KernelText:
    """Lowers a lifted kernel, and writes its optimised tier."""
    return KernelWriter(function, HOSTS.index(host) + 1, shuffles).write()

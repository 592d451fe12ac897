"""A kernel as one function that runs a workgroup: its waves take turns, from pause to pause."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import count
from typing import NamedTuple

from softwave.backends.cpu.accesses import AccessWriter, operands_of
from softwave.backends.cpu.atomics import write_atomic
from softwave.backends.cpu.frames import Frame, Pause, insert_pauses
from softwave.backends.cpu.lowering import lower
from softwave.backends.cpu.native_library import Group, Outcome
from softwave.backends.cpu.probes import probe_operands, write_probe
from softwave.backends.cpu.vectors import VectorEmitter
from softwave.backends.faults import FaultKind
from softwave.backends.llvm.module import Module
from softwave.backends.llvm.writer import LEAVES, BlockWriter
from softwave.lift.ir.access import Fence, Space
from softwave.lift.ir.graph import ACCESSES, INT1, Block, Exit, Function, Node
from softwave.lift.ir.inputs import GROUP_ID, IMAGE, LAUNCH, WAVE
from softwave.lift.passes.schedule import schedule
from softwave.lift.registers import is_vector

ENTRY = "run_group"
_ATTRIBUTES = 'nounwind "min-legal-vector-width"="512" "prefer-vector-width"="512"'
_FIELDS = {
    **dict.fromkeys(("launch", "lds", "scratch", "frames", "pages", "stop"), "ptr"),
    **dict.fromkeys(("waves", "lds_bytes", "scratch_bytes", "resumed"), "i32"),
    "image": "i64",
}
_ENDED = -1  # a wave's state is otherwise 0 at its start, or the number of a pause
_TURNS_BEFORE_PAUSE = 256
_MOST_NODES_WITH_GATHERS = 3000  # they are long, and a large kernel's translation is slow enough


class KernelText(NamedTuple):
    text: str
    frame_bytes: int
    may_spin: bool
    nodes: int
    stack_accesses: int


class WaveEmitter(VectorEmitter):
    """Knows the running workgroup and wave."""

    frame: Frame
    block: Block
    scratch = "ptr %wave_scratch"
    gathers: bool
    windows: Iterator[int]  # numbers the gathers from global memory

    def field(self, name: str) -> str:
        return f"{_FIELDS[name]} %{name}"

    def member(self, name: str, offset: int = 0) -> str:
        return self.offset("ptr %group", getattr(Group, name).offset + offset)

    def helper(self, result: str, name: str, access: Node, *more: str) -> str:
        mask = self.cast("zext", self.bits_of(access.args[1]), "i64")
        return self.call(
            result, name, "ptr %group", mask, f"i32 {access.attr.pc}", "i32 %wave", *more
        )

    def leaf(self, node: Node) -> str:
        if node.op == "launch_word":
            return self.load(node.type.name, self.offset(self.field("launch"), node.attr))
        if node.op != "input":
            return super().leaf(node)
        if node.attr is LAUNCH:
            return self.cast("ptrtoint", self.field("launch"), "i64")
        if node.attr in (WAVE, IMAGE):
            return f"{node.type} %{node.attr.name}"
        return self.load("i32", self.member("id", 4 * GROUP_ID.index(node.attr)))

    def _slot(self, owner: Node | int) -> str:
        return self.offset("ptr %frame", self.frame.slots[owner])

    def save(self, owner: Node | int, value: str) -> None:
        if value.startswith(f"<{self.width} x i1>"):
            value = self.cast("bitcast", value, f"i{self.width}")
        self.store(value, self._slot(owner), 8)

    def restore(self, owner: Node | int, node: Node) -> str:
        type_text = self.type_text(node.type, node.varying)
        stored = f"i{self.width}" if node.type is INT1 and node.varying else type_text
        return self.cast("bitcast", self.load(stored, self._slot(owner), 8), type_text)

    def bind(self, node: Node, operand: str) -> None:
        super().bind(node, operand)
        if node in self.frame.slots:
            self.save(node, operand)

    def fetch(self, node: Node) -> str:
        if node.op in LEAVES or self.frame.is_at_hand(node, self.block):
            return super().fetch(node)
        self.nearby[node] = self.restore(node, node)
        return self.nearby[node]


class _KernelWriter(BlockWriter):
    out: WaveEmitter

    def __init__(self, function: Function, level: int, shuffles: bool) -> None:
        self.shuffles = shuffles
        self.patterns = lower(function)
        self.pauses = insert_pauses(function)
        # Barriers come first, so that one comparison tells a wave at a barrier from one that polls.
        order = sorted(self.pauses, key=lambda block: self.pauses[block] is not Pause.BARRIER)
        self.states = {block: state for state, block in enumerate(order, 1)}
        self.barriers = sum(pause is Pause.BARRIER for pause in self.pauses.values())
        self.polls = self.barriers < len(self.pauses)
        placed = schedule(function, self._operands, barriers_spill=True)
        out = WaveEmitter(Module(_ATTRIBUTES), function.wave_size, function.wave_size, level)
        out.frame = Frame(function, self.pauses, placed, self._operands)
        super().__init__(out, function, placed)
        self.nodes = sum(map(len, placed.values()))
        out.gathers = self.nodes < _MOST_NODES_WITH_GATHERS
        out.windows = count()
        self.releases = any(node.attr is Fence.RELEASE for node in function.nodes())

    def _operands(self, node: Node) -> Sequence[Node]:
        if node not in self.patterns:
            return node.args
        return (probe_operands if node.op == "probe" else operands_of)(node, self.patterns[node])

    def write(self) -> KernelText:
        out = self.out
        self._write_dispatcher()
        self.write_blocks()
        out.module.define(ENTRY, f"i32 @{ENTRY}(ptr %group)", out.lines)
        spaces = [node.attr.space for node in self.function.nodes() if node.op in ACCESSES]
        on_stack = spaces.count(Space.SCRATCH)
        return KernelText(str(out.module), out.frame.size, self.polls, self.nodes, on_stack)

    def _write_dispatcher(self) -> None:
        """A round gives each wave a turn. Barriers open after a round in which no wave polled."""
        out = self.out
        out.start("entry")
        for name, type_text in _FIELDS.items():
            out.do(f"%{name} = load {type_text}, {out.member(name)}")
        out.do("%waiting = alloca i1\n%polling = alloca i1\n%budget = alloca i32")
        out.store(f"i32 {_TURNS_BEFORE_PAUSE}", "ptr %budget")
        out.do("%was_resumed = icmp ne i32 %resumed, 0\nbr label %round")
        out.start("round")
        out.do("%held = phi i1 [%was_resumed, %entry], [false, %settled]")
        out.do("store i1 false, ptr %waiting\nstore i1 false, ptr %polling\nbr label %turn")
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
            ("frame", out.field("frames"), out.frame.size),
            ("wave_scratch", out.field("scratch"), rows),
            ("state", out.member("states"), 4),
        ):
            out.do(f"%{name} = getelementptr i8, {base}, {out.binary('mul', index, step)}")
        self._write_resumption()
        out.start("turn_over")
        out.do(f"%next_wave = add i32 {turn}, 1")
        out.branch(out.test("ult", "i32 %next_wave", "i32 %waves"), "turn", "round_over")
        out.start("round_over")
        out.branch(
            out.load("i1", "ptr %polling") if self.polls else "i1 false", "SPINNING", "settled"
        )
        out.start("settled")
        out.branch(
            out.load("i1", "ptr %waiting") if self.barriers else "i1 false", "round", "FINISHED"
        )
        for outcome in Outcome:
            out.start(outcome.name)
            out.do(f"ret i32 {outcome.value}")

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
            out.do("store i1 true, ptr %waiting\nbr label %turn_over")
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
        out.store(f"i32 {self.states[block]}", "ptr %state", 4)
        out.store("i1 true", "ptr %waiting" if pause is Pause.BARRIER else "ptr %polling")
        out.do("br label %turn_over")

    def write_blocks(self) -> None:
        super().write_blocks()
        for block in self.pauses:
            self._write_pause(block)

    def before_exit(self, block: Block) -> None:
        if any(successor.index <= block.index for successor in block.successors):
            out, running = self.out, self.out.fresh("running")
            stop = out.load("i32", out.field("stop"), 4, "volatile ")
            out.branch(out.test("eq", stop, 0), running, Outcome.STOPPED.name, likely=True)
            out.start(running)

    def leave(self, block: Block) -> None:
        out = self.out
        if block.exit is Exit.BARRIER:
            out.do(f"br label %{self.label_of(block.successors[0])}")
        elif block.exit is Exit.END:
            out.store(f"i32 {_ENDED}", "ptr %state", 4)
            out.do("br label %turn_over")
        else:
            kind = FaultKind.TRAP if block.exit is Exit.TRAP else FaultKind.BAD_JUMP
            address = out.operand(block.condition) if block.condition else "i64 0"
            site = f"i32 {kind.value}", f"i32 {block.pc}", "i32 %wave", "i32 0"
            out.call("void", "sw_fault", "ptr %group", *site, address, traits="noreturn cold")
            out.do("unreachable")

    def effect(self, node: Node) -> None:
        out = self.out
        if node.op in ACCESSES:
            self._access(node)
        elif node.op == "fence":
            # x86 only lets a load pass an earlier store, which matters between threads.
            device = node.attr is Fence.DEVICE_ACQUIRE
            out.do("fence seq_cst" if device else 'fence syncscope("singlethread") seq_cst')
        elif node.op == "probe":
            write_probe(out, node, self.patterns.get(node))
        elif node.op == "clock":
            out.bind(node, out.call("i64", "sw_clock"))
        elif node.op == "get":
            out.bind(node, out.restore(node.attr, node))
        elif node.op == "set":
            out.save(node.attr, (out.wide if is_vector(node.attr) else out.operand)(node.args[0]))

    def _access(self, node: Node) -> None:
        out, access = self.out, node.attr
        if node.op == "atomic":
            out.bind(node, write_atomic(out, node))
            return
        if node.op == "load" and access.coherent and access.space in (Space.GLOBAL, Space.FLAT):
            out.do("fence seq_cst" if self.releases else 'fence syncscope("singlethread") seq_cst')
        AccessWriter(out, node, self.patterns.get(node)).write()


def write_kernel(function: Function, level: int, shuffles: bool = False) -> KernelText:
    return _KernelWriter(function, level, shuffles).write()

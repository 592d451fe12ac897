"""Writes the blocks of a wave for the optimised tier, and each of its regions as a function.

A region's function loops over the sub-waves. Its varying operands and then its results lie in rows
on its caller's stack, each with an element for every lane of the caller.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from itertools import accumulate

from softwave.arithmetic import align_up
from softwave.backends.cpu.counted_loops import find_counted_loops, last_count, vouch_for
from softwave.backends.cpu.effects import operands_of, write_effect
from softwave.backends.cpu.masks import MaskEmitter
from softwave.backends.cpu.native_library import GroupOutcome
from softwave.backends.cpu.region_copies import FIRST_LANE
from softwave.backends.cpu.scalar_accesses import (
    Checks,
    ScalarAccess,
    is_hoistable,
    is_scalar_access,
)
from softwave.backends.cpu.waves import (
    GROUP,
    ROW_ALIGNMENT,
    WAVE_NUMBER,
    WAVE_SCRATCH,
    WaveEmitter,
    group_member,
    keeps_running,
    load_bounds,
)
from softwave.backends.llvm.compiler import SIMPLIFIED
from softwave.backends.llvm.module import ALIGNED_LOOP
from softwave.backends.llvm.values import (
    FALSE,
    I1,
    I8,
    I32,
    I64,
    PTR,
    TRUE,
    LlvmType,
    LlvmValue,
    scalar_type,
)
from softwave.backends.llvm.writer import BlockWriter
from softwave.ir.analyses.schedule import schedule
from softwave.ir.flow import loops
from softwave.ir.graph import Block, Function, Node
from softwave.ir.inputs import PACKED
from softwave.ir.ops import Op

ALIGNED_STACK = "alignstack(64)"  # or LLVM lets spilled vectors straddle cache lines
_HEAVIEST_BLOCK = 1000  # in LLVM instructions
_STOPPED = GroupOutcome.STOPPED.name
_ROWS = PTR.local("rows")
# The parameters of a region's function, beside the group, the wave and the uniform operands.
_CALLER_ROWS, _CALLER_SCRATCH = PTR.local("caller_rows"), PTR.local("caller_scratch")
_CALLER_LANE, _STARTS = I32.local("caller_lane"), I64.local("starts")


def operands_at(width: int) -> Callable[[Node], Sequence[Node]]:
    """Returns what gives the values that a node's code uses, in a function of this width."""
    return operands_of if width > 1 else lambda node: node.args


def _parameters(region: Node) -> Sequence[Node]:
    return region.args[1 + len(region.region.inputs) :]


def _row_offsets(region: Node, lanes: int) -> list[int]:
    """Returns where each row starts, and then where the last ends."""
    values = (*_parameters(region), *region.region.function.results)
    sizes = (align_up(lanes * each.type.bits // 8, ROW_ALIGNMENT) for each in values)
    return [0, *accumulate(sizes)]


class WaveWriter(BlockWriter):
    """Writes a function that has a label for `GroupOutcome.STOPPED`."""

    out: WaveEmitter
    name: str  # of the LLVM function

    def __init__(self, out: WaveEmitter, function: Function, placed: dict[Block, list[Node]]):
        super().__init__(out, function, placed)
        self._counted = find_counted_loops(function) if out.width == 1 else []
        self._checks: dict[Node, Checks] = defaultdict(lambda: Checks(out.claim_bounds()))
        self._is_counted: dict[Block, LlvmValue] = {}  # by the latch
        self._last_counts: dict[Node, LlvmValue | None] = {}  # by the exit test

    def write_prologue(self) -> None:
        """Writes what must be in the function's first basic block."""
        if self.out.width == 1:
            self._hoist_bounds()
        if any(node.attr is PACKED for node in self.nodes):
            packable = self.out.load(I32, group_member(self.out, "packable"))
            self.out.store(packable, group_member(self.out, "packed"))
        regions = (node for node in self.nodes if node.op is Op.REGION)
        if size := max((_row_offsets(each, self.out.width)[-1] for each in regions), default=0):
            self.out.assign(_ROWS, f"alloca {I8}, {I32.constant(size)}, align {ROW_ALIGNMENT}")

    def _hoist_bounds(self) -> None:
        in_loops = set().union(*loops(self.function.blocks).values())
        for block in (each for each in self.function.blocks if each in in_loops):
            for node in self.placed[block]:
                if is_hoistable(node):
                    self._checks[node].hoisted = load_bounds(self.out, self._checks[node].entry)

    def write_node(self, node: Node) -> None:
        """Writes a node, and ends a long basic block: LLVM's time grows with its length squared."""
        if last := self._last_counts.get(node):
            self.out.bind(node, self.out.test("ne", self.out.operand(node.lhs), last))
        else:
            super().write_node(node)
        if self.out.body.block_weight > _HEAVIEST_BLOCK:
            self._stop_if_asked()  # a branch that LLVM cannot remove

    def effect(self, node: Node) -> None:
        if node.op is Op.REGION:
            self._run_region(node)
        elif self.out.width == 1 and is_scalar_access(node):
            access = ScalarAccess(self.out, node, self._checks[node])
            access.bind_parts(access.move())
        else:
            write_effect(self.out, node)

    def write_exit(self, block: Block) -> None:
        for loop in (each for each in self._counted if each.preheader is block):
            self._is_counted[loop.latch] = vouch_for(self.out, loop, self._checks)
            self._last_counts[loop.test] = last_count(self.out, loop)
        if block in self._is_counted:
            self._write_counted_latch(block)
            return
        if any(successor.index <= block.index for successor in block.successors):
            self._stop_if_asked()
        super().write_exit(block)

    def _write_counted_latch(self, block: Block) -> None:
        assert block.condition
        with self.out.unless(self._is_counted[block]):
            self._stop_if_asked()
        self.feed_phis(block)
        yes, no = map(self.target_of, block.successors)
        self.out.branch(self.out.operand(block.condition), yes, no, ALIGNED_LOOP)

    def _stop_if_asked(self) -> None:
        self.out.continue_if(keeps_running(self.out, self.out.field("stop")), _STOPPED)

    def _run_region(self, node: Node) -> None:
        out, body, parameters = self.out, node.region, _parameters(node)
        name, width = out.fresh(self.name + "."), body.function.wave_size
        offsets = _row_offsets(node, out.width)
        (_CompactedWriter if body.is_compacted else _RegionWriter)(out, node, offsets, name).write()
        for parameter, offset in zip(parameters, offsets, strict=False):
            out.store(out.wide(parameter), out.offset(_ROWS, offset), ROW_ALIGNMENT)
        every = I64.constant(sum(1 << first for first in range(0, out.width, width)))
        starts = out.mask_of(node.args[0]) if width == 1 or body.is_compacted else every
        context = GROUP, WAVE_NUMBER, WAVE_SCRATCH, out.first_lane()
        uniform = map(out.operand, node.args[1 : 1 + len(body.inputs)])
        rows = _ROWS if offsets[-1] else PTR.poison
        if body.is_compacted:  # so that a fault names the wave's own lane
            out.store(starts, group_member(out, "compacted"), 8)
        ended = out.call(I1, name, *context, rows, starts, *uniform, convention="fastcc")
        if body.is_compacted:
            out.store(I64.constant(0), group_member(out, "compacted"), 8)
        out.continue_if(ended, _STOPPED)
        for part in out.parts.get(node, ()):
            row = out.offset(_ROWS, offsets[len(parameters) + part.position])
            out.bind(part, out.load(out.type_of(part), row, ROW_ALIGNMENT))


class _RegionEmitter(MaskEmitter):
    inputs: dict[str, LlvmValue]

    def slot(self, owner: Node | int) -> LlvmValue:
        raise NotImplementedError("a region has no frame")

    def leaf(self, node: Node) -> LlvmValue:
        if node.op is Op.INPUT and node.input.name in self.inputs:
            return self.inputs[node.input.name]
        return super().leaf(node)

    def first_lane(self) -> LlvmValue:
        return self.binary("add", _CALLER_LANE, self.inputs[FIRST_LANE])

    def call_helper(self, result: LlvmType, name: str, node: Node, *more: LlvmValue) -> LlvmValue:
        member = group_member(self, "first_lane")
        self.store(self.first_lane(), member, 4)
        value = super().call_helper(result, name, node, *more)
        self.store(I32.constant(0), member, 4)
        return value


class _RegionWriter(WaveWriter):
    """Writes a function that returns whether it ran to its end, and was not stopped."""

    out: _RegionEmitter
    _lane: LlvmValue  # the sub-wave's first, among its caller's

    def __init__(self, caller: WaveEmitter, node: Node, offsets: list[int], name: str) -> None:
        function = node.region.function
        width = function.wave_size
        traits = caller.traits._replace(tests_order=not node.region.is_compacted)
        out = _RegionEmitter(caller.module, traits, width)
        out.claimed_bounds, out.frame_bytes = caller.claimed_bounds, caller.frame_bytes
        super().__init__(out, function, schedule(function, operands_at(width)))
        self.name, self._offsets, self._parameters = name, offsets, len(_parameters(node))
        self._uniform = {x.name: scalar_type(x.type).local(x.name) for x in node.region.inputs}

    def write(self) -> None:
        out = self.out
        out.start("entry")
        out.load_fields()
        self.write_prologue()
        with self._each_sub_wave() as self._lane:
            own = out.cast("trunc", self._lane, I32)
            out.inputs = {**self._uniform, FIRST_LANE: own}
            lane_bytes = out.binary("shl", self._lane, 2)
            out.assign(WAVE_SCRATCH, f"getelementptr i8, {_CALLER_SCRATCH}, {lane_bytes}")
            out.jump(self.label_of(self.function.blocks[0]))
            self.write_blocks()
        out.ret(TRUE)
        out.start(_STOPPED)
        out.ret(FALSE)
        context = GROUP, WAVE_NUMBER, _CALLER_SCRATCH, _CALLER_LANE, _CALLER_ROWS, _STARTS
        out.module.define(
            self.name,
            I1,
            [*context, *self._uniform.values()],
            out.body,
            prefix="internal fastcc",
            attributes=f"noinline {SIMPLIFIED if out.width == 1 else ALIGNED_STACK}",
        )

    def _each_sub_wave(self) -> AbstractContextManager[LlvmValue]:
        return self.out.each_lane(_STARTS)

    def _element(self, row: int, node: Node, lane: LlvmValue) -> LlvmValue:
        out, start = self.out, self.out.offset(_CALLER_ROWS, self._offsets[row])
        return out.offset(start, out.binary("mul", lane, node.type.bits // 8))

    def _take(self, row: int, node: Node) -> LlvmValue:
        return self.out.load(self.out.type_of(node), self._element(row, node, self._lane))

    def _give(self, row: int, node: Node) -> None:
        self.out.store(self.out.wide(node), self._element(row, node, self._lane))

    def write_node(self, node: Node) -> None:
        if node.op is Op.PARAM:
            self.out.bind(node, self._take(node.position, node))
        else:
            super().write_node(node)

    def leave(self, block: Block) -> None:
        """Only the last block ends the sub-wave, so the loop's latch follows."""
        for row, result in enumerate(self.function.results, self._parameters):
            self._give(row, result)


class _CompactedWriter(_RegionWriter):
    """Its one sub-wave has the lanes of `_STARTS`, and then copies of the first other lane."""

    _lanes: list[LlvmValue]

    @contextmanager
    def _each_sub_wave(self) -> Iterator[LlvmValue]:
        out, left, self._lanes = self.out, _STARTS, []
        other = out.intrinsic("cttz", out.binary("xor", _STARTS, -1), TRUE)
        for _ in range(out.width):
            first = out.intrinsic("cttz", left, FALSE)
            self._lanes.append(out.select(out.test("eq", left, 0), other, first))
            left = out.binary("and", left, out.binary("sub", left, 1))
        yield I64.constant(0)

    def _take(self, row: int, node: Node) -> LlvmValue:
        places = (self._element(row, node, lane) for lane in self._lanes)
        return self.out.assemble([self.out.load(scalar_type(node.type), x) for x in places])

    def _give(self, row: int, node: Node) -> None:
        out, values = self.out, self.out.wide(node)
        for at, lane in enumerate(self._lanes):
            out.store(out.extract(values, at), self._element(row, node, lane))

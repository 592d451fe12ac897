"""The baseline tier: bytecode (bytecode.py), and an interpreter that is made for that kernel.

LLVM and the driver compile each kind of operation only once, however long the kernel is, and the IR
goes through no passes. A wave is one warp that stays together: its threads meet around each access,
and none is cached, so lockstep and polling need no analysis.
"""

from __future__ import annotations

from collections.abc import Callable

from softwave.arithmetic import align_up
from softwave.backends.baseline.bytecode import FIRST_HANDLER, Control
from softwave.backends.baseline.handlers import HandlerWriter
from softwave.backends.cuda.accesses import ThreadAccess
from softwave.backends.cuda.bytecode import IN_POOL, WIDEST_ALIGNMENT, Bytecode
from softwave.backends.cuda.entry import (
    begin_kernel,
    finish_kernel,
    new_module,
    start_wave,
    write_timing,
)
from softwave.backends.cuda.lane_accesses import GLOBAL, Strength
from softwave.backends.cuda.parameters import BYTECODE, WARP
from softwave.backends.cuda.warps import END, LAUNCH_BLOCK, MemoryLayout, WarpEmitter
from softwave.backends.llvm.values import I1, I8, I32, I64, PTR, LlvmType, LlvmValue, array, integer
from softwave.ir.graph import Function, Node
from softwave.ir.ops import ACCESSES, Op
from softwave.ir.passes.dead_code import eliminate_dead_code
from softwave.ir.passes.phis import remove_trivial_phis

_MOST_FRAME_BYTES = 8 << 10  # some 2 GB on a large card
_CASE_BYTES = 12


class _InterpreterEmitter(WarpEmitter, HandlerWriter):
    _frame: LlvmValue
    _code: LlvmValue
    _pool_end: LlvmValue

    def _stored_type(self, type: LlvmType) -> LlvmType:
        return type.with_element(I32 if type.element is I1 else integer(type.bits))

    def _alignment(self, type: LlvmType) -> int:
        return min(type.bits // 8 * max(type.lanes, 1), WIDEST_ALIGNMENT)

    def save(self, owner: Node, value: LlvmValue) -> None:
        opcode = "zext" if value.type.element is I1 else "bitcast"
        stored = self.cast(opcode, value, self._stored_type(value.type).element)
        self.store(stored, self.offset(self._frame, self._read(I32)), self._alignment(stored.type))

    def restore(self, owner: Node, like: Node) -> LlvmValue:
        return self._fetch(self._read(I32), self.type_of(like), like.varying)

    def _fetch(self, slot: LlvmValue, type: LlvmType, varying: bool = False) -> LlvmValue:
        stored, address = self._stored_type(type), self.offset(self._frame, slot)
        if not varying:
            constant = self.offset(self._pool_end, self.binary("sub", I32.constant(IN_POOL), slot))
            address = self.select(self.cast("trunc", slot, I1), constant, address)
        value = self.load(stored, address, self._alignment(stored))
        return self.cast("trunc" if type.element is I1 else "bitcast", value, type.element)

    def operation(self, node: Node, values: list[LlvmValue], result: LlvmType) -> LlvmValue:
        if node.op not in (Op.FNEG, Op.FABS):
            return super().operation(node, values, result)
        # The card's own would quiet a NaN.
        bits, sign = self.cast("bitcast", values[0], integer(result.bits)), 1 << result.bits - 1
        opcode, mask = ("xor", sign) if node.op is Op.FNEG else ("and", sign - 1)
        return self.cast("bitcast", self.binary(opcode, bits, mask), result)

    def _launch_block(self) -> LlvmValue:
        return LAUNCH_BLOCK

    def _effect(self, node: Node) -> None:
        if node.op not in ACCESSES:
            write_timing(self, node)
            return
        self.meet()
        ThreadAccess(self, node, Strength.SYSTEM, 1, self._number).write(outlined=False)
        self.meet()

    # Each of these returns the address of the next operation, unless the thread ends.

    def _jump(self) -> LlvmValue:
        return self.offset(self._code, self.binary("shl", self._read(I32), 2))

    def _barrier(self) -> LlvmValue:
        self.assembly("bar.sync 0;")
        return self._jump()

    def _unless(self) -> LlvmValue:
        holds, target = self._fetch(self._read(I32), I1), self._jump()
        return self.select(holds, self.offset(self._operation, self._bytes_read), target)

    def _switch(self) -> LlvmValue:
        """Searches the cases in turn."""
        slot, size, count, default = (self._read(I32) for _ in range(4))
        [value] = self.either(
            self.test("eq", size, 8),
            lambda: [self._fetch(slot, I64)],
            lambda: [self.cast("zext", self._fetch(slot, I32), I64)],
        )
        unused = self.cast(
            "zext", self.binary("sub", I32.constant(64), self.binary("shl", size, 3)), I64
        )
        value = self.binary("and", value, self.binary("lshr", I64.constant(-1), unused))
        cases, before = self.offset(self._operation, self._bytes_read), self.label
        self.jump("search")
        self.start("search")
        number = self.phi((I32.constant(0), before))
        self.branch(self.test("eq", number.value, count), "found", "compare")
        self.start("compare")
        case = self.offset(cases, self.binary("mul", number.value, _CASE_BYTES))
        target = self.load(I32, self.offset(case, 8), 4)
        number.add(self.binary("add", number.value, 1), "compare")
        self.branch(self.test("eq", self.load(I64, case, 4), value), "found", "search")
        self.start("found")
        word = self.phi((default, "search"), (target, "compare")).value
        return self.offset(self._code, self.binary("shl", word, 2))

    def _end(self) -> None:
        self.jump(END)

    def _fault(self) -> None:
        kind, pc, slot = (self._read(I32) for _ in range(3))
        address = self.select(self.test("eq", slot, 0), I64.constant(0), self._fetch(slot, I64))
        self.fault(kind, pc, address)

    def write(self, code: Bytecode, size: int, has_partial_groups: bool) -> None:
        definition = f"addrspace(1) externally_initialized global [{size} x i8] undef, align 8"
        self._code = self.module.variable(BYTECODE, definition, GLOBAL.number)
        begin_kernel(self)
        self._frame = self.alloca(array(align_up(code.frame_bytes, 8), I8), WIDEST_ALIGNMENT)
        self._pool_end = self.cast("addrspacecast", self.offset(self._code, size), PTR)
        start_wave(self, "first", has_partial_groups)
        self.start("first")
        self.jump("dispatch")
        self.start("dispatch")
        current = self.phi((self._code, "first"))
        self._operation = current.value
        controls: dict[int, Callable[[], LlvmValue | None]] = {
            Control.JUMP: self._jump,
            Control.BARRIER: self._barrier,
            Control.UNLESS: self._unless,
            Control.SWITCH: self._switch,
            Control.END: self._end,
            Control.FAULT: self._fault,
        }
        handlers = dict(enumerate(code.handlers, FIRST_HANDLER))
        labels = {int(number): f"operation{number:d}" for number in (*controls, *handlers)}
        self.switch(self.load(I32, current.value, 4), END, labels)
        for number, label in labels.items():
            if number in handlers:
                following: LlvmValue | None = self._write_handler(label, handlers[number])
            else:
                self._begin(label)
                following = controls[number]()
            if following:
                current.add(following, self.label)
                self.jump("dispatch")


def prune(function: Function) -> None:
    """Is all the passes that the baseline tier's IR goes through."""
    eliminate_dead_code(function)
    remove_trivial_phis(function)  # or no address would seem the same in each iteration


def write_baseline(
    function: Function, layout: MemoryLayout, most_waves: int, has_partial_groups: bool
) -> tuple[str, bytes] | None:
    """Returns an LLVM module and the contents of its `BYTECODE`, unless too much is live."""
    width = function.wave_size // WARP
    code = Bytecode(function, width)
    if code.frame_bytes > _MOST_FRAME_BYTES:
        return None
    data = code.to_bytes()
    out = _InterpreterEmitter(new_module(), width, function.wave_size, layout.seeing(function))
    out.write(code, len(data), has_partial_groups)
    return finish_kernel(out, most_waves * WARP), data

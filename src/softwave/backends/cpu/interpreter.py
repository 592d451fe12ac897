"""The baseline tier: bytecode (bytecode.py), and an interpreter that is made for that kernel.

LLVM is slow over wide vectors, and here it compiles each kind of operation only once, however long
the kernel is. The interpreter is a loop around a switch, which runs operations until it meets one
that directs the wave. Those, and the turns that a workgroup's waves take, are native/baseline.c's.
"""

from __future__ import annotations

from collections.abc import Sequence

from softwave.backends.baseline.bytecode import FIRST_HANDLER, Handler
from softwave.backends.baseline.handlers import HandlerWriter
from softwave.backends.cpu.broadcasts import may_hide_yields
from softwave.backends.cpu.bytecode import Bytecode
from softwave.backends.cpu.effects import write_effect
from softwave.backends.cpu.host import Host
from softwave.backends.cpu.kernel import ENTRY, KernelModule, kernel_traits
from softwave.backends.cpu.waves import FRAME, GROUP, WAVE_NUMBER, WAVE_SCRATCH, WaveEmitter
from softwave.backends.llvm.instructions import InstructionWriter
from softwave.backends.llvm.module import LlvmModule
from softwave.backends.llvm.values import I32, PTR, LlvmValue
from softwave.codeobject.code_object import Kernel
from softwave.ir.graph import Function, Node
from softwave.ir.passes.dead_code import eliminate_dead_code
from softwave.ir.passes.phis import remove_trivial_phis
from softwave.ir.passes.pipeline import optimise
from softwave.lift.lifter import lift
from softwave.lift.probes import Instrumentation
from softwave.lift.variant import Variant
from softwave.targets import Gpu

_MOST_OPTIMISED_NODES = 40_000  # as lifted; the passes take a second over them
_INTERPRET = "interpret"
_FIRST_OPERATION = PTR.local("first")


class _InterpreterEmitter(WaveEmitter, HandlerWriter):
    """Writes the function that runs operations from a given one on, and returns the next."""

    def site_of(self, node: Node) -> LlvmValue:
        return self._number

    def slot(self, owner: Node | int) -> LlvmValue:
        return self.offset(FRAME, self._read(I32))

    def _effect(self, node: Node) -> None:
        write_effect(self, node)

    def _launch_block(self) -> LlvmValue:
        return self.field("launch")

    def write(self, handlers: Sequence[Handler]) -> None:
        self.start("entry")
        self.load_fields()
        self.jump("dispatch")
        self.start("dispatch")
        current = self.phi((_FIRST_OPERATION, "entry"))
        self._operation = current.value
        labels = {FIRST_HANDLER + index: f"handler{index}" for index in range(len(handlers))}
        self.switch(self.load(I32, current.value, 4), "control", labels)
        self.start("control")
        self.ret(current.value)
        for label, handler in zip(labels.values(), handlers, strict=True):
            current.add(self._write_handler(label, handler), self.label)
            self.jump("dispatch")
        parameters = GROUP, WAVE_NUMBER, FRAME, WAVE_SCRATCH, _FIRST_OPERATION
        self.module.define(_INTERPRET, PTR, parameters, self.body, prefix="internal")


def lift_for_baseline(
    kernel: Kernel, gpu: Gpu, variant: Variant, instrumentation: Instrumentation | None
) -> tuple[Function, bool]:
    """Returns the IR, and whether it is raw: so large that it has been spared most passes.

    Observers are given the same IR in every tier, and waves yield to each other in all.
    """
    is_raw = False

    def passes(function: Function) -> None:
        nonlocal is_raw
        if is_raw := function.serials > _MOST_OPTIMISED_NODES and not instrumentation:
            eliminate_dead_code(function)
            remove_trivial_phis(function)  # or no address would seem the same in each iteration
            is_raw = not may_hide_yields(function)
        if not is_raw:
            optimise(function)

    return lift(kernel, gpu, variant, instrumentation, passes), is_raw


def write_baseline(
    function: Function, gpu: Gpu, host: Host, code: Bytecode | None = None
) -> KernelModule:
    """Writes the interpreter for a kernel's bytecode, and an entry that runs a workgroup in it."""
    code = code or Bytecode(function)
    module = LlvmModule(f"nounwind {host.function_attributes}")
    traits = kernel_traits(function, gpu, host, gathers=False)
    _InterpreterEmitter(module, traits).write(code.handlers)
    data = code.words.tobytes()
    escaped = "\\" + data.hex("\\")
    words = module.variable(
        "bytecode", f'private constant [{len(data)} x i8] c"{escaped}", align 4'
    )
    out = InstructionWriter(module)
    out.start("entry")
    arguments = GROUP, LlvmValue(PTR, f"@{_INTERPRET}"), words, I32.constant(code.frame_bytes)
    out.ret(out.call(I32, "sw_run_baseline", *arguments))
    module.define(ENTRY, I32, [GROUP], out.body)
    return KernelModule(str(module), code.frame_bytes, code.may_spin, False)

"""What a thread knows of its launch, and how it reports a fault."""

from __future__ import annotations

from typing import NamedTuple

from softwave.backends.cuda.lane_accesses import GLOBAL, LOCAL, SHARED
from softwave.backends.cuda.parameters import TRAILER_FIELDS, Report, trailer_offset
from softwave.backends.cuda.threads import ThreadEmitter
from softwave.backends.faults import FaultKind
from softwave.backends.llvm.module import LIKELY, LlvmModule
from softwave.backends.llvm.values import (
    I32,
    I64,
    PTR,
    LlvmType,
    LlvmValue,
    integer,
    parameters_for,
    pointer,
    scalar_type,
)
from softwave.ir.graph import Function, Node
from softwave.ir.inputs import GROUP_ID, IMAGE, LAUNCH, WAVE
from softwave.ir.ops import Op

LAUNCH_BLOCK, SCRATCH = PTR.local("launch"), PTR.local("scratch")
CONTEXT = (LAUNCH_BLOCK, SCRATCH)  # what a function needs to stand in for the kernel
# Where the segments start: in their own state spaces, and among generic addresses.
SCRATCH_LOCAL, SCRATCH_GENERIC = I64.local("scratch_local"), I64.local("scratch_generic")
LDS_SHARED, LDS_GENERIC = I32.local("lds_shared"), I64.local("lds_generic")
END = "end"  # the label at which the thread exits
_REPORT_FAULT = "report_fault"


class MemoryLayout(NamedTuple):
    """What a translation assumes about the memory of its launches."""

    launch_bytes: int
    scratch_bytes: int  # of each lane
    static_lds_bytes: int
    guards: int  # how many ranges of peers' memory end the arguments
    exposes_launch: bool  # the launch block's address is used, and that is no global address
    spare_shared_bytes: int  # that a block may have beside the largest LDS
    scratch_rows: int = 0  # the threads of a block, if scratch is rows of dwords in shared memory
    is_tiered: bool = False  # a launch may begin in the baseline tier, and so goes in slices

    def seeing(self, function: Function) -> MemoryLayout:
        """Returns it with `exposes_launch` as the function has it."""
        inputs = (node.input for node in function.nodes() if node.op is Op.INPUT)
        return self._replace(exposes_launch=any(each is LAUNCH for each in inputs))


class WarpEmitter(ThreadEmitter):
    """Writes a function that has `CONTEXT`."""

    def __init__(
        self, module: LlvmModule, width: int, wave_size: int, layout: MemoryLayout
    ) -> None:
        super().__init__(module, width, wave_size)
        self.layout = layout
        self._lds = module.variable(
            "lds", "external addrspace(3) global [0 x i8], align 16", SHARED.number
        )

    def _alike(self) -> WarpEmitter:
        return WarpEmitter(self.module, self.width, self.wave_size, self.layout)

    def for_function(self) -> WarpEmitter:
        """Begins another function, whose first parameters are to be `CONTEXT`."""
        inner = self._alike()
        inner.start("entry")
        inner.find_segments()
        return inner

    def find_segments(self) -> None:
        self.assign(SCRATCH_GENERIC, f"ptrtoint {SCRATCH} to i64")
        local = self.cast("addrspacecast", SCRATCH, pointer(LOCAL.number))
        self.assign(SCRATCH_LOCAL, f"ptrtoint {local} to i64")
        self.assign(LDS_SHARED, f"ptrtoint {self._lds} to i32")
        self.assign(LDS_GENERIC, f"ptrtoint ptr addrspacecast ({self._lds} to ptr) to i64")

    def shared_scratch(self, offset: LlvmValue) -> LlvmValue:
        """Returns the shared address of a byte of the thread's scratch."""
        threads = self.layout.scratch_rows
        size = self.layout.scratch_bytes * threads
        definition = f"internal addrspace(3) global [{size} x i8] undef, align 16"
        rows = self.cast("ptrtoint", self.module.variable("rows", definition, SHARED.number), I32)
        own = self.binary("add", rows, self.binary("shl", self.special("tid.x"), 2))
        row = self.binary("mul", self.binary("and", offset, -4), threads)
        return self.binary("add", own, self.binary("or", row, self.binary("and", offset, 3)))

    def launch_word(self, type: LlvmType, offset: int) -> LlvmValue:
        return self.load(type, self.offset(LAUNCH_BLOCK, offset), min(offset & -offset or 8, 8))

    def trailer(self, name: str) -> LlvmValue:
        bits, offset = TRAILER_FIELDS[name]
        return self.launch_word(integer(bits), trailer_offset(self.layout.launch_bytes) + offset)

    def group_id(self, axis: str) -> LlvmValue:
        own = self.special(f"ctaid.{axis}")
        if axis == "x" and not self.layout.is_tiered:
            return own
        return self.binary("add", own, self.trailer(f"first_{axis}"))

    def wave_number(self) -> LlvmValue:
        return self.binary("lshr", self.special("tid.x"), self.threads.bit_length() - 1)

    def meet(self) -> None:
        """Waits for the wave's other threads, and orders their accesses around this point."""
        self.assembly("bar.warp.sync -1;")

    def from_first_thread(self, value: LlvmValue) -> LlvmValue:
        """Makes the wave's threads agree on a scalar."""
        return self.from_thread(value, I32.constant(0))

    def leaf(self, node: Node) -> LlvmValue:
        if node.op is Op.LAUNCH_WORD:
            return self.launch_word(scalar_type(node.type), node.position)
        if node.op is not Op.INPUT:
            return super().leaf(node)
        if node.input is LAUNCH:
            return self.cast("ptrtoint", LAUNCH_BLOCK, I64)
        if node.input is WAVE:
            return self.wave_number()
        if node.input is IMAGE:
            return self.trailer("image")
        return self.group_id("xyz"[GROUP_ID.index(node.input)])

    def assembly(self, text: str) -> None:
        self.do(f'call void asm sideeffect "{text}", "~{{memory}}"() convergent')

    def report(self, field: str, value: LlvmValue) -> None:
        """Writes a field of the `Report` that the host reads."""
        record = self.cast("inttoptr", self.trailer("report"), pointer(GLOBAL.number))
        self.store(value, self.offset(record, getattr(Report, field).offset), 4, volatile=True)

    def fault(self, kind: LlvmValue, pc: LlvmValue, address: LlvmValue) -> None:
        """Ends the thread, as a real trap would end every use of the card in this process.

        Each place has an exit of its own. The driver would take a common one for where the threads
        reconverge, and leave them apart until then.
        """
        arguments = kind, pc, address
        if _REPORT_FAULT not in self.module:
            inner, parameters = self._alike(), parameters_for(arguments)
            inner._report_fault(*parameters)
            inner.define_local(_REPORT_FAULT, inner.return_all([]), [LAUNCH_BLOCK, *parameters])
        self.call_local(_REPORT_FAULT, [], LAUNCH_BLOCK, *arguments)
        self.assembly(f"exit; // {self.label}")
        self.do("unreachable")

    def fault_if(
        self, condition: LlvmValue, kind: FaultKind, pc: LlvmValue, address: LlvmValue
    ) -> None:
        failed, on = self.fresh("failed"), self.fresh("on")
        self.branch(self.binary("xor", condition, 1), on, failed, LIKELY)
        self.start(failed)
        self.fault(I32.constant(kind.value), pc, address)
        self.start(on)

    def _report_fault(self, kind: LlvmValue, pc: LlvmValue, address: LlvmValue) -> None:
        """The launch's first faulting thread tells the host."""
        self.start("entry")
        claim = self.module.variable("claim", "internal addrspace(1) global i32 0", GLOBAL.number)
        claimed = self.atomic("xchg", claim, I32.constant(1), "monotonic")
        with self.unless(self.test("ne", claimed, 0)):
            first_lane = self.binary("mul", self.wave_number(), self.wave_size)
            workitem = self.binary("or", first_lane, self.extract(self.lane_numbers(), 0))
            self.report("workitem", workitem)
            for axis in "xyz":
                self.report(axis, self.group_id(axis))
            self.report("kernel", self.trailer("number"))
            self.report("address", address)
            self.report("pc", pc)
            self.assembly("fence.acq_rel.sys;")
            self.report("kind", kind)
        self.announce_fault()

    # The threads of one warp never wait for any that has ended, so only pairs.py needs these.

    def open_roll(self) -> None:
        """Prepares for roll calls, as the kernel begins."""

    def call_roll(self) -> None:
        """Ends the wave if one of its threads has faulted."""

    def announce_fault(self) -> None:
        """Tells the next roll call of this thread's fault."""

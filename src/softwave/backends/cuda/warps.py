"""What a thread knows of its launch, and how it reports a fault."""

from __future__ import annotations

from typing import NamedTuple

from softwave.backends.cuda.lane_accesses import GLOBAL, LOCAL, SHARED
from softwave.backends.cuda.parameters import TRAILER_FIELDS, Report, trailer_offset
from softwave.backends.cuda.threads import ThreadEmitter
from softwave.backends.faults import FaultKind
from softwave.backends.llvm.module import LlvmModule
from softwave.backends.llvm.values import (
    I32,
    I64,
    PTR,
    LlvmType,
    LlvmValue,
    integer,
    pointer,
    scalar_type,
)
from softwave.ir.graph import Node
from softwave.ir.inputs import GROUP_ID, IMAGE, LAUNCH, WAVE
from softwave.ir.ops import Op

LAUNCH_BLOCK, SCRATCH = PTR.local("launch"), PTR.local("scratch")
CONTEXT = (LAUNCH_BLOCK, SCRATCH)  # what a function needs to stand in for the kernel
# Where the segments start: in their own state spaces, and among generic addresses.
SCRATCH_LOCAL, SCRATCH_GENERIC = I64.local("scratch_local"), I64.local("scratch_generic")
LDS_SHARED, LDS_GENERIC = I32.local("lds_shared"), I64.local("lds_generic")
FAULT, END = "fault", "end"  # labels: a fault is reported, and the thread exits


class MemoryLayout(NamedTuple):
    """What a translation assumes about the memory of its launches."""

    launch_bytes: int
    scratch_bytes: int  # of each lane
    static_lds_bytes: int
    guards: int  # how many ranges of peers' memory end the arguments
    exposes_launch: bool  # the launch block's address is used, and that is no global address
    has_spare_shared: bool  # a block may have more shared memory than any workgroup's LDS


class _FaultSite(NamedTuple):
    label: str
    kind: LlvmValue
    pc: LlvmValue
    address: LlvmValue


class WarpEmitter(ThreadEmitter):
    """Writes a function that has `CONTEXT`."""

    def __init__(
        self, module: LlvmModule, width: int, wave_size: int, layout: MemoryLayout
    ) -> None:
        super().__init__(module, width, wave_size)
        self.layout = layout
        self._fault_sites: list[_FaultSite] = []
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

    def launch_word(self, type: LlvmType, offset: int) -> LlvmValue:
        return self.load(type, self.offset(LAUNCH_BLOCK, offset), min(offset & -offset or 8, 8))

    def trailer(self, name: str) -> LlvmValue:
        bits, offset = TRAILER_FIELDS[name]
        return self.launch_word(integer(bits), trailer_offset(self.layout.launch_bytes) + offset)

    def group_id(self, axis: str) -> LlvmValue:
        own = self.special(f"ctaid.{axis}")
        return own if axis == "x" else self.binary("add", own, self.trailer(f"first_{axis}"))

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

    def note_fault(self, kind: FaultKind, pc: LlvmValue, address: LlvmValue) -> None:
        """Says what the branch to `FAULT` that comes next is to report."""
        self._fault_sites.append(_FaultSite(self.label, I32.constant(kind.value), pc, address))

    def fault_if(
        self, condition: LlvmValue, kind: FaultKind, pc: LlvmValue, address: LlvmValue
    ) -> None:
        self.note_fault(kind, pc, address)
        self.continue_if(self.binary("xor", condition, 1), FAULT)

    def write_fault_report(self) -> None:
        """Writes the block `FAULT`, in which the launch's first faulting thread tells the host.

        It goes on to `END`, as a real trap would end every use of the card in this process.
        """
        if not (sites := self._fault_sites):
            return
        self.start(FAULT)
        kind = self.phi(*((site.kind, site.label) for site in sites)).value
        pc = self.phi(*((site.pc, site.label) for site in sites)).value
        address = self.phi(*((site.address, site.label) for site in sites)).value
        first_lane = self.binary("mul", self.wave_number(), self.wave_size)
        workitem = self.binary("or", first_lane, self.extract(self.lane_numbers(), 0))
        claim = self.module.variable("claim", "internal addrspace(1) global i32 0", GLOBAL.number)
        claimed = self.atomic("xchg", claim, I32.constant(1), "monotonic")
        self.branch(self.test("eq", claimed, 0), "first_fault", END)
        self.start("first_fault")
        self.report("workitem", workitem)
        for axis in "xyz":
            self.report(axis, self.group_id(axis))
        self.report("kernel", self.trailer("number"))
        self.report("address", address)
        self.report("pc", pc)
        self.assembly("fence.acq_rel.sys;")
        self.report("kind", kind)
        self.jump(END)

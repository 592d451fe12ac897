"""What a thread knows of its launch, and how it reports a fault."""

from __future__ import annotations

from softwave.backends.cuda.parameters import TRAILER_FIELDS, WARP, Report, trailer_offset
from softwave.backends.cuda.threads import ThreadEmitter
from softwave.backends.faults import FaultKind
from softwave.ir.graph import Node
from softwave.ir.inputs import GROUP_ID, IMAGE, LAUNCH, WAVE

_LAUNCH = "ptr %launch"
CONTEXT = (_LAUNCH, "ptr %scratch")  # what a function needs to stand in for the kernel


class WarpEmitter(ThreadEmitter):
    """Knows the launch."""

    launch_bytes: int
    scratch_bytes: int
    static_lds_bytes: int
    guards: int  # how many ranges of peers' memory end the arguments
    exposes_launch: bool  # its address is used, and that is no global address
    faults: list[tuple[str, ...]]

    def for_function(self) -> WarpEmitter:
        """An emitter for a function that has the parameters CONTEXT."""
        inner = WarpEmitter(self.module, self.width, self.wave_size)
        inner.launch_bytes, inner.scratch_bytes = self.launch_bytes, self.scratch_bytes
        inner.static_lds_bytes, inner.exposes_launch = self.static_lds_bytes, self.exposes_launch
        inner.guards, inner.faults = self.guards, []
        inner.start("entry")
        inner.find_segments()
        return inner

    def find_segments(self) -> None:
        self.do("%scratch_generic = ptrtoint ptr %scratch to i64")
        local = self.cast("addrspacecast", "ptr %scratch", "ptr addrspace(5)")
        self.do(f"%scratch_local = ptrtoint {local} to i64")
        self.do("%lds_shared = ptrtoint ptr addrspace(3) @lds to i32")
        self.do("%lds_generic = ptrtoint ptr addrspacecast (ptr addrspace(3) @lds to ptr) to i64")

    def launch_word(self, type_text: str, offset: int) -> str:
        return self.load(type_text, self.offset(_LAUNCH, offset), min(offset & -offset or 8, 8))

    def trailer(self, name: str) -> str:
        type_text, offset = TRAILER_FIELDS[name]
        return self.launch_word(type_text, trailer_offset(self.launch_bytes) + offset)

    def group_id(self, axis: str) -> str:
        own = self.special(f"ctaid.{axis}")
        return own if axis == "x" else self.binary("add", own, self.trailer(f"first_{axis}"))

    def leaf(self, node: Node) -> str:
        if node.op == "launch_word":
            return self.launch_word(node.type.name, node.attr)
        if node.op != "input":
            return super().leaf(node)
        if node.attr is LAUNCH:
            return self.cast("ptrtoint", _LAUNCH, "i64")
        if node.attr is WAVE:
            return self.binary("lshr", self.special("tid.x"), 5)
        if node.attr is IMAGE:
            return self.trailer("image")
        return self.group_id("xyz"[GROUP_ID.index(node.attr)])

    def report(self, field: str, value: str) -> None:
        record = self.cast("inttoptr", self.trailer("report"), "ptr addrspace(1)")
        self.store(value, self.offset(record, getattr(Report, field).offset), 4, "volatile ")

    def note_fault(self, kind: FaultKind, pc: str, address: str) -> None:
        """The branch to the label `fault` must follow."""
        self.faults.append((self.label, f"i32 {kind.value}", pc, address))

    def fault_if(self, condition: str, kind: FaultKind, pc: str, address: str) -> None:
        self.note_fault(kind, pc, address)
        self.go_on_if(self.binary("xor", condition, 1), "fault")

    def assembly(self, text: str) -> None:
        self.do(f'call void asm sideeffect "{text}", "~{{memory}}"() convergent')

    def write_fault_report(self) -> None:
        """It goes on to the label `end`, where the thread exits.

        A real trap would end every use of the card in this process.
        """
        self.start("fault")
        labels, *columns = zip(*self.faults, strict=True)
        kind, pc, address = (self.phi(*zip(column, labels, strict=True)) for column in columns)
        thread = self.special("tid.x")
        wave = self.binary("mul", self.binary("and", thread, -WARP), self.width)
        self.module.definitions["claim"] = "@claim = internal addrspace(1) global i32 0"
        claimed = self.emit("i32", "atomicrmw xchg ptr addrspace(1) @claim, i32 1 monotonic")
        self.branch(self.test("eq", claimed, 0), "first_fault", "end")
        self.start("first_fault")
        self.report("workitem", self.binary("or", wave, self.binary("and", thread, WARP - 1)))
        for axis in "xyz":
            self.report(axis, self.group_id(axis))
        self.report("kernel", self.trailer("number"))
        self.report("address", address)
        self.report("pc", pc)
        self.assembly("fence.acq_rel.sys;")
        self.report("kind", kind)
        self.do("br label %end")

"""What one wave does: its inputs, its frame and its effects."""

from __future__ import annotations

from collections.abc import Iterator

from softwave.backends.cpu.accesses import AccessWriter
from softwave.backends.cpu.atomics import write_atomic
from softwave.backends.cpu.frames import Frame
from softwave.backends.cpu.lowering import Pattern
from softwave.backends.cpu.probes import write_probe
from softwave.backends.cpu.vectors import VectorEmitter
from softwave.backends.llvm.writer import LEAVES
from softwave.ir.access import Fence, Space
from softwave.ir.graph import ACCESSES, INT1, Block, Node
from softwave.ir.inputs import GROUP_ID, IMAGE, LAUNCH, WAVE
from softwave.lift.registers import is_vector

_FIELDS = {
    **dict.fromkeys(("launch", "lds", "scratch", "frames", "pages", "stop"), "ptr"),
    **dict.fromkeys(("waves", "lds_bytes", "scratch_bytes", "resumed"), "i32"),
    "image": "i64",
}


class WaveEmitter(VectorEmitter):
    """Knows the running workgroup and wave."""

    frame: Frame
    block: Block
    scratch = "ptr %wave_scratch"
    gathers = False
    releases: bool  # whether the kernel has a release fence
    windows: Iterator[int]  # numbers the global accesses that follow no pattern

    def load_fields(self) -> None:
        for name, type_text in _FIELDS.items():
            self.do(f"%{name} = load {type_text}, {self.member(name)}")

    def field(self, name: str) -> str:
        return f"{_FIELDS[name]} %{name}"

    def site_of(self, node: Node) -> str:
        return f"i32 {node.attr.site if node.op == 'probe' else node.attr.pc}"

    def helper(self, result: str, name: str, access: Node, *more: str) -> str:
        mask = self.cast("zext", self.bits_of(access.args[1]), "i64")
        return self.call(result, name, "ptr %group", mask, self.site_of(access), "i32 %wave", *more)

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

    def slot(self, owner: Node | int) -> str:
        return self.offset("ptr %frame", self.frame.slots[owner])

    def save(self, owner: Node | int, value: str) -> None:
        if value.startswith(f"<{self.width} x i1>"):
            value = self.cast("bitcast", value, f"i{self.width}")
        self.store(value, self.slot(owner), 8)

    def restore(self, owner: Node | int, node: Node) -> str:
        type_text = self.type_text(node.type, node.varying)
        stored = f"i{self.width}" if node.type is INT1 and node.varying else type_text
        return self.cast("bitcast", self.load(stored, self.slot(owner), 8), type_text)

    def bind(self, node: Node, operand: str) -> None:
        super().bind(node, operand)
        if node in self.frame.slots:
            self.save(node, operand)

    def fetch(self, node: Node) -> str:
        if node.op in LEAVES or self.frame.is_at_hand(node, self.block):
            return super().fetch(node)
        self.nearby[node] = self.restore(node, node)
        return self.nearby[node]

    def effect(self, node: Node, pattern: Pattern | None) -> None:
        if node.op in ACCESSES:
            self._access(node, pattern)
        elif node.op == "fence":
            # x86 only lets a load pass an earlier store, which matters between threads.
            device = node.attr is Fence.DEVICE_ACQUIRE
            self.do("fence seq_cst" if device else 'fence syncscope("singlethread") seq_cst')
        elif node.op == "probe":
            write_probe(self, node, pattern)
        elif node.op == "prefetch":
            base = self.cast("inttoptr", self.operand(node.args[0]), "ptr")
            for line in (self.offset(base, at) for at in node.attr):
                self.call("void", "llvm.prefetch.p0", line, "i32 0", "i32 3", "i32 1")
        elif node.op == "clock":
            self.bind(node, self.call("i64", "sw_clock"))
        elif node.op == "get":
            self.bind(node, self.restore(node.attr, node))
        elif node.op == "set":
            self.save(
                node.attr, (self.wide if is_vector(node.attr) else self.operand)(node.args[0])
            )

    def _access(self, node: Node, pattern: Pattern | None) -> None:
        access = node.attr
        if node.op == "atomic":
            self.bind(node, write_atomic(self, node))
            return
        if node.op == "load" and access.coherent and access.space in (Space.GLOBAL, Space.FLAT):
            self.do("fence seq_cst" if self.releases else 'fence syncscope("singlethread") seq_cst')
        AccessWriter(self, node, pattern).write()

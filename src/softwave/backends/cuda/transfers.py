"""Small functions that load or store for one lane.

They are predicated, not branched around, so that a warp stays together. An AMD GPU takes any
address, and an NVIDIA GPU only aligned ones: where alignment is unknown, it is tested.
"""

from __future__ import annotations

from typing import NamedTuple

from softwave.backends.llvm.emitter import Emitter, split
from softwave.backends.llvm.module import Module


class Window(NamedTuple):
    """One of PTX's state spaces."""

    suffix: str
    number: int  # as an LLVM address space
    address_type: str


GENERIC, GLOBAL = Window("", 0, "i64"), Window(".global", 1, "i64")
SHARED, LOCAL = Window(".shared", 3, "i32"), Window(".local", 5, "i64")


class Transfer(NamedTuple):
    op: str  # load or store
    window: Window
    size: int
    piece: int  # bytes that move at once
    tested: bool  # whether the address may not be a multiple of `piece`
    volatile: bool = False
    predicated: bool = True
    dword_aligned: bool = False  # what is known even so
    rare: bool = False  # so it is called, not inlined

    @property
    def dwords(self) -> int:
        return -(-self.size // 4)

    @property
    def result(self) -> str:
        return f"[{self.dwords} x i32]" if self.op == "load" else "void"

    def call(self, out: Emitter, active: str, address: str, data: list[str]) -> list[str]:
        """A load gives dwords, which are 0 where the lane is not active."""
        traits = (self.size, self.piece, *map(int, self[4:]))
        name = f"{self.op}{self.window.suffix}.{'.'.join(map(str, traits))}".replace(".", "_")
        if name not in out.module.definitions:
            self._define(out.module, name)
        if self.op == "store":
            out.call("void", name, active, address, *data)
            return []
        whole = out.call(self.result, name, active, address)
        return [out.emit("i32", f"extractvalue {whole}, {index}") for index in range(self.dwords)]

    def _define(self, module: Module, name: str) -> None:
        out = Emitter(module, 1)
        address = f"{self.window.address_type} %address"
        data = [f"i32 %data{index}" for index in range(self.dwords)] * (self.op == "store")
        out.start("entry")
        if self.tested:
            loaded = self._move_if_aligned(out, address, data)
        else:
            loaded = self._move(out, "i1 %active", address, data)
        whole = f"{self.result} poison" if loaded else "void"
        for index, dword in enumerate(loaded):
            whole = out.emit(self.result, f"insertvalue {whole}, {dword}, {index}")
        out.do(f"ret {whole}")
        parameters = ", ".join(["i1 %active", address, *data])
        traits = "noinline cold" if self.rare else "alwaysinline"
        module.define(name, f"internal {self.result} @{name}({parameters})", out.lines, traits)

    def _move_if_aligned(self, out: Emitter, address: str, data: list[str]) -> list[str]:
        aligned = out.test("eq", out.binary("and", address, self.piece - 1), 0)
        direct = self._replace(tested=False, predicated=True)
        loaded = direct._move(out, out.binary("and", aligned, "i1 %active"), address, data)
        if self.dword_aligned:  # as often as not, so no call
            others = out.binary("and", out.binary("xor", aligned, 1), "i1 %active")
            pieced = direct._replace(piece=4)._move(out, others, address, data)
            return [out.binary("or", *pair) for pair in zip(loaded, pieced, strict=True)]
        out.branch(out.select("i1 %active", aligned, "i1 true"), "done", "crooked", likely=True)
        out.start("crooked")
        smaller = (
            direct._replace(piece=4, tested=True) if self.piece > 4 else direct._replace(piece=1)
        )
        pieced = smaller._replace(rare=True).call(out, "i1 true", address, data)
        out.do("br label %done")
        out.start("done")
        pairs = zip(loaded, pieced, strict=True)
        return [out.phi((first, "entry"), (second, "crooked")) for first, second in pairs]

    def _move(self, out: Emitter, active: str, address: str, data: list[str]) -> list[str]:
        loaded: list[str] = []
        for at in range(0, self.size, self.piece):
            values = data[at // 4 : -(-(at + self.piece) // 4)]
            if at % 4:
                values = [out.binary("lshr", value, at % 4 * 8) for value in values]
            moved = self._instruction(out, active, address, at, values)
            if moved and at % 4:
                moved = [out.binary("or", loaded.pop(), out.binary("shl", moved[0], at % 4 * 8))]
            loaded += moved
        return loaded

    def _instruction(
        self, out: Emitter, active: str, address: str, offset: int, data: list[str]
    ) -> list[str]:
        count, loads = -(-self.piece // 4), self.op == "load"
        shape = f".v{count}.u32" if count > 1 else f".u{8 * self.piece}"
        registers = "{" + ", ".join(f"${index}" for index in range(count)) + "}"
        place = f"[${count}+{offset}]"
        operands = f"{registers}, {place}" if loads else f"{place}, {registers}"
        opcode = (
            ("ld" if loads else "st") + ".volatile" * self.volatile + self.window.suffix + shape
        )
        text, inputs = f"{opcode} {operands};", [*data, address]
        constraints = ["=r" if loads else "r"] * count + ["r" if self.window is SHARED else "l"]
        if self.predicated:
            zeroing = "".join(f"mov.u32 ${index}, 0; " for index in range(count * loads))
            text, inputs = f"{zeroing}@${count + 1} {text}", [*inputs, active]
            constraints.append("b")
        result = (
            "void" if not loads else "i32" if count == 1 else f"{{{', '.join(['i32'] * count)}}}"
        )
        call = (
            f'call {result} asm sideeffect "{text}", "{",".join(constraints)}"({", ".join(inputs)})'
        )
        if not loads:
            out.do(call)
            return []
        whole = split(out.emit("i32", call))[1]
        if count == 1:
            return [f"i32 {whole}"]
        return [
            out.emit("i32", f"extractvalue {result} {whole}, {index}") for index in range(count)
        ]

"""An LLVM module and its functions, as text that is only ever appended to."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import count

from softwave.backends.llvm.values import LlvmType, LlvmValue, listed, pointer

LIKELY = "!prof !0"  # on a branch: it nearly always goes to its first label
ALIGNED_LOOP = "!llvm.loop !1"  # on a back edge: the loop starts a cache line
_METADATA = (
    '!0 = !{!"branch_weights", i32 4000, i32 1}',
    '!1 = distinct !{!1, !{!"llvm.loop.align", i32 64}}',
)


class Phi:
    """A phi instruction. It becomes text with its function, as back edges are written later."""

    def __init__(self, value: LlvmValue) -> None:
        self.value = value
        self._incoming: list[str] = []

    def add(self, value: LlvmValue, label: str) -> None:
        self._incoming.append(f"[{value.name}, %{label}]")

    def __str__(self) -> str:
        return f"{self.value.name} = phi {self.value.type} {', '.join(self._incoming)}"


class Body:
    """The labels and instructions of a function that is being written."""

    def __init__(self) -> None:
        self.lines: list[str | Phi] = []
        self.numbers = count()  # for names
        self.label = ""  # of the current basic block
        self._block_start = 0
        self._extra_weight = 0

    def start(self, label: str) -> None:
        self.lines.append(f"{label}:")
        self.label, self._block_start, self._extra_weight = label, len(self.lines), 0

    def expands_to(self, instructions: int) -> None:
        """Notes that LLVM may turn the last instruction into this many."""
        self._extra_weight += instructions - 1

    @property
    def block_weight(self) -> int:
        """About how many instructions LLVM will see in the current basic block."""
        return len(self.lines) - self._block_start + self._extra_weight


class LlvmModule:
    def __init__(self, attributes: str) -> None:
        self._attributes = attributes  # of every function
        self._globals: dict[str, str] = {}  # their text, by name
        self._tables: dict[str, LlvmValue] = {}

    def __contains__(self, name: str) -> bool:
        return name in self._globals

    def declare(
        self, name: str, result: LlvmType, arguments: Sequence[LlvmValue], attributes: str = ""
    ) -> None:
        """Declares a function that takes such arguments, unless the module has it."""
        if name not in self._globals:
            types = listed(each.type for each in arguments)
            self._globals[name] = f"declare {result} @{name}({types}) {attributes}"

    def define(
        self,
        name: str,
        result: LlvmType,
        parameters: Sequence[LlvmValue | str],
        body: Body,
        *,
        prefix: str = "",
        attributes: str = "",
    ) -> None:
        """Adds a function. `prefix` is its linkage and its calling convention."""
        signature = f"{prefix} {result} @{name}({listed(parameters)})"
        text = "\n".join(map(str, body.lines))
        self._globals[name] = f"define {signature} {attributes} {self._attributes} {{\n{text}\n}}"

    def variable(self, name: str, definition: str, address_space: int = 0) -> LlvmValue:
        """Adds a global variable, and returns its address."""
        self._globals[name] = f"@{name} = {definition}"
        return LlvmValue(pointer(address_space), f"@{name}")

    def table(self, contents: LlvmValue, address_space: int = 0) -> LlvmValue:
        """Returns the address of a private constant. Equal ones are shared."""
        space = f"addrspace({address_space}) " if address_space else ""
        definition = f"private {space}constant {contents}"
        if definition not in self._tables:
            name = f"table{len(self._tables)}"
            self._tables[definition] = self.variable(name, definition, address_space)
        return self._tables[definition]

    def __str__(self) -> str:
        return "\n".join([*self._globals.values(), *_METADATA])

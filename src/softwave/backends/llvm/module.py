"""The text of an LLVM module."""

from __future__ import annotations

from collections.abc import Sequence

ALIGNED_LOOP = "!llvm.loop !1"  # on the branch back: the loop starts a cache line


class Module:
    def __init__(self, attributes: str) -> None:
        self.attributes = attributes  # of every function
        self.definitions: dict[str, str] = {}  # by the global's name
        self._tables: dict[str, str] = {}

    def declare(self, name: str, result: str, parameters: Sequence[str], traits: str = "") -> None:
        if name not in self.definitions:
            self.definitions[name] = f"declare {result} @{name}({', '.join(parameters)}) {traits}"

    def define(self, name: str, signature: str, lines: Sequence[str], traits: str = "") -> None:
        body = "\n".join(lines)
        self.definitions[name] = f"define {signature} {traits} {self.attributes} {{\n{body}\n}}"

    def table(self, definition: str) -> str:
        """The name of a private constant, which equal ones share."""
        name = self._tables.setdefault(definition, f"table{len(self._tables)}")
        self.definitions[name] = f"@{name} = private {definition}"
        return name

    def __str__(self) -> str:
        likely = '!0 = !{!"branch_weights", i32 4000, i32 1}'
        aligned = '!1 = distinct !{!1, !{!"llvm.loop.align", i32 64}}'
        return "\n".join([*self.definitions.values(), likely, aligned])

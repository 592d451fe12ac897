"""Reads the IR that LLVM prints once it has merged each kernel's `__shared__` arrays into one."""

import os
import re
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from softwave.toolchain.ir_text import NAME

UNBOUNDED = 0xFFFF_FFFF

Bounds = tuple[int, int]
Position = tuple[tuple[int, int], ...]  # lines and columns, from the innermost call outwards

_FUNCTION = re.compile(rf"^define [^\n@]*@({NAME})\(.*?^}}", re.MULTILINE | re.DOTALL)
_METADATA = re.compile(r"^(!\d+) = (?:distinct )?(!DI.*)", re.MULTILINE)
_TYPE = re.compile(rf"^(%{NAME}) = type (.*)", re.MULTILINE)
_DYNAMIC = re.compile(rf"^(@{NAME}) = external .*addrspace\(3\) global \[0 x", re.MULTILINE)
_FENCE = re.compile(r'^  fence (?:syncscope\("([\w-]+)"\) )?(\w+)(?:.*!dbg (!\d+))?', re.MULTILINE)
_DERIVED = re.compile(rf"^  (%{NAME}) = (?:getelementptr|addrspacecast) (.*)", re.MULTILINE)
_ACCESS = re.compile(r"^  (?:%\S+ = )?(load|store|atomicrmw|cmpxchg) (.*)!dbg (!\d+)", re.MULTILINE)
_POINTER = re.compile(rf"ptr(?: addrspace\(\d+\))? ([%@]{NAME})(, i32 0, i32 (\d+)\))?")
_TYPE_TOKEN = re.compile(rf"%{NAME}|<{{|}}>|ptr addrspace\(\d+\)|\w+|\S")
_FLOAT_BYTES = {"half": 2, "bfloat": 2, "float": 4, "double": 8}
_NARROW_POINTERS = ("ptr addrspace(3)", "ptr addrspace(5)", "ptr addrspace(6)")
NARROW_SCOPES = ("workgroup", "wavefront", "singlethread")


class LdsAccess(NamedTuple):
    writes: bool
    bounds: Bounds | None
    position: Position
    line: tuple[str, int]


class DumpedModule:
    def __init__(self, text: str) -> None:
        self._metadata = dict(_METADATA.findall(text))
        self._types = dict(_TYPE.findall(text))
        self._dynamic = set(_DYNAMIC.findall(text))
        self._bodies = {found[1].strip('"'): found[0] for found in _FUNCTION.finditer(text)}
        # For each ordering, alone and at a position: whether such fences reach the whole device.
        self.fence_scopes: dict[tuple[str, Position], set[bool]] = defaultdict(set)
        for scope, ordering, location in set(_FENCE.findall(text)):
            for position in ((), self._position(location)):
                self.fence_scopes[ordering, position].add(not scope.startswith(NARROW_SCOPES))

    def is_kernel(self, name: str) -> bool:
        return " amdgpu_kernel " in self._bodies.get(name, "").partition("@")[0]

    def _field(self, node: str, name: str) -> str:
        found = re.search(rf'\b{name}: ("[^"]*"|[^,)]+)', self._metadata.get(node, ""))
        return found[1] if found else ""

    def _position(self, location: str) -> Position:
        calls = []
        while location:
            calls.append(
                (int(self._field(location, "line") or 0), int(self._field(location, "column") or 0))
            )
            location = self._field(location, "inlinedAt")
        return tuple(calls)

    def _line(self, location: str) -> tuple[str, int]:
        file = self._field(self._field(location, "scope"), "file")
        parts = (self._field(file, name).strip('"').encode() for name in ("directory", "filename"))
        path = re.sub(
            rb"\\(\w\w)", lambda code: bytes.fromhex(code[1].decode()), os.path.join(*parts)
        )
        return os.path.normpath(os.fsdecode(path)), int(self._field(location, "line") or 0)

    def _layout(self, tokens: Iterator[str], first: str) -> tuple[int, int, list[Bounds]]:
        """A type's size and alignment, and the bounds of its fields."""
        if first in self._types:
            own = iter(_TYPE_TOKEN.findall(self._types[first]))
            return self._layout(own, next(own))
        if first in ("[", "<"):
            count, _ = int(next(tokens)), next(tokens)
            size, alignment, _fields = self._layout(tokens, next(tokens))
            next(tokens)
            if first == "<":
                return (padded := 1 << (count * size - 1).bit_length()), padded, []
            return count * size, alignment, []
        if first in ("{", "<{"):
            end, widest, fields = 0, 1, []
            while (token := next(tokens)) not in ("}", "}>"):
                if token != ",":
                    size, alignment, _fields = self._layout(tokens, token)
                    alignment = alignment if first == "{" else 1
                    end += -end % alignment
                    fields.append((end, end + size))
                    end, widest = end + size, max(widest, alignment)
            return end + -end % widest, widest, fields
        if first.startswith("ptr"):
            size = 4 if first in _NARROW_POINTERS else 8
        else:
            size = _FLOAT_BYTES.get(first) or 1 << (max(int(first[1:]), 8) - 1).bit_length() >> 3
        return size, min(size, 8), []

    def lds_accesses(self, kernel: str) -> list[LdsAccess]:
        """In order. Bounds are known only where the kernel's own arrays start LDS."""
        body, merged = self._bodies.get(kernel, ""), f"llvm.amdgcn.kernel.{kernel}.lds"
        if "addrspace(3)" not in body:
            return []
        fields: list[Bounds] = []
        if f"%{merged}.t" in self._types and "%llvm.amdgcn.module.lds.t" not in self._types:
            try:
                fields = self._layout(iter(()), f"%{merged}.t")[2]
            except (ValueError, StopIteration):  # a type that is not known here
                fields = []
        derived = dict(_DERIVED.findall(body))

        def bounds_of(text: str, last: bool = False) -> Bounds | None:
            for _ in range(len(derived) + 1):
                if not (pointers := _POINTER.findall(text)):
                    return None
                name, _, field = pointers[-1 if last else 0]
                if name == f"@{merged}" and fields:
                    return fields[int(field or 0)]
                if name in self._dynamic:
                    return fields[-1][1] if fields else 0, UNBOUNDED
                text, last = derived.get(name, ""), False
            return None

        return [
            LdsAccess(verb != "load", bounds, self._position(location), self._line(location))
            for verb, text, location in _ACCESS.findall(body)
            if (bounds := bounds_of(text, last=verb == "store")) or "addrspace(3) " in text
        ]

"""Reads the IR that LLVM prints once it has merged each kernel's `__shared__` arrays into one.

Types go to llvmlite. It shows neither debug locations, synchronisation scopes nor the operands of
constant expressions, so instructions are read from the text.
"""

import os
import re
from collections import defaultdict
from typing import NamedTuple

from softwave.toolchain.ir_text import NAME, kernels_in, symbol_of, unquoted
from softwave.toolchain.notes.layout import Bounds, field_bounds

UNBOUNDED = 0xFFFF_FFFF

Position = tuple[tuple[int, int], ...]  # lines and columns, from the innermost call outwards

_FUNCTION = re.compile(rf"^define [^\n@]*@({NAME})\(.*?^}}", re.MULTILINE | re.DOTALL)
_METADATA = re.compile(r"^(!\d+) = (?:distinct )?(!DI.*)", re.MULTILINE)
_GLOBAL_STRUCTURE = re.compile(rf"^(@{NAME}) = .*addrspace\(3\) global (%{NAME}) ", re.MULTILINE)
_KERNEL_LDS = re.compile(r"llvm\.amdgcn\.kernel\.(.*)\.lds")
# Arrays that functions use come first in LDS, and push a kernel's own to an unknown place.
_MODULE_LDS = re.compile(r"^%llvm\.amdgcn\.module\.lds\.t = ", re.MULTILINE)
_DYNAMIC = re.compile(rf"^(@{NAME}) = external .*addrspace\(3\) global \[0 x", re.MULTILINE)
_FENCE = re.compile(r'^  fence (?:syncscope\("([\w-]+)"\) )?(\w+)(?:.*!dbg (!\d+))?', re.MULTILINE)
_DERIVED = re.compile(rf"^  (%{NAME}) = (?:getelementptr|addrspacecast) (.*)", re.MULTILINE)
_ACCESS = re.compile(r"^  (?:%\S+ = )?(load|store|atomicrmw|cmpxchg) (.*)!dbg (!\d+)", re.MULTILINE)
_POINTER = re.compile(rf"ptr(?: addrspace\(\d+\))? ([%@]{NAME})(, i32 0, i32 (\d+)\))?")
NARROW_SCOPES = ("workgroup", "wavefront", "singlethread")


class LdsAccess(NamedTuple):
    """A load, store or atomic of the IR."""

    writes: bool
    bounds: Bounds | None
    position: Position
    line: tuple[str, int]


class IrModule:
    def __init__(self, text: str) -> None:
        self.kernels = kernels_in(text)
        self._metadata = dict(_METADATA.findall(text))
        self._dynamic = set(_DYNAMIC.findall(text))
        self._bodies = {symbol_of(found[1]): found[0] for found in _FUNCTION.finditer(text)}
        self._merged = _merged_arrays(text)
        # For each ordering, alone and at a position: whether such fences reach the whole device.
        self.fence_scopes: dict[tuple[str, Position], set[bool]] = defaultdict(set)
        for scope, ordering, location in set(_FENCE.findall(text)):
            for position in ((), self._position(location)):
                self.fence_scopes[ordering, position].add(not scope.startswith(NARROW_SCOPES))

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
        path = os.path.join(
            *(unquoted(self._field(file, part)) for part in ("directory", "filename"))
        )
        return os.path.normpath(os.fsdecode(path)), int(self._field(location, "line") or 0)

    def lds_accesses(self, function: str) -> list[LdsAccess]:
        """Returns the function's accesses to LDS that have a debug location, in order."""
        body = self._bodies.get(function, "")
        if "addrspace(3)" not in body:
            return []
        merged, fields = self._merged.get(function, ("", []))
        derived = dict(_DERIVED.findall(body))

        def bounds_of(text: str, last: bool = False) -> Bounds | None:
            """Follows the first or last pointer in an instruction back to the array it is in."""
            for _ in range(len(derived) + 1):
                if not (pointers := _POINTER.findall(text)):
                    return None
                name, _, field = pointers[-1 if last else 0]
                if name == merged:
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


def _merged_arrays(module: str) -> dict[str, tuple[str, list[Bounds]]]:
    """Maps each kernel whose own arrays start LDS to their merged variable and their bounds."""
    if _MODULE_LDS.search(module):
        return {}
    found = [
        (kernel[1], variable, structure)
        for variable, structure in _GLOBAL_STRUCTURE.findall(module)
        if (kernel := _KERNEL_LDS.fullmatch(symbol_of(variable[1:])))
    ]
    bounds = field_bounds(module, [structure for _, _, structure in found])
    return {
        kernel: (variable, fields)
        for (kernel, variable, _), fields in zip(found, bounds, strict=True)
    }

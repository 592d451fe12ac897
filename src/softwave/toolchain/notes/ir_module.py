"""Reads the IR that LLVM prints once the back end has rewritten its addresses.

Types go to llvmlite. It shows neither debug locations, synchronisation scopes nor metadata, so
instructions are read from the text.
"""

import os
import re
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from softwave.codeobject.notes import Line, Origin, Scope
from softwave.toolchain.ir_text import NAME, functions_in, kernels_in, unquoted
from softwave.toolchain.notes.labels import TAG, Labels, Origins
from softwave.toolchain.notes.provenance import ACCESS, address_of, local_in

Position = tuple[tuple[int, int], ...]  # lines and columns, from the innermost call outwards

_METADATA = re.compile(r"^(!\d+) = (?:distinct )?(!DI.*)", re.MULTILINE)
_FENCE = re.compile(r'^  fence (?:syncscope\("([\w-]+)"\) )?(\w+)(?:.*!dbg (!\d+))?', re.MULTILINE)
_TAG = re.compile(rf'^(!\d+) = !{{!"{TAG}", !"(\d+)"}}', re.MULTILINE)
_LIST = re.compile(r"^(!\d+) = !{(!\d+(?:, !\d+)*)}", re.MULTILINE)
_TAGGED = re.compile(r"!mmra (!\d+)")
_LOCATION = re.compile(r"!dbg (!\d+)")
_TYPE_OF_SYMBOL = re.compile(r"^ptr (?:addrspace\(\d+\) )?(?=@)")
_ALLOCA = re.compile(rf"^  (%{NAME}) = alloca (.*)", re.MULTILINE)
_SCOPES = {
    "singlethread": Scope.THREAD,
    "wavefront": Scope.WAVE,
    "workgroup": Scope.GROUP,
    "agent": Scope.DEVICE,
}


def scope_named(name: str | None) -> Scope:
    return _SCOPES.get((name or "").removesuffix("-one-as"), Scope.SYSTEM)


class Pointer(NamedTuple):
    """What is known of the accesses through one pointer."""

    origins: Origins
    read_at: str  # a debug location of a load, if there is one
    written_at: str


class IrModule:
    def __init__(self, text: str, labels: Labels) -> None:
        self.text, self.labels = text, labels
        self.kernels = kernels_in(text)
        self.bodies = functions_in(text)
        self._metadata = dict(_METADATA.findall(text))
        self._tags = {node: labels.tags[int(number)] for node, number in _TAG.findall(text)}
        self._lists = dict(_LIST.findall(text))
        # For each ordering, alone and at a position: the scopes of such fences.
        self.fence_scopes: dict[tuple[str, Position], set[Scope]] = defaultdict(set)
        for scope, ordering, location in set(_FENCE.findall(text)):
            for position in ((), self.position(location)):
                self.fence_scopes[ordering, position].add(scope_named(scope))
        self.paths = {  # by the name that a machine instruction gives for its file
            os.fsdecode(unquoted(self._field(node, "filename"))): self._path(node)
            for node, definition in self._metadata.items()
            if labels.has_lines and definition.startswith("!DIFile(")
        }

    def _field(self, node: str, name: str) -> str:
        found = re.search(rf'\b{name}: ("[^"]*"|[^,)]+)', self._metadata.get(node, ""))
        return found[1] if found else ""

    def _path(self, file: str) -> str:
        parts = (unquoted(self._field(file, part)) for part in ("directory", "filename"))
        return os.path.normpath(os.fsdecode(os.path.join(*parts)))

    def position(self, location: str) -> Position:
        calls = []
        while location:
            calls.append(
                (int(self._field(location, "line") or 0), int(self._field(location, "column") or 0))
            )
            location = self._field(location, "inlinedAt")
        return tuple(calls)

    def line(self, location: str) -> Line | None:
        number = int(self._field(location, "line") or 0) if self.labels.has_lines else 0
        file = self._field(self._field(location, "scope"), "file")
        return (self._path(file), number) if number else None

    def allocas(self, function: str) -> list[tuple[str, str]]:
        """Returns the name and operands of each local variable in memory, in order."""
        return _ALLOCA.findall(self.bodies.get(function, ""))

    def _origins(self, function: str, node: str) -> Iterator[Origin]:
        for tag in self._lists.get(node, node).split(", "):
            owner, origins = self._tags.get(tag, ("", ()))
            if owner == function:  # and not of one that the back end has inlined
                yield from origins

    def pointers(self, function: str) -> dict[str, Pointer]:
        """Returns the pointers of tagged accesses and of those to LDS, by machine code's names."""
        origins = {x: set(y) for x, y in self.labels.copied.get(function, {}).items()}
        places: dict[tuple[str, bool], str] = {}
        for verb, text in ACCESS.findall(self.bodies.get(function, "")):
            tagged = _TAGGED.search(text)
            if not tagged and "addrspace(3)" not in text:
                continue
            address = address_of(verb, text)
            name = local_in(address) or _TYPE_OF_SYMBOL.sub("", address.removeprefix("volatile "))
            if name[1:].isdecimal():
                continue  # later passes change the numbers
            origins.setdefault(name, set()).update(
                self._origins(function, tagged[1]) if tagged else ()
            )
            if location := _LOCATION.search(text):
                places.setdefault((name, verb != "load"), location[1])
        return {
            name: Pointer(
                tuple(sorted(own, key=str)), *(places.get((name, x), "") for x in (False, True))
            )
            for name, own in origins.items()
        }

"""Labels a module before the back end runs, so that its dumps can be traced to the source's arrays.

The back end merges a kernel's `__shared__` variables into one structure, rewrites addresses, and
prints a memory instruction with only the name of its pointer. No label changes the code:

- an access gets a tag for its origins, as an `mmra` annotation. The back end reads those only on
  fences, and where it merges two accesses it keeps both tags, or none if one has none;
- pointers that have only a number get a name;
- a `__shared__` variable's type is wrapped in a structure, which shows in the merged one;
- a constant local array gets a symbol;
- without line tables, instructions that index a vector get positions, which are not emitted.
"""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from itertools import count
from typing import NamedTuple

from softwave.codeobject.notes import Origin
from softwave.toolchain.ir_text import NAME, OWN, rewrite_functions, split_operands, symbol_of
from softwave.toolchain.notes.provenance import (
    ACCESS,
    FunctionPointers,
    ModulePointers,
    Provenance,
    address_of,
    is_copy,
    is_pointer,
    local_in,
)
from softwave.toolchain.notes.register_arrays import INDEXES_VECTOR

TAG = "softwave"
WRAPPER = "%softwave.shared."

Origins = tuple[Origin, ...]
Parameter = tuple[str, int]  # a function, and a position

_SHARED = re.compile(rf"^@({NAME}) = ([\w ]*addrspace\(3\) [\w ]*?global) (.*)", re.MULTILINE)
_UNINITIALISED = re.compile(r"(.*) (?:undef|poison)$")
_LOCAL_CONSTANT = re.compile(r"^(@__const\.\S+ = )private ", re.MULTILINE)
_NUMBERED = re.compile(r'"[^"]*"|%\d+\b')
_NUMBERED_TYPE = re.compile(r"^%\d+ = type ", re.MULTILINE)
_NODE = re.compile(r"^!(\d+) = ", re.MULTILINE)
_DEFINED = re.compile(rf"@({NAME})\(")
_SYMBOL = re.compile(rf"@({NAME})")
_CALL = re.compile(r"^  (?:%\S+ = )?(?:\w*tail )?call .*", re.MULTILINE)


class Passed(NamedTuple):
    """A call, and the origins of those arguments that the callee needs bounds for."""

    block: str
    callee: str
    arguments: dict[int, Origins]


class Labels(NamedTuple):
    module: str
    tags: list[tuple[str, Origins]]  # each one's function and origins
    shared: list[tuple[str, str]]  # each wrapper's symbol and type
    copied: dict[str, dict[str, Origins]]  # by function, the pointers of memcpy and its kin
    calls: dict[str, list[Passed]]  # by function
    has_lines: bool  # of its own


def labelled(module: str) -> Labels:
    return _Labeller(_LOCAL_CONSTANT.sub(r"\1internal ", module)).labels()


def _in_order(origins: frozenset[Origin]) -> Origins:
    return tuple(sorted(origins, key=str))


def _parameters(function: str, found: Provenance) -> list[Parameter]:
    return [(function, each) for each in found.origins if isinstance(each, int)]


class _Labeller:
    def __init__(self, module: str) -> None:
        self._text, self._pointers = module, ModulePointers(module)
        self._numbers = count(max(map(int, _NODE.findall(module)), default=-1) + 1)
        self._may_rename = not _NUMBERED_TYPE.search(module)  # as a type's number looks the same
        self._has_lines = "\n!llvm.dbg.cu = " in module
        shared = {symbol_of(name) for name, _, _ in _SHARED.findall(module)}
        self._in_memory = self._pointers.variables - shared
        self._unit: int | None = None
        self._metadata: list[str] = []
        self._tags: dict[tuple[str, Origins], int] = {}
        self._copied: dict[str, dict[str, Origins]] = {}
        self._arguments = [
            (name, (call.callee, position), found)
            for name, function in self._pointers.functions.items()
            for call in function.calls
            for position, argument in enumerate(call.arguments)
            if call.callee in self._pointers.functions
            and is_pointer(argument)
            and (found := function.trace(argument))
        ]
        self._known = self._reached(lambda found: any(isinstance(x, str) for x in found.origins))
        self._indexed = self._reached(lambda found: found.is_indexed)
        self._needed = set[Parameter]()

    def _reached(self, is_seed: Callable[[Provenance], bool]) -> set[Parameter]:
        """Returns the parameters to which such an argument is passed, directly or onwards."""
        edges = [(x, to) for name, to, found in self._arguments for x in _parameters(name, found)]
        return _closure({to for _, to, found in self._arguments if is_seed(found)}, edges)

    def _is_known(self, name: str, found: Provenance) -> bool:
        return self._known.issuperset(_parameters(name, found))

    def _origins(self, name: str, address: str) -> Origins:
        """Returns the origins of an address, if it may stray from them."""
        found = self._pointers.functions[name].trace(address)
        if not found or not self._is_known(name, found):
            return ()
        parameters = _parameters(name, found)
        # In LDS it may come to share an instruction with one that does.
        is_needed = found.is_indexed or "ptr addrspace(3) " in address
        if not is_needed and self._indexed.isdisjoint(parameters):
            return ()
        self._needed.update(parameters)
        return _in_order(found.origins)

    def labels(self) -> Labels:
        text, shared = _wrap_shared(rewrite_functions(self._text, self._label))
        text += "\n".join(["", *self._metadata, ""])
        edges = [(to, x) for name, to, found in self._arguments for x in _parameters(name, found)]
        needed = _closure(self._needed, edges)
        calls = {name: list(self._calls(name, needed)) for name in self._pointers.functions}
        return Labels(text, list(self._tags), shared, self._copied, calls, self._has_lines)

    def _calls(self, name: str, needed: set[Parameter]) -> Iterator[Passed]:
        function = self._pointers.functions[name]
        for block, callee, arguments in function.calls:
            known = {
                position: self._renamed_origins(_in_order(found.origins))
                for position, argument in enumerate(arguments)
                if (callee, position) in needed
                and (found := function.trace(argument))
                and self._is_known(name, found)
            }
            yield Passed(block, callee, known)

    def _renamed(self, value: str) -> str:
        return OWN + value[1:] if self._may_rename and value[1:].isdecimal() else value

    def _renamed_origins(self, origins: Origins) -> Origins:
        return tuple(self._renamed(x) if isinstance(x, str) else x for x in origins)

    def _label(self, text: str) -> str:
        name = symbol_of(_DEFINED.findall(text, 0, text.index("\n"))[0])
        function = self._pointers.functions[name]
        if self._may_have_origins(function):
            text = self._label_accesses(name, function)
        if not self._has_lines and INDEXES_VECTOR.search(text):
            text = self._give_positions(text)
        return text

    def _names_any(self, function: FunctionPointers, variables: set[str]) -> bool:
        return not variables.isdisjoint(map(symbol_of, set(_SYMBOL.findall(function.text))))

    def _may_have_origins(self, function: FunctionPointers) -> bool:
        return (
            not function.is_kernel
            or " = alloca " in function.text
            or self._names_any(function, self._pointers.variables)
            or any(call.callee in self._pointers.functions for call in function.calls)
        )

    def _label_accesses(self, name: str, function: FunctionPointers) -> str:
        has_variables = not function.is_kernel or self._names_any(function, self._in_memory)

        def label(access: re.Match[str]) -> str:
            if not has_variables and "ptr addrspace(1) " in access[0]:
                return access[0]
            origins = self._renamed_origins(self._origins(name, address_of(*access.groups())))
            if not origins or "!mmra" in access[0]:
                return access[0]
            if (name, origins) not in self._tags:
                self._tags[name, origins] = self._add_node(f'!{{!"{TAG}", !"{len(self._tags)}"}}')
            return f"{access[0]}, !mmra !{self._tags[name, origins]}"

        text = ACCESS.sub(label, function.text)
        self._copied[name] = {
            self._renamed(value): self._renamed_origins(origins)
            for call in function.calls
            if is_copy(call.callee)
            for argument in filter(is_pointer, call.arguments)
            if (value := local_in(argument)) and (origins := self._origins(name, argument))
        }
        if any(value[1:].isdecimal() for value in function.followed):
            followed = function.followed
            text = _NUMBERED.sub(lambda x: self._renamed(x[0]) if x[0] in followed else x[0], text)
        return text

    def _add_node(self, text: str) -> int:
        self._metadata.append(f"!{(number := next(self._numbers))} = {text}")
        return number

    def _give_positions(self, text: str) -> str:
        if self._unit is None:
            file = self._add_node('!DIFile(filename: "-", directory: "")')
            self._unit = self._add_node(
                f"distinct !DICompileUnit(language: DW_LANG_C, file: !{file}, "
                "emissionKind: NoDebug)"
            )
            version = self._add_node('!{i32 2, !"Debug Info Version", i32 3}')
            self._metadata.append(f"!llvm.dbg.cu = !{{!{self._unit}}}")
            if '!"Debug Info Version"' not in self._text:
                self._metadata.append(f"!llvm.module.flags = !{{!{version}}}")
        scope = self._add_node(
            f"distinct !DISubprogram(file: !{self._unit - 1}, unit: !{self._unit}, "
            "type: !DISubroutineType(types: !{}), spFlags: DISPFlagDefinition)"
        )
        lines = count(1)

        def place(instruction: str, line: int) -> str:
            return f"{instruction}, !dbg !DILocation(line: {line}, column: 1, scope: !{scope})"

        text = INDEXES_VECTOR.sub(lambda found: place(found[0], next(lines)), text)
        # The verifier wants a position for each call that could be inlined.
        text = _CALL.sub(lambda x: x[0] if "@llvm." in x[0] else place(x[0], 0), text)
        return text.replace(" {\n", f" !dbg !{scope} {{\n", 1)


def _closure(seeds: set[Parameter], edges: list[tuple[Parameter, Parameter]]) -> set[Parameter]:
    successors = defaultdict(list)
    for source, target in edges:
        successors[source].append(target)
    reached, pending = set(seeds), list(seeds)
    while pending:
        fresh = set(successors[pending.pop()]) - reached
        reached |= fresh
        pending += fresh
    return reached


def _wrap_shared(module: str) -> tuple[str, list[tuple[str, str]]]:
    shared: list[tuple[str, str]] = []

    def wrap(variable: re.Match[str]) -> str:
        name, linkage, rest = variable.groups()
        value, *attributes = split_operands(rest)
        if not (kind := _UNINITIALISED.match(value)) or "target(" in value:
            return variable[0]
        wrapper = f"{WRAPPER}{len(shared)}"
        shared.append((symbol_of(name), kind[1]))
        definition = ", ".join([f"@{name} = {linkage} {wrapper} poison", *attributes])
        return f"{wrapper} = type {{ {kind[1]} }}\n{definition}"

    return _SHARED.sub(wrap, module), shared

"""Follows pointers in a module's optimised IR back to the variables that they derive from.

This is a flow-insensitive search along each value's definitions: through address arithmetic, casts,
phis and selects, through the stack slots in which -O0 keeps pointers, and through what callees
return. It ends at variables and parameters. Where it meets anything else, such as a pointer that
was loaded from a structure, the pointer has no provenance, and so no bounds.
"""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

from softwave.codeobject.notes import Origin
from softwave.toolchain.ir_text import NAME, functions_in, split_operands, symbol_of

_DEFINITION = re.compile(rf"^  (%{NAME}) = (?:\w*tail )?(\w+) (.*)", re.MULTILINE)
ACCESS = re.compile(r"^  (?:%\S+ = )?(load|store|atomicrmw|cmpxchg) (.*)", re.MULTILINE)
_LABEL_OR_CALL = re.compile(
    rf"^(?:({NAME}):|  (?:%\S+ = )?(?:\w*tail )?call [^@\n]*@({NAME})\((.*))", re.MULTILINE
)
_CALLEE = re.compile(rf"[^@]*@({NAME})\((.*)")
_RETURN = re.compile(r"^  ret (ptr .*)", re.MULTILINE)
_LOCAL = re.compile(rf"%{NAME}")
_LAST_LOCAL = re.compile(rf"(?:^| )(%{NAME})$")
_GLOBAL = re.compile(rf"@({NAME})")
_NO_USE = re.compile(r"^(?: +#dbg_| *uselistorder|  .*call void @llvm\.lifetime).*", re.MULTILINE)
_FIELD_OF = re.compile(rf"(?:\w+ )*%{NAME}$")
# AMD's maths library may index its tables wildly for arguments whose result it then discards.
_VARIABLE = re.compile(
    rf"^@(?!__oc|llvm\.)({NAME}) = (?!private|weak )[^\n@]*?addrspace\([134]\)", re.MULTILINE
)
_MOST_NESTED_CALLS = 32  # well within Python's limit on recursion
_COPIES = ("llvm.memcpy", "llvm.memmove", "llvm.memset")


class Provenance(NamedTuple):
    origins: frozenset[Origin]
    is_indexed: bool  # and not only a variable, or a field of one


class Call(NamedTuple):
    block: str
    callee: str
    arguments: list[str]


def address_of(verb: str, text: str) -> str:
    """Returns the pointer operand of a load, a store or an atomic."""
    return split_operands(text)[verb in ("load", "store")].partition(" syncscope(")[0]


def local_in(operand: str) -> str:
    """Returns an operand's value, or "" for a constant. An ordering may follow it."""
    operand = re.sub(r" (?:unordered|monotonic|acquire|release|seq_cst)$", "", operand)
    found = _LAST_LOCAL.search(operand)
    return found[1] if found else ""


def is_copy(callee: str) -> bool:
    return callee.startswith(_COPIES)


def is_pointer(operand: str) -> bool:
    return operand.startswith("ptr ")


def _content_of(slot: str) -> str:
    """Returns a name for all that a slot ever holds, so that its loads share one search."""
    return '%"*{}"'.format(slot[1:].strip('"'))


class ModulePointers:
    def __init__(self, module: str) -> None:
        self.returning: list[FunctionPointers] = []  # those whose results are being traced
        self.variables = set(map(symbol_of, _VARIABLE.findall(module)))
        self.functions = {
            name: FunctionPointers(self, text) for name, text in functions_in(module).items()
        }


class FunctionPointers:
    def __init__(self, module: ModulePointers, text: str) -> None:
        self._module, self.text = module, text
        self._header = text[: text.index("\n")]
        self.is_kernel = " amdgpu_kernel " in self._header
        self._traced: dict[str, Provenance | None] = {}
        self.followed = set[str]()  # the values that lie between a variable and one of its uses

    @cached_property
    def definitions(self) -> dict[str, tuple[str, str]]:
        return {name: (opcode, rest) for name, opcode, rest in _DEFINITION.findall(self.text)}

    @cached_property
    def calls(self) -> list[Call]:
        """The direct calls that pass a pointer, with the names of their blocks."""
        calls, block = [], ""
        for label, callee, rest in _LABEL_OR_CALL.findall(self.text):
            block = label or block
            if "ptr " in rest and (is_copy(callee) or not callee.startswith("llvm.")):
                calls.append(Call(block, symbol_of(callee), split_operands(rest)))
        return calls

    @cached_property
    def _parameters(self) -> dict[str, int]:
        signature = _CALLEE.match(self._header)
        listed = split_operands(signature[2]) if signature and not self.is_kernel else []
        return {local_in(each): n for n, each in enumerate(listed) if " byval(" not in each}

    def _slot(self, value: str) -> str | None:
        """Returns the local pointer variable of which this is the address, if there is one."""
        opcode, rest = self.definitions.get(value, ("", ""))
        if opcode == "addrspacecast":
            return self._slot(local_in(rest.partition(" to ")[0]))
        return value if opcode == "alloca" and re.match(r"ptr( \S+)?, align", rest) else None

    @cached_property
    def _stored(self) -> dict[str, list[str]]:
        """What each local pointer variable is set to, if it is only ever loaded and stored."""
        slots = {name: slot for name in self.definitions if (slot := self._slot(name))}
        if not slots:
            return {}
        other_uses = Counter[str]()
        for name, count in Counter(_LOCAL.findall(_NO_USE.sub("", self.text))).items():
            if name in slots:  # less the definition, and a cast's use of the slot
                other_uses[slots[name]] += count - 1 - (slots[name] != name)
        stored: dict[str, list[str]] = defaultdict(list)
        for verb, text in ACCESS.findall(self.text):
            if text.startswith("ptr") and (slot := slots.get(local_in(address_of(verb, text)))):
                other_uses[slot] -= 1
                stored[slot] += split_operands(text)[:1] if verb == "store" else []
        return {_content_of(slot): each for slot, each in stored.items() if not other_uses[slot]}

    @cached_property
    def _returned(self) -> Provenance | None:
        if re.match("define (weak|linkonce) ", self._header):
            return None  # the linker may choose another definition
        if self in (callers := self._module.returning) or len(callers) == _MOST_NESTED_CALLS:
            return None
        callers.append(self)
        found = self._search([split_operands(each)[0] for each in _RETURN.findall(self.text)])
        callers.pop()
        is_own = found and any(str(origin).startswith("%") for origin in found.origins)
        return None if is_own else found

    def trace(self, operand: str) -> Provenance | None:
        """Returns all that a pointer may derive from, or None if that is not known."""
        # An unrolled loop makes long chains of these, so each link's answer is kept.
        chain: dict[str, bool] = {}
        while (key := local_in(operand) or operand) not in self._traced:
            is_link = self.definitions.get(key, ("",))[0] in ("getelementptr", "load")
            if step := is_link and key not in chain and self._step(key):
                chain[key], operand = step[0].is_indexed, step[1][0]
            else:
                self._traced[key] = self._search([operand])
        found = self._traced[key]
        for value, is_indexed in reversed(chain.items()):
            found = found and found._replace(is_indexed=found.is_indexed or is_indexed)
            self._traced[value] = found
        self.followed.update(chain if found else ())
        return found

    def _search(self, pending: list[str]) -> Provenance | None:
        origins, seen, is_indexed = set[Origin](), set[str](), False
        while pending:
            operand = pending.pop()
            if not (value := local_in(operand)):
                symbol = _GLOBAL.search(operand)
                if symbol and "toint" not in operand:
                    origins.add(f"@{symbol_of(symbol[1])}")
                    is_indexed |= "getelementptr" in operand
                elif not operand.endswith(("null", "undef", "poison")):
                    return None
            elif value in self._parameters:
                origins.add(self._parameters[value])
            elif value not in seen:
                seen.add(value)
                if value in self._traced:
                    step = (known, list[str]()) if (known := self._traced[value]) else None
                else:
                    step = self._step(value)
                if step is None:
                    return None
                origins |= step[0].origins
                is_indexed |= step[0].is_indexed
                pending += step[1]
        symbols = {each[1:] for each in origins if isinstance(each, str) and each[0] == "@"}
        if not origins or not symbols <= self._module.variables:
            return None
        self.followed |= seen
        return Provenance(frozenset(origins), is_indexed)

    def _step(self, value: str) -> tuple[Provenance, list[str]] | None:
        """Returns what a value's definition adds, and the pointers that it is made from."""
        opcode, rest = self.definitions.get(value, ("", ""))
        nothing = Provenance(frozenset(), False)
        match opcode:
            case "alloca":
                return Provenance(frozenset({value}), False), []
            case "getelementptr":
                kind, base, *indices = (x for x in split_operands(rest) if x[0] != "!")
                is_field = _FIELD_OF.match(kind) and indices[:1] == ["i32 0"] and len(indices) == 2
                return nothing._replace(is_indexed=not is_field), [base]
            case "addrspacecast":
                return nothing, [rest.rpartition(" to ")[0]]
            case "freeze":
                return nothing, split_operands(rest)[:1]
            case "select":
                return nothing, split_operands(rest)[1:3]
            case "phi":
                return nothing, list(_incoming(rest))
            case "load":
                slot = self._slot(local_in(address_of(opcode, rest)))
                return (nothing, [_content_of(slot)]) if slot else None
            case "" if value in self._stored:
                return nothing, self._stored[value]
            case "call":
                return self._result(rest)
        return None

    def _result(self, call: str) -> tuple[Provenance, list[str]] | None:
        found = _CALLEE.match(call)
        callee = found and self._module.functions.get(symbol_of(found[1]))
        if not found or not callee or not (returned := callee._returned):
            return None
        arguments = split_operands(found[2])
        passed = {each for each in returned.origins if isinstance(each, int)}
        if any(number >= len(arguments) for number in passed):
            return None
        return returned._replace(origins=returned.origins - passed), [arguments[n] for n in passed]


def _incoming(phi: str) -> Iterator[str]:
    for pair in split_operands(phi[phi.index("[") :]):
        if pair.startswith("["):
            yield split_operands(pair[1:])[0]

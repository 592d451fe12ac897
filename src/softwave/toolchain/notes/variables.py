"""Works out where each function's variables lie: in LDS, and in its frame."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from softwave.arithmetic import align_up
from softwave.codeobject.notes import Variable
from softwave.toolchain.ir_text import NAME, split_operands, symbol_of
from softwave.toolchain.notes.ir_module import IrModule
from softwave.toolchain.notes.labels import WRAPPER
from softwave.toolchain.notes.layout import Bounds, field_bounds

_TYPE = re.compile(rf"^(%{NAME}) = type <?{{ (.*)", re.MULTILINE)
_STRUCTURE = re.compile(
    rf"^@({NAME}) = .*addrspace\(3\) global (%{NAME}) .*!absolute_symbol (!\d+)", re.MULTILINE
)
_ADDRESS = re.compile(r"^(!\d+) = !{i32 (\d+), i32 \d+}$", re.MULTILINE)
_KERNEL_LDS = re.compile(r"llvm\.amdgcn\.kernel\.(.*)\.lds")
_MODULE_LDS = "llvm.amdgcn.module.lds"  # of the arrays that the functions of many kernels use
_LDS_SIZE = re.compile(r'^attributes (#\d+) = .*"amdgpu-lds-size"="(\d+)', re.MULTILINE)
_ATTRIBUTES = re.compile(r" (#\d+) ")
_DYNAMIC = re.compile(rf"^@({NAME}) = external .*addrspace\(3\) global \[0 x", re.MULTILINE)
_PROMOTED = re.compile(
    rf"^@({NAME}) = .* addrspace\(3\) global \[\d+ x (.*)\] poison, align (\d+)$",
    re.MULTILINE,
)
_FRAME_OBJECT = re.compile(r"^  fi#(\d+): (.*)", re.MULTILINE)
_FRAME_PLACE = re.compile(r"size=(\d+), align=\d+, at location \[SP(\+\d+)?\]")
_DIMENSIONS = re.compile(r"(?:\[\d+ x )*")


class _Local(NamedTuple):
    origin: str
    type: str
    place: Bounds | None  # None if it shares another's


def _shape(type: str) -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"\d+", _DIMENSIONS.findall(type)[0])))


def _frame(machine_code: str) -> list[Bounds | None] | None:
    """Returns the place of each object of a frame, unless one has a size that varies."""
    places: list[Bounds | None] = []
    for _, text in _FRAME_OBJECT.findall(machine_code):
        if place := _FRAME_PLACE.fullmatch(text):
            places.append((start := int(place[2] or 0), start + int(place[1])))
        elif text == "dead":
            places.append(None)
        else:
            return None
    return places


def bounds_of_frame(machine_code: str) -> Bounds | None:
    """Returns a kernel's frame, less its padding and the dword that LLVM adds last, for itself."""
    *places, last = list(filter(None, _frame(machine_code) or ())) or [(0, 0)]
    if not places or last[1] - last[0] != 4:
        return None
    return min(start for start, _ in places), max(end for _, end in places)


def _locals(module: IrModule, function: str, machine_code: str) -> list[_Local]:
    """LLVM makes a frame's first objects from the function's allocas, in their order."""
    allocas, frame = module.allocas(function), _frame(machine_code) or []
    if len(frame) < len(allocas):
        return []
    return [
        _Local(name, split_operands(text)[0], place)
        for (name, text), place in zip(allocas, frame, strict=False)
    ]


class Variables:
    """The variables of all of a module's functions, by their origins."""

    def __init__(self, module: IrModule, machine_code: Mapping[str, str]) -> None:
        self._module, text = module, module.text
        self._locals = {name: _locals(module, name, code) for name, code in machine_code.items()}
        structures = _STRUCTURE.findall(text)
        self._promoted: dict[str, list[tuple[str, str, int]]] = defaultdict(list)
        for symbol, type, alignment in _PROMOTED.findall(text):
            kernel, _, name = symbol_of(symbol).partition(".")
            self._promoted[kernel].append((f"%{name}", type, int(alignment)))
        types = {type for each in self._promoted.values() for _, type, _ in each}
        types |= {x.type for each in self._locals.values() for x in each if not x.place}
        wanted = [*(type for _, type, _ in structures), *(f"{{ {x} }}" for x in sorted(types))]
        self._fields = dict(zip(wanted, field_bounds(text, wanted), strict=True))
        self._dynamic = [f"@{symbol_of(each)}" for each in _DYNAMIC.findall(text)]
        self._lds_sizes = {group: int(size) for group, size in _LDS_SIZE.findall(text)}
        self._shared: dict[str, dict[str, Variable]] = {}  # by kernel
        self.shared_sizes: dict[str, int] = {}
        definitions, addresses = dict(_TYPE.findall(text)), dict(_ADDRESS.findall(text))
        for symbol, type, node in structures:
            own = _KERNEL_LDS.fullmatch(symbol_of(symbol))
            members = self._members(type, definitions[type], int(addresses[node]))
            self._shared[own[1] if own else symbol_of(symbol)] = dict(members)

    def _members(self, type: str, fields: str, base: int) -> Iterator[tuple[str, Variable]]:
        for field, (start, end) in zip(split_operands(fields), self._fields[type], strict=True):
            if field.startswith(WRAPPER):
                symbol, inner = self._module.labels.shared[int(field.removeprefix(WRAPPER))]
                self.shared_sizes[f"@{symbol}"] = end - start
                yield f"@{symbol}", Variable(base + start, end - start, _shape(inner))

    def _size_of(self, type: str) -> int:
        return self._fields[f"{{ {type} }}"][0][1]

    def of(self, function: str) -> dict[str, Variable]:
        variables = dict(self._in_frame(self._locals[function]))
        return variables | self._in_lds(function) if function in self._module.kernels else variables

    def _in_frame(self, every: list[_Local]) -> Iterator[tuple[str, Variable]]:
        for origin, type, place in every:
            if place:
                yield origin, Variable(place[0], place[1] - place[0], _shape(type))
                continue
            # Stack colouring has given it the place of one that is no smaller.
            size = self._size_of(type)
            starts = [x.place[0] for x in every if x.place and x.place[1] - x.place[0] >= size]
            if len(starts) == 1:
                yield origin, Variable(starts[0], size, _shape(type))

    def _in_lds(self, kernel: str) -> dict[str, Variable]:
        variables = dict(self._shared.get(kernel, {}))
        body = self._module.bodies[kernel]
        # LLVM marks a kernel whose callees use either with a use of its own.
        dynamic = [each for each in self._dynamic if each in body or ".dynlds" in body]
        if f"@{_MODULE_LDS})" in body:
            variables = self._shared.get(_MODULE_LDS, {}) | variables
        groups = _ATTRIBUTES.findall(body, 0, body.index("\n"))
        end = self._lds_sizes.get(groups[-1], 0) if groups else 0  # with their padding
        if len(promoted := self._promoted[kernel]) == 1:  # of several, the order is not known
            origin, type, alignment = promoted[0]
            start = align_up(end, alignment)
            variables[origin] = Variable(start, self._size_of(type), _shape(type), True)
        return variables | dict.fromkeys(dynamic, Variable(end, None))

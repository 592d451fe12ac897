"""Finds the functions that a call through a pointer may reach.

A pointer to a function comes from a relocation, or from code that computes it from its own
position. That code may be any kernel's, so the whole image is searched for it. A function that only
virtual tables name is reached only by a call that reads one of its slots.

The translated code compares the pointer with each function that is found. So one that is missed
is a fault that says so, and never a wrong result.
"""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, NamedTuple

from softwave.isa.decoder import Decoder, UnknownInstruction
from softwave.isa.instruction import Instruction
from softwave.isa.properties import Flow, Operation, Segment
from softwave.isa.registers import EXEC_HI, EXEC_LO, Register
from softwave.lift.addresses import KnownAddresses
from softwave.lift.blocks import RETURN_ADDRESS, BasicBlock

if TYPE_CHECKING:
    from softwave.codeobject.code_object import CodeObject

_WITHOUT_SOURCE = re.compile(rb"(?=\x00.[\x80-\xff]\xbe)", re.DOTALL)  # SOP1, as s_getpc_b64 is
_LONGEST_SUM = 8  # instructions from an s_getpc_b64 to the addition
_LONGEST_SEARCH = 1000  # instructions
_VIRTUAL_TABLES = ("_ZTV", "_ZTC")
_POINTER_BYTES = 8
_COPIES = ("v_mov_b32", "v_mov_b64", "s_mov_b32", "s_mov_b64", "v_readfirstlane_b32")


class _ImageScan:
    """Looks at the code around each `s_getpc_b64` of an image."""

    def __init__(self, code_object: CodeObject, decoder: Decoder) -> None:
        self._code_object, self._decoder = code_object, decoder

    def _decode(self, address: int) -> Instruction | None:
        window = self._code_object.code_at(address, 32)
        try:
            return self._decoder.decode(window, 0, address) if window else None
        except UnknownInstruction:
            return None

    def _starts(self) -> Iterator[Instruction]:
        for start, size in self._code_object.code_ranges:
            for found in _WITHOUT_SOURCE.finditer(self._code_object.read(start, size)):
                inst = None if found.start() % 4 else self._decode(start + found.start())
                if inst and inst.name == "s_getpc_b64":
                    yield inst

    def _sum_after(self, first: Instruction) -> tuple[int, Instruction] | None:
        """Returns the address that is computed, and the instruction that does it."""
        known, inst = KnownAddresses(), first
        for _ in range(_LONGEST_SUM):
            if (address := known.step(inst, self._code_object)) is not None:
                return address, inst
            if not (following := self._decode(inst.next_address)):
                break
            inst = following
        return None

    def _is_only_called(self, register: Register, start: int) -> bool:
        """Returns whether all that the code does with a register's value is to jump there.

        The value may outlive any call, as compilers know which registers a callee leaves alone.
        """
        pending, seen, is_called = [start], set(), False
        while pending:
            address = pending.pop()
            if address in seen:
                continue
            seen.add(address)
            if len(seen) > _LONGEST_SEARCH or not (inst := self._decode(address)):
                return False
            flow = inst.flow
            if register in inst.uses():
                if flow not in (Flow.CALL, Flow.SET_PC):
                    return False
                is_called = True
            elif flow is Flow.SET_PC and inst.src[0].registers != RETURN_ADDRESS:
                return False  # it may be a long jump, after which the value is still there
            if register not in inst.defs():
                target = inst.branch_target if flow in (Flow.JUMP, Flow.BRANCH) else None
                pending += BasicBlock([inst], flow, target).successors()
        return is_called

    def taken_among(self, functions: set[int]) -> set[int]:
        """Returns the functions whose address the code may keep or pass on."""
        taken = set[int]()
        for first in self._starts() if functions else ():
            if not (found := self._sum_after(first)):
                return functions
            address, inst = found
            if address in functions and address not in taken:
                assert inst.dst
                if not self._is_only_called(inst.dst.register, inst.next_address):
                    taken.add(address)
        return taken


class _Point(NamedTuple):
    """The place before an instruction."""

    block: int
    position: int


class _Definition(NamedTuple):
    point: _Point
    inst: Instruction
    dword: int  # of its destination


class _ReachingDefinitions:
    """Searches backwards from one call, within its function."""

    def __init__(
        self, blocks: Mapping[int, BasicBlock], sources: Mapping[int, list[int]], call: BasicBlock
    ) -> None:
        self._blocks, self._sources, self._call = blocks, sources, call

    def of(self, register: Register, point: _Point) -> list[_Definition] | None:
        """Returns None if it finds a call, the function's entry or a change of the active lanes."""
        found, pending, seen = [], [point], set[int]()
        while pending:
            start, end = pending.pop()
            for index in reversed(range(end)):
                inst = self._blocks[start].instructions[index]
                written = inst.defs()
                if register in written:
                    part = next(each for each in inst.parts if register in each.defs())
                    dword = part.defs().index(register)
                    found.append(_Definition(_Point(start, index), part, dword))
                    break
                changes_lanes = EXEC_LO in written or EXEC_HI in written
                if inst.flow is Flow.CALL or (changes_lanes and register.is_vector):
                    return None
            else:
                if start not in self._sources or len(seen) > _LONGEST_SEARCH:
                    return None
                for source in self._sources[start]:
                    # A waterfall loop goes round for the lanes that the call has left alone.
                    repeats = register.is_vector and source == self._call.next_address
                    if source not in seen and not (repeats and self._blocks[start] is self._call):
                        seen.add(source)
                        pending.append(_Point(source, len(self._blocks[source].instructions)))
        return found

    def loads_of(self, register: Register, point: _Point, depth: int = 4) -> list[_Definition]:
        """Returns the loads from global memory that give a register, or none if not all do."""
        loads = []
        for each in (self.of(register, point) if depth else None) or ():
            inst, properties = each.inst, each.inst.properties
            found = []
            if inst.name in _COPIES and inst.src[0].registers and not inst.has_dpp:
                found = self.loads_of(inst.src[0].registers[each.dword], each.point, depth - 1)
            elif properties.operation is Operation.LOAD:
                found = [each] if properties.segment in (Segment.GLOBAL, Segment.FLAT) else []
            if not found:
                return []
            loads += found
        return loads

    def slots_of(self, register: Register, point: _Point) -> set[int]:
        """Returns where it is loaded from, as offsets from loaded pointers. May find none."""
        slots = set()
        for load_point, inst, dword in self.loads_of(register, point):
            terms = [x for x in (inst.addr, inst.base, inst.soffset) if x and x.registers]
            if len(terms) != 1 or not self.loads_of(terms[0].register, load_point):
                return set()
            slots.add(inst.fields.get("offset", 0) + 4 * dword)
        return slots


class CallTargets:
    """The functions of an image that pointers may name."""

    def __init__(self, code_object: CodeObject, decoder: Decoder) -> None:
        self._code_object = code_object
        self.functions = {
            at for at, _, name in code_object.functions if name not in code_object.kernels
        }
        pointers = {at: to for at, to in code_object.relocations.items() if self.is_code(to)}
        self._by_slot: dict[int, set[int]] = defaultdict(set)
        in_tables = set[int]()
        for name, symbol in code_object.symbols.items():
            if name.startswith(_VIRTUAL_TABLES):
                table = range(symbol.address, symbol.address + symbol.size, _POINTER_BYTES)
                in_tables.update(table)
                self._add_virtual_table(table, pointers)
        self._in_any = set(pointers.values())
        self._outside_tables = {to for at, to in pointers.items() if at not in in_tables}
        self._outside_tables |= _ImageScan(code_object, decoder).taken_among(self.functions)

    def is_code(self, address: int) -> bool:
        return any(0 <= address - start < size for start, size in self._code_object.code_ranges)

    def _add_virtual_table(self, table: range, pointers: Mapping[int, int]) -> None:
        """An object points just past an offset and a type's address, neither of which is code."""
        for first in range(2, len(table)):
            if table[first - 1] not in pointers and table[first - 2] not in pointers:
                for entry in table[first:]:
                    if entry in pointers:
                        self._by_slot[entry - table[first]].add(pointers[entry])

    def of_jumps(
        self, blocks: Mapping[int, BasicBlock], entries: set[int], computed: set[int]
    ) -> Iterator[tuple[int, set[int]]]:
        """Yields each block that ends in a jump to an unknown place, with its targets.

        `entries` are the functions that are known so far, and `computed` the addresses that the
        blocks compute. Among those, hand-written code has labels that no symbol marks.
        """
        sources = defaultdict(list)
        for start, block in blocks.items():
            for successor in block.successors():
                if successor not in entries:
                    sources[successor].append(start)
        computed = set(filter(self.is_code, computed))
        jumped_to = {block.target for block in blocks.values()} - entries
        labels = computed - self.functions - jumped_to
        anywhere = self._outside_tables | labels
        for start, block in blocks.items():
            if not block.is_indirect:
                if block.may_return:  # hand-written code has its own uses for those registers
                    yield start, labels
                continue
            search = _ReachingDefinitions(blocks, sources, block)
            point, targets = _Point(start, len(block.instructions) - 1), set(anywhere)
            for register in block.instructions[-1].src[0].registers[:1]:
                slots = search.slots_of(register, point)
                virtual = [self._by_slot[slot] for slot in slots] or [self._in_any]
                targets.update(*virtual)
                # It may choose between functions that are only ever called.
                found = search.of(register, point)
                if found is None or any(each.inst.name == "s_add_u32" for each in found):
                    targets |= computed & self.functions
            yield start, targets

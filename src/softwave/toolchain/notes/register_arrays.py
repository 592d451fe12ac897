"""Finds the indices of local arrays that the optimiser has turned into vectors.

An index out of range gives poison, and not a fault, so LLVM may compute `a[i]` ahead of the
`if (i < n)` that guards it. Only an operation whose result is needed whenever it runs may be
checked. That is decided by following the poison along every path: each must bring it to a store, a
branch, a call or an update of a loop's variable. A correct program does none of these with poison.
"""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import NamedTuple, TypeVar

from softwave.codeobject.notes import IndexNote
from softwave.toolchain.ir_text import NAME, split_operands
from softwave.toolchain.notes.provenance import local_in

INDEXES_VECTOR = re.compile(
    rf"^  %{NAME} = (?:extract|insert)element <(\d+) x ([^>]+)> .*, i\d+ %{NAME}(?:, !.*)?$",
    re.MULTILINE,
)
_P = TypeVar("_P")
_LABEL = re.compile(rf"^({NAME}):.*", re.MULTILINE)
_INSTRUCTION = re.compile(
    rf"^  (?:(%{NAME}) = )?(?:\w*tail )?(\w+)(.*(?:\n    i\d.*)*(?:\n  \].*)?)", re.MULTILINE
)
_LOCAL = re.compile(rf"%{NAME}")
_TARGET = re.compile(rf"label (%{NAME})")
_INCOMING = re.compile(rf"\[ (%{NAME}), (%{NAME}) \]")
_LOCATION = re.compile(r"!dbg (!\d+)")
_WIDE_ELEMENTS = ("double", "i64", "ptr", "ptr addrspace(1)", "ptr addrspace(4)")
_EFFECTS = ("store", "load", "atomicrmw", "cmpxchg", "br", "switch", "call", "ret")
_CONNECTIVES = ("select", "and", "or")
_SLICE = "%largephi."  # of a vector whose phi the back end has split
# The vectoriser packs a value with others, whose elements then have no poison. Once that has
# happened on a path, this stands among its poisoned values.
_IN_PART = "in part"
_PACKS = ("insertelement", "insertvalue", "shufflevector")
_UNPACKS = ("extractelement", "extractvalue", "shufflevector")
_MOST_STEPS = 100_000  # for each function


class _Instruction(NamedTuple):
    result: str
    opcode: str
    text: str
    operands: frozenset[str]
    block: str

    @property
    def location(self) -> str:
        found = _LOCATION.search(self.text)
        return found[1] if found else ""

    @property
    def indexed_vector(self) -> re.Match[str] | None:
        if "element" not in self.opcode:
            return None
        return INDEXES_VECTOR.match(f"  {self.result} = {self.opcode}{self.text}")


def checked_indices(function: str, position_of: Callable[[str], _P]) -> dict[_P, IndexNote | None]:
    """Returns the array that is indexed at each source position, or None if that is unsafe."""
    if not INDEXES_VECTOR.search(function):
        return {}
    flow = _PoisonFlow(function)
    found: dict[_P, IndexNote | None] = {}
    others = set()
    for label, block in flow.blocks.items():
        for place, each in enumerate(block):
            if (vector := each.indexed_vector) and each.location:
                position = position_of(each.location)
                note = IndexNote(int(vector[1]), 0, 2 if vector[2] in _WIDE_ELEMENTS else 1)
                is_safe = found.get(position, note) == note and flow.is_needed(label, place)
                found[position] = note if is_safe else None
            elif each.opcode in ("icmp", "switch"):
                others.add(position_of(each.location))
    # Within a macro, the source's own comparisons could not be told from those of the index.
    return {position: None if position in others else note for position, note in found.items()}


class _PoisonFlow:
    def __init__(self, function: str) -> None:
        entry, *labelled = _LABEL.split(function)
        texts = {"": entry, **{f"%{x}": y for x, y in zip(*[iter(labelled)] * 2, strict=True)}}
        self.blocks = {
            label: [
                _Instruction(result, opcode, rest, frozenset(_LOCAL.findall(rest)), label)
                for result, opcode, rest in _INSTRUCTION.findall(text)
                if opcode != "uselistorder"
            ]
            for label, text in texts.items()
        }
        self._users: dict[str, list[_Instruction]] = defaultdict(list)
        for block in self.blocks.values():
            for each in block:
                for operand in each.operands:
                    self._users[operand].append(each)
        self._operands = {x.result: x.operands for block in self.blocks.values() for x in block}
        self._steps = 0

    def _may_be_flattened(self, label: str) -> bool:
        """Whether it only tests a further condition, which the back end may do ahead of time."""
        *body, end = self.blocks[label]
        is_pure = all(each.opcode not in ("phi", *_EFFECTS) for each in body)
        return is_pure and len(_TARGET.findall(end.text)) > 1

    def _may_precede_exit(self, update: _Instruction, used_in: set[str]) -> bool:
        """Whether LLVM may have moved it above a test that ends its loop, to merge two tests.

        Then the branch has a compound condition, or nothing after the loop wants the update.
        """
        *body, end = self.blocks[update.block]
        is_compound = any(x.result in end.operands and x.opcode in _CONNECTIVES for x in body)
        return len(_TARGET.findall(end.text)) > 1 and (is_compound or used_in <= {update.block})

    def _updates_loop(self, update: _Instruction) -> bool:
        """Whether it is a phi's next value, which nothing chooses, and depends on the last."""
        users = list(self._users[update.result])
        for each in users:
            users += self._users[each.result] if each.result.startswith(_SLICE) else []
        phis = {x.result: x.block for x in users if x.opcode == "phi" and x is not update}
        if not phis or any(each.opcode == "select" for each in users):
            return False
        sources, seen = list(update.operands), set(update.operands)
        for source in sources:
            if source in phis:
                return not self._may_precede_exit(update, {x.block for x in users} - {phis[source]})
            fresh = self._operands.get(source, frozenset()) - seen
            seen |= fresh
            sources += fresh
        self._steps += len(sources)
        return False

    def _passes_on(self, each: _Instruction, poisoned: set[str]) -> bool:
        if each.opcode in _UNPACKS:
            return _IN_PART not in poisoned
        if each.opcode != "select":
            return each.opcode != "freeze"
        condition, *arms = (
            not poisoned.isdisjoint(_LOCAL.findall(x)) for x in split_operands(each.text)[:3]
        )
        return condition or all(arms)

    def _uses(self, instructions: list[_Instruction], poisoned: set[str]) -> bool:
        """Runs part of a block. Returns whether poison has had an effect, or else spreads it."""
        self._steps += len(instructions)
        for each in instructions:
            if each.opcode == "unreachable":
                return True
            if each.opcode == "phi":
                if each.result in poisoned and self._updates_loop(each):
                    return True
            elif poisoned.isdisjoint(each.operands) or not self._passes_on(each, poisoned):
                poisoned.discard(each.result)
            elif (each.opcode in _EFFECTS and "@llvm." not in each.text) or self._updates_loop(
                each
            ):
                return True
            else:
                if each.opcode in _PACKS and not each.indexed_vector:
                    vector = local_in(split_operands(each.text)[0])
                    is_whole = each.opcode == "insertelement" and vector in poisoned
                    poisoned.update(() if is_whole else [_IN_PART])
                poisoned.add(each.result)
        return False

    def _onward(self, label: str, poisoned: set[str]) -> Iterator[tuple[str, frozenset[str]]]:
        """Yields each successor of a block, with the poison that enters it."""
        for target in set(_TARGET.findall(self.blocks[label][-1].text)):
            phis = [each for each in self.blocks[target] if each.opcode == "phi"]
            entering = {
                phi.result
                for phi in phis
                for value, source in _INCOMING.findall(phi.text)
                if value in poisoned and source == label
            }
            yield target, frozenset(poisoned - {phi.result for phi in phis} | entering)

    def is_needed(self, label: str, place: int) -> bool:
        operation = self.blocks[label][place]
        if self._may_be_flattened(label) or self._steps > _MOST_STEPS:
            return False
        if self._updates_loop(operation):
            return True
        pending = [(label, place + 1, frozenset({operation.result}))]
        seen = set[tuple[str, frozenset[str]]]()
        while pending:
            label, start, entering = pending.pop()
            poisoned = set(entering)
            if self._uses(self.blocks[label][start:], poisoned):
                continue
            onward = set(self._onward(label, poisoned))
            if poisoned <= {_IN_PART} or not onward or self._steps > _MOST_STEPS:
                return False
            pending += [(target, 0, values) for target, values in onward - seen]
            seen |= onward
        return True

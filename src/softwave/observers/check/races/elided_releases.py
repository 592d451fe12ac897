"""Finds the flags whose release may have left no instruction, in code that has no notes.

A release is mostly a wait for the wave's stores, and LLVM drops it where none can be outstanding.
A forward data flow analysis over the machine code finds those places.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from softwave.isa.properties import Operation, Segment, Unit

if TYPE_CHECKING:
    from softwave.isa.instruction import Instruction
    from softwave.isa.waits import Counter
    from softwave.lift.control import Code

_SHARED_SEGMENTS = (Segment.GLOBAL, Segment.FLAT, Segment.BUFFER)


def _writes(inst: Instruction) -> bool:
    properties = inst.properties
    return (
        properties.unit is Unit.VMEM
        and properties.segment in _SHARED_SEGMENTS
        and properties.operation in (Operation.STORE, Operation.ATOMIC)
    )


def _may_set_flag(inst: Instruction) -> bool:
    if inst.properties.operation is Operation.ATOMIC:
        return inst.properties.precision is None
    return any(map(inst.fields.get, ("glc", "sc1", "scope")))


def flags_with_no_store_pending(code: Code, stores: Counter) -> set[int]:
    """Returns the addresses of those that no store reaches without a wait on its counter."""
    found = {pc for pc, inst in code.instructions.items() if _writes(inst) and _may_set_flag(inst)}
    pending = [(start, False) for start in code.blocks] if found else []
    reached = set[int]()  # the blocks that a store may be outstanding at
    while pending:
        start, is_storing = pending.pop()
        for inst in code.blocks[start].instructions:
            if is_storing:
                found.discard(inst.address)
            if inst.waits().get(stores) == 0:
                is_storing = False
            is_storing |= _writes(inst) and not inst.dst
        for successor in code.blocks[start].successors() if is_storing else ():
            if successor in code.blocks and successor not in reached:
                reached.add(successor)
                pending.append((successor, True))
    return found

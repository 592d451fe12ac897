"""Finds the release fences where one counter serves loads and stores, as on CDNA.

There a release is a wait until that counter is 0, and so looks like any wait for a load. Treating
every such wait as a fence would be right, but slow on a back end where fences cost.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from softwave.isa.instruction import Instruction
from softwave.isa.properties import Operation, Ordering, Segment, Unit
from softwave.isa.waits import Counter

_SHARED_SEGMENTS = (Segment.GLOBAL, Segment.FLAT, Segment.BUFFER)


def _is_shared(inst: Instruction) -> bool:
    """Whether it acts on memory that other workgroups can see."""
    properties = inst.properties
    return properties.unit is Unit.VMEM and properties.segment in _SHARED_SEGMENTS


def _synchronises(inst: Instruction) -> bool:
    """Code without any such instruction has no way to read a flag that it sets."""
    properties = inst.properties
    return _is_shared(inst) and (
        bool(inst.fields.get("glc"))
        or properties.operation is Operation.ATOMIC
        or Ordering.ACQUIRE in properties.ordering
    )


def _may_publish(inst: Instruction) -> bool:
    return _is_shared(inst) and inst.properties.operation is not Operation.LOAD


def find_releases(blocks: Sequence[Sequence[Instruction]]) -> Iterator[int]:
    """Yields the address of each wait that may be for stores."""
    if not any(_synchronises(inst) for block in blocks for inst in block):
        return
    for block in blocks:
        awaits_load = False
        for index, inst in enumerate(block):
            if inst.waits().get(Counter.LOAD) == 0:
                if not awaits_load or any(map(_may_publish, block[index + 1 : index + 2])):
                    yield inst.address
                awaits_load = False
            elif inst.dst and _is_shared(inst):
                awaits_load = True

"""Finds the argument of a kernel from which a stray address derives, so that a finding can name it.

This only chooses the words. A program may well reach one allocation from another's pointer, by the
difference of the two, so an access that lands in an allocation is never held against its argument.
"""

from __future__ import annotations

import re
from typing import TYPE_CHECKING
from weakref import WeakKeyDictionary

from softwave.ir.ops import Op
from softwave.lift.variant import PACKET

if TYPE_CHECKING:
    from softwave.backends.interface import Dispatch
    from softwave.codeobject.code_object import Kernel
    from softwave.ir.graph import Node

KEPT_ARGUMENT_BYTES = 256  # of each launch, as many launches are remembered
_MOST_NODES = 48
_TRITON_POINTER = re.compile(r"\*\D*(\d+)")  # as in *fp16 or *i1
_element_sizes = WeakKeyDictionary["Kernel", dict[str, int]]()


def arguments_in(address: Node) -> tuple[int, ...]:
    """Returns the offsets of the 64-bit arguments that may be terms of an address."""
    found, nodes = set(), [address]
    for node in nodes:
        operands: tuple[Node, ...] = ()
        if node.op is Op.LAUNCH_WORD and node.position >= PACKET.size:
            found.add(node.position - PACKET.size & -8)
        elif node.op in (Op.SELECT, Op.PACK):  # the high half is enough
            operands = node.args[1:]
        elif node.op in (Op.ADD, Op.ADD_HIGH, Op.PHI, Op.HIGH, Op.AND, Op.OR):
            operands = node.args[:2] if node.op is Op.ADD_HIGH else node.args
        if len(nodes) < _MOST_NODES:
            nodes += [each for each in operands if each not in nodes]
    return tuple(sorted(found))


def values_of(dispatch: Dispatch, offsets: tuple[int, ...]) -> set[int]:
    words = (dispatch.arguments[offset : offset + 8] for offset in offsets)
    return {int.from_bytes(word, "little") for word in words if len(word) == 8}


def note_types(kernel: Kernel, arguments: list[tuple[str, str]]) -> None:
    """Takes the name and type of each argument, as Triton spells them."""
    pointers = ((name, _TRITON_POINTER.match(type)) for name, type in arguments)
    _element_sizes[kernel] = {name: max(int(bits[1]) // 8, 1) for name, bits in pointers if bits}


def element_size(kernel: Kernel, tensor: str) -> int | None:
    return _element_sizes.get(kernel, {}).get(tensor)

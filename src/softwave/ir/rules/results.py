"""Rules for the results of loads and calls."""

from __future__ import annotations

from softwave.ir.builder import Builder
from softwave.ir.graph import Node
from softwave.ir.inputs import LAUNCH
from softwave.ir.matching import split_offset
from softwave.ir.ops import Op
from softwave.ir.rules.registry import rule
from softwave.ir.types import INT32, INT64, Type


@rule(Op.LAUNCH_WORD)
def _launch_word(b: Builder, type: Type, offset: int) -> Node | None:
    known = b.launch_constants.get(offset)
    return b.const(type, known) if known is not None and type is INT32 else None


@rule(Op.PART)
def _part(b: Builder, type: Type, position: int, whole: Node) -> Node | None:
    """Takes a routine's shortcut, or turns a load from the launch block into pure words."""
    if whole.op is Op.CALL:
        routine = whole.routine
        return routine.shortcut(b, *whole.args) if routine.shortcut else None
    if whole.op is not Op.LOAD:
        return None
    base, offset = split_offset(whole.address)
    offset += position
    size = type.bits // 8
    if base.op is not Op.INPUT or base.input is not LAUNCH:
        return None
    if offset + size > b.function.facts.size or offset % min(size, 4):
        return None
    word = b.make(Op.LAUNCH_WORD, INT32, attr=offset & ~3)
    if type is INT64:
        return b.make(Op.PACK, INT64, word, b.make(Op.LAUNCH_WORD, INT32, attr=offset + 4))
    return b.make(Op.TRUNC, type, b.binary(Op.LSHR, word, offset % 4 * 8))

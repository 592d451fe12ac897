"""Rules for the results of loads and calls."""

from __future__ import annotations

from typing import TYPE_CHECKING

from softwave.ir.graph import Node
from softwave.ir.inputs import LAUNCH
from softwave.ir.matching import split_offset
from softwave.ir.ops import Op
from softwave.ir.rules.registry import rule
from softwave.ir.types import INT32, INT64, Type

if TYPE_CHECKING:
    from softwave.ir.builder import Builder


@rule(Op.LAUNCH_WORD)
def _launch_word(b: Builder, type: Type, offset: int) -> Node | None:
    known = b.launch_constants.get(offset)
    return b.const(type, known) if known is not None and type is INT32 else None


@rule(Op.PART)
def _part(b: Builder, type: Type, position: int, whole: Node) -> Node | None:
    """The position is a byte offset in a load, and a result's number in a call."""
    if whole.op is Op.CALL:
        routine = whole.attr
        return routine.shortcut(b, *whole.args) if routine.shortcut else None

    if whole.op is Op.PROBE:
        return None
    base, offset = split_offset(whole.args[0])
    offset += position
    size = type.bits // 8
    if base.attr is not LAUNCH or offset + size > b.function.facts.size or offset % min(size, 4):
        return None
    word = b.make(Op.LAUNCH_WORD, INT32, attr=offset & ~3)
    if type is INT64:
        return b.make(Op.PACK, INT64, word, b.make(Op.LAUNCH_WORD, INT32, attr=offset + 4))
    return b.make(Op.TRUNC, type, b.binary(Op.LSHR, word, offset % 4 * 8))

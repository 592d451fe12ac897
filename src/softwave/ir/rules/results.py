"""Rules for the results of loads and calls."""

from __future__ import annotations

from typing import TYPE_CHECKING

from softwave.ir.graph import INT32, INT64, Node, Type
from softwave.ir.inputs import LAUNCH
from softwave.ir.rules.registry import rule, split_offset

if TYPE_CHECKING:
    from softwave.ir.builder import Builder


@rule("launch_word")
def _launch_word(b: Builder, type: Type, offset: int) -> Node | None:
    known = b.launch_constants.get(offset)
    return b.const(type, known) if known is not None and type is INT32 else None


@rule("part")
def _part(b: Builder, type: Type, position: int, whole: Node) -> Node | None:
    """The position is a byte offset in a load, and a result's number in a call."""
    if whole.op == "call":
        routine = whole.attr
        return routine.shortcut(b, *whole.args) if routine.shortcut else None

    if whole.op == "probe":
        return None
    base, offset = split_offset(whole.args[0])
    offset += position
    size = type.bits // 8
    if base.attr is not LAUNCH or offset + size > b.function.facts.size or offset % min(size, 4):
        return None
    word = b.make("launch_word", INT32, attr=offset & ~3)
    if type is INT64:
        return b.make("pack", INT64, word, b.make("launch_word", INT32, attr=offset + 4))
    return b.make("trunc", type, b.binary("lshr", word, offset % 4 * 8))

"""Atomics: a loop over the active lanes, written once for each operation."""

from __future__ import annotations

from typing import TYPE_CHECKING

from softwave.backends.cpu.native_library import MAX_LANES
from softwave.backends.cpu.vectors import VectorEmitter
from softwave.backends.llvm.writer import LaneEmitter
from softwave.ir.access import Atomic, Space
from softwave.ir.graph import INT64, Node

if TYPE_CHECKING:
    from softwave.backends.cpu.waves import WaveEmitter

_SINGLE_INSTRUCTIONS = ("xchg", "add", "sub")


def _update(out: LaneEmitter, atomic: Atomic, shared: bool, pointer: str, data: list[str]) -> str:
    """Gives the old value. A workgroup's LDS is only ever touched by one thread."""
    type = atomic.update.parameters[0]
    if shared and atomic.native in _SINGLE_INSTRUCTIONS:
        return out.emit(type.name, f"atomicrmw {atomic.native} {pointer}, {data[0]} seq_cst")
    if shared:
        out.do("br label %retry")
        out.start("retry")
    old = out.load(type.name, pointer, traits="volatile ")
    [new] = out.apply(atomic.update, [old, *data])
    if shared:
        outcome = out.emit("", f"cmpxchg {pointer}, {old}, {new} seq_cst seq_cst")
        out.branch(out.emit("i1", f"extractvalue {{{type}, i1}}{outcome}, 1"), "stored", "retry")
        out.start("stored")
    else:
        out.store(new, pointer)
    return old


def _define_loop(out: VectorEmitter, name: str, atomic: Atomic, shared: bool) -> None:
    type, *operands = atomic.update.parameters
    size = type.bits // 8
    out.start("entry")
    with out.each_lane("i64 %mask") as lane:
        pointer = out.load("ptr", out.offset(out.member("addresses"), out.binary("mul", lane, 8)))
        first = out.offset(out.member("data"), out.binary("mul", lane, size))
        rows = (out.offset(first, n * size * MAX_LANES) for n in range(len(operands)))
        data = [out.load(type.name, row) for row in rows]
        # Lanes that are out of LDS's range all point here, and each must read 0.
        out.store("i64 0", out.member("spare"))
        out.store(_update(out, atomic, shared, pointer, data), first)
    out.do("ret void")
    out.module.define(name, f"internal void @{name}(ptr %group, i64 %mask)", out.lines, "noinline")


def write_atomic(out: WaveEmitter, node: Node) -> str:
    address, mask, *data = node.args
    access = node.attr
    shared = access.space is not Space.LDS
    name = f"{access.atomic.update.name}_{'shared' if shared else 'lds'}"
    if name not in out.module.definitions:
        _define_loop(out.sibling(1), name, access.atomic, shared)
    addresses = out.cast("zext", out.wide(address), out.type_text(INT64, True))
    out.store(addresses, out.member("addresses"), 64)
    for index, value in enumerate(data):
        out.store(out.wide(value), out.member("data", index * access.size * MAX_LANES), 64)
    out.helper("void", "sw_resolve", node, f"i32 {access.space.value}", f"i32 {access.size}")
    out.call("void", name, "ptr %group", out.cast("zext", out.bits_of(mask), "i64"))
    return out.load(out.type_text(node.type, True), out.member("data"), 64)

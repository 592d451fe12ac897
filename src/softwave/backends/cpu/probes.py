"""Probes, as calls into an observer's library. native/probes.h gives the convention."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import pairwise
from typing import TYPE_CHECKING

from softwave.backends.cpu.accesses import address_tree
from softwave.backends.cpu.lowering import Pattern
from softwave.backends.cpu.native_library import MAX_LANES
from softwave.ir.graph import INT1, INT32, INT64, VOID, Node
from softwave.ir.rules.registry import is_const

if TYPE_CHECKING:
    from softwave.backends.cpu.waves import WaveEmitter

_IRREGULAR = -(1 << 31)


def probe_operands(probe: Node, pattern: Pattern) -> Sequence[Node]:
    certain = is_const(probe.args[-pattern.runs - 1], 1)
    return [*([] if certain else address_tree(probe.args[0])[1]), *probe.args[1:]]


def _describe(out: WaveEmitter, pattern: Pattern) -> str:
    offsets, length = pattern.offsets, len(pattern.offsets) // pattern.runs
    steps = {b - a for lane, (a, b) in enumerate(pairwise(offsets), 1) if lane % length}
    step = steps.pop() if len(steps) == 1 else _IRREGULAR
    words = [f"i32 {word}" for word in (pattern.runs, min(offsets), max(offsets), step, *offsets)]
    return "ptr @" + out.module.table(f"constant [{len(words)} x i32] [{', '.join(words)}]")


def _pass_addresses(out: WaveEmitter, probe: Node, pattern: Pattern | None) -> str:
    address = probe.args[0]
    if not pattern:
        out.store(out.wide(address), out.member("addresses"), 64)
        return "ptr null"
    guard, *bases = probe.args[-pattern.runs - 1 :]
    for run, base in enumerate(bases):
        out.store(out.cast("zext", out.operand(base), "i64"), out.member("spare", 8 * run), 8)
    if is_const(guard, 1):
        return _describe(out, pattern)
    holds, broken, done = out.operand(guard), out.fresh("broken"), out.fresh("done")
    out.branch(holds, done, broken, likely=True)
    out.start(broken)
    with out.aside():
        for step in address_tree(address)[0]:
            out.nearby[step] = out.pure(step)
        _pass_addresses(out, probe, None)
    out.do(f"br label %{done}")
    out.start(done)
    return out.select(holds, _describe(out, pattern), "ptr null")


def _rows_of(out: WaveEmitter, operand: Node) -> list[str]:
    if operand.type is INT1 and operand.varying:
        return [out.cast("zext", out.bits_of(operand), "i64")]
    row_type = out.type_text(INT32, operand.varying)
    value = out.operand(operand)
    if operand.type is INT64:
        return [
            out.cast("trunc", each, row_type) for each in (value, out.binary("lshr", value, 32))
        ]
    return [out.cast("zext", value, row_type)]


def _whole_row(out: WaveEmitter, operand: Node) -> list[str]:
    if operand.type is INT64:
        return [out.operand(operand)]
    return [out.cast("zext", out.wide(operand), out.type_text(INT32, True))]


def write_probe(out: WaveEmitter, probe: Node, pattern: Pattern | None) -> None:
    if not probe.attr.guarded:
        return _write_call(out, probe, pattern)
    needed, done = out.fresh("needed"), out.fresh("done")
    out.branch(out.test("eq", out.operand(probe.args[2]), 0), done, needed, likely=True)
    out.start(needed)
    with out.aside():
        _write_call(out, probe, pattern)
    out.do(f"br label %{done}")
    out.start(done)


def _write_call(out: WaveEmitter, probe: Node, pattern: Pattern | None) -> None:
    rows_of = _whole_row if probe.attr.whole_rows else _rows_of
    operands = probe.args[2 : -pattern.runs - 1 if pattern else None]
    described = _pass_addresses(out, probe, pattern) if probe.attr.has_address else "ptr null"
    for index, row in enumerate(row for operand in operands for row in rows_of(out, operand)):
        out.store(row, out.member("data", 4 * MAX_LANES * index), 64)
    lanes = out.cast("zext", out.bits_of(probe.args[1]), "i64")
    site = out.site_of(probe), "i32 %wave"
    result = out.call("i64", probe.attr.function, "ptr %group", lanes, *site, described)
    if probe.type is not VOID:
        out.bind(probe, out.cast("trunc", result, probe.type.name))
    for part in out.parts.get(probe, ()):
        row_type = out.type_text(part.type, part.varying)
        out.bind(part, out.load(row_type, out.member("data", MAX_LANES * part.attr), 64))

"""Probes, as calls into an observer's library. native/probes.h gives the convention."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import pairwise

from softwave.backends.cpu.accesses import rematerialise_address
from softwave.backends.cpu.affine import address_tree
from softwave.backends.cpu.waves import ROW_ALIGNMENT, WaveEmitter, data_row, group_member
from softwave.backends.llvm.values import I32, I64, PTR, LlvmValue, constant_array, scalar_type
from softwave.ir.attributes import Affine
from softwave.ir.graph import Node
from softwave.ir.matching import is_const
from softwave.ir.types import INT1, INT64, VOID

_IRREGULAR = -(1 << 31)
_NULL = PTR.constant("null")


def affine_probe_operands(node: Node) -> Sequence[Node]:
    """Returns the values that must have been computed before a probe with an affine address."""
    leaves = [] if is_const(node.guard, 1) else address_tree(node.address)[1]
    return [*leaves, node.active, *node.data, node.guard, *node.bases]


def _describe(out: WaveEmitter, affine: Affine) -> LlvmValue:
    """Returns the address of a constant `struct pattern`."""
    offsets, length = affine.offsets, len(affine.offsets) // affine.runs
    strides = {b - a for lane, (a, b) in enumerate(pairwise(offsets), 1) if lane % length}
    stride = strides.pop() if len(strides) == 1 else _IRREGULAR
    words = affine.runs, min(offsets), max(offsets), stride, *offsets
    return out.module.table(constant_array(I32, words))


def _pass_addresses(out: WaveEmitter, node: Node) -> LlvmValue:
    """Puts the bases or the addresses in the group, and returns the argument that says which."""
    if not node.affine:
        out.pass_addresses(out.wide(node.address))
        return _NULL
    for run, base in enumerate(node.bases):
        out.store(out.cast("zext", out.operand(base), I64), group_member(out, "spare", 8 * run), 8)
    if is_const(node.guard, 1):
        return _describe(out, node.affine)
    guard = out.operand(node.guard)
    with out.unless(guard):
        out.pass_addresses(rematerialise_address(out, node))
    return out.select(guard, _describe(out, node.affine), _NULL)


def _rows_of(out: WaveEmitter, operand: Node) -> list[LlvmValue]:
    if operand.type is INT1 and operand.varying:
        return [out.mask_of(operand)]
    value = out.operand(operand)
    if operand.type is INT64:
        return [out.cast("trunc", each, I32) for each in (value, out.binary("lshr", value, 32))]
    return [out.cast("zext", value, I32)]


def _whole_row(out: WaveEmitter, operand: Node) -> list[LlvmValue]:
    if operand.type is INT64:
        return [out.operand(operand)]
    return [out.cast("zext", out.wide(operand), I32)]


def _place(out: WaveEmitter, node: Node, index: int) -> tuple[LlvmValue, int]:
    """Returns the address of a probe's nth operand or part, and its alignment."""
    if node.probe.packed:
        return group_member(out, "data", 8 * index), 8
    return data_row(out, index), ROW_ALIGNMENT


def _write_call(out: WaveEmitter, node: Node) -> None:
    probe = node.probe
    rows_of = _whole_row if probe.whole_rows or probe.packed else _rows_of
    described = _pass_addresses(out, node) if probe.has_address else _NULL
    for index, row in enumerate(row for operand in node.data for row in rows_of(out, operand)):
        out.store(row, *_place(out, node, index))
    result = out.call_helper(I64, probe.function, node, described)
    if node.type is not VOID:
        out.bind(node, out.cast("trunc", result, scalar_type(node.type)))
    for part in out.parts.get(node, ()):
        out.bind(part, out.load(out.type_of(part), *_place(out, node, part.position // 4)))


def write_probe(out: WaveEmitter, node: Node) -> None:
    if node.probe.guarded:
        with out.unless(out.test("eq", out.operand(node.data[0]), 0)):
            _write_call(out, node)
    else:
        _write_call(out, node)

"""Probes, as calls into an observer's library. native/probes.h gives the convention."""

from __future__ import annotations

from collections.abc import Sequence
from hashlib import blake2b
from itertools import pairwise

from softwave.backends.cpu.accesses import rematerialise_address
from softwave.backends.cpu.affine import address_tree
from softwave.backends.cpu.waves import (
    GROUP,
    ROW_ALIGNMENT,
    WAVE_NUMBER,
    WaveEmitter,
    data_row,
    group_member,
)
from softwave.backends.llvm.values import (
    I32,
    I64,
    PTR,
    LlvmValue,
    constant_array,
    constant_vector,
    scalar_type,
)
from softwave.ir.attributes import Affine
from softwave.ir.graph import Node
from softwave.ir.matching import is_const
from softwave.ir.types import INT1, INT64, VOID

_IRREGULAR = -(1 << 31)
_NO_KEY = 0
_FIRST_LANE_FACTOR = 16  # those before are for the mask, the wave and the bases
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


def _results_of(out: WaveEmitter, node: Node) -> list[Node]:
    return [*([] if node.type is VOID else [node]), *out.parts.get(node, ())]


def _call(out: WaveEmitter, node: Node, described: LlvmValue) -> LlvmValue:
    probe = node.probe
    if not probe.memoised:
        return out.call_helper(I64, probe.function, node, described)
    out.module.declare(probe.function, I64, [GROUP, I64.zero, I32.zero, I32.zero, _NULL])
    words = I32.constant(out.width // 2 if probe.has_address else 0)
    function = PTR.constant(f"@{probe.function}")
    return out.call_helper(I64, "sw_unexpected_probe", node, described, function, words)


def _write_call(out: WaveEmitter, node: Node) -> list[LlvmValue]:
    """Returns the values of `_results_of`."""
    probe = node.probe
    rows_of = _whole_row if probe.whole_rows or probe.packed else _rows_of
    described = _pass_addresses(out, node) if probe.has_address else _NULL
    for index, row in enumerate(row for operand in node.data for row in rows_of(out, operand)):
        out.store(row, *_place(out, node, index))
    result = _call(out, node, described)
    return [
        out.cast("trunc", result, scalar_type(node.type))
        if each is node
        else out.load(out.type_of(each), *_place(out, node, each.position // 4))
        for each in _results_of(out, node)
    ]


def _factor(name: object) -> int:
    """Returns an odd 64-bit number that is unrelated to those of other names."""
    return int.from_bytes(blake2b(repr(name).encode(), digest_size=8).digest(), "little") >> 1 | 1


def _hash_of_lanes(out: WaveEmitter, node: Node) -> LlvmValue:
    addresses = out.wide(node.address)
    active = out.select(out.wide(node.active), addresses, addresses.type.zero)
    factors = constant_vector(I64, (_factor(_FIRST_LANE_FACTOR + n) for n in range(out.width // 2)))
    products = out.binary("mul", out.bitcast(active, factors.type), factors)
    return out.call(I64, f"llvm.vector.reduce.add.{factors.type.mangled}", products)


def _key(out: WaveEmitter, node: Node) -> LlvmValue:
    """Returns a multilinear hash of a memoised probe's operands, whose addresses have 32 bits."""
    terms = [out.mask_of(node.active), WAVE_NUMBER]
    if node.affine:
        terms += (out.operand(base) for base in node.bases)
    elif node.probe.has_address:
        terms.append(
            _hash_of_lanes(out, node) if node.address.varying else out.operand(node.address)
        )
    # Probes of different functions may have the same site, as a barrier and a wave's end do.
    key = I64.constant(_factor((node.probe.function, node.affine and node.affine.offsets)))
    for index, term in enumerate(terms, 1):
        key = out.binary("add", key, out.binary("mul", out.cast("zext", term, I64), _factor(index)))
    key = out.binary("add", key, out.cast("zext", out.site_of(node), I64))
    if node.affine and not is_const(node.guard, 1):
        return out.select(out.operand(node.guard), key, I64.constant(_NO_KEY))
    return key


def _write_memoised(out: WaveEmitter, node: Node) -> list[LlvmValue]:
    key, cursor = _key(out, node), group_member(out, "expected")
    expected = out.load(PTR, cursor, 8)

    def skip() -> list[LlvmValue]:
        out.store(out.offset(expected, 8), cursor, 8)
        return [out.type_of(each).zero for each in _results_of(out, node)]

    def call() -> list[LlvmValue]:
        out.store(key, group_member(out, "unexpected"), 8)
        return _write_call(out, node)

    return out.either(out.test("eq", out.load(I64, expected, 8), key), skip, call)


def write_probe(out: WaveEmitter, node: Node) -> None:
    if node.probe.guarded:
        with out.unless(out.test("eq", out.operand(node.data[0]), 0)):
            _write_call(out, node)
    else:
        values = (_write_memoised if node.probe.memoised else _write_call)(out, node)
        for result, value in zip(_results_of(out, node), values, strict=True):
            out.bind(result, value)

"""Loads and stores of the rows that array_demotion.py has made. Their addresses need no test."""

from __future__ import annotations

from functools import partial

from softwave.backends.cpu.accesses import WaveAccess
from softwave.backends.cpu.records import LaneAddresses, load_records
from softwave.backends.cpu.scatters import RunStore
from softwave.backends.cpu.waves import WaveEmitter
from softwave.backends.llvm.values import I32, LlvmValue, constant_vector, integer, scalar_type
from softwave.ir.graph import Node
from softwave.ir.matching import is_const
from softwave.ir.ops import Op


def _store(out: WaveEmitter, value: LlvmValue, address: LlvmValue) -> list[LlvmValue]:
    out.store(value, address)
    return []


def _bind_parts(out: WaveEmitter, node: Node, elements: LlvmValue) -> None:
    """The simplifier makes a part of each half that is taken of a 64-bit element."""
    for part in out.parts.get(node, ()):
        shifted = out.binary("lshr", elements, 8 * part.position) if part.position else elements
        out.bind(part, out.cast("trunc", shifted, scalar_type(part.type)))


def _in_one_row(out: WaveEmitter, node: Node, row: LlvmValue) -> None:
    if node.op is Op.LOAD:
        _bind_parts(out, node, out.load(out.per_lane(integer(8 * node.access.size)), row))
        return
    value = out.wide(node.data[0])
    if out.width == 1:
        out.either(out.operand(node.active), partial(_store, out, value, row), list)
        return
    if not is_const(node.active, 1):
        # Unless the load is volatile, LLVM makes a masked store, which a later load must wait for.
        old = out.load(value.type, row, volatile=True)
        value = out.select(out.operand(node.active), value, old)
    out.store(value, row)


def write_row_access(out: WaveEmitter, node: Node) -> None:
    size = node.access.size
    first = out.offset(out.frame_start(), out.binary("mul", out.first_lane(), size))
    if out.width == 1 or not node.address.varying:
        _in_one_row(out, node, out.offset(first, out.operand(node.address)))
        return
    in_row = constant_vector(I32, range(0, size * out.width, size))
    addresses = LaneAddresses(first, out.binary("add", out.operand(node.address), in_row))
    if node.op is Op.STORE:
        fields = [out.wide(node.data[0])]
        RunStore(WaveAccess(out, node), range(out.width), fields).scatter(addresses)
    else:
        _bind_parts(out, node, *load_records(out, addresses, integer(8 * size), [0]))

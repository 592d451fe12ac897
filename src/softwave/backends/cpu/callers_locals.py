"""The fast path of a flat access that turns out to be to one variable on the stack.

A callee that is shared sees its callers' locals through pointers whose address space is not known.
Such a pointer is the same in all lanes, and so each dword that it reaches is a row of scratch.
"""

from __future__ import annotations

from softwave.backends.cpu.accesses import WaveAccess, rematerialise_address
from softwave.backends.cpu.strides import indexed
from softwave.backends.llvm.values import I32, I64, TRUE, LlvmValue
from softwave.ir.attributes import Space
from softwave.ir.graph import Node
from softwave.ir.launch import PRIVATE_BASE
from softwave.ir.ops import Op
from softwave.ir.types import INT32, INT64


def may_be_to_a_variable(node: Node) -> bool:
    """Returns whether it is a flat access of whole dwords, at a pointer that has no index."""
    if node.access.space is not Space.FLAT or node.access.size < 4:
        return False
    if node.address.varying and (node.affine or indexed(node.address).variable.type is not INT64):
        return False
    return not node.data if node.op is Op.LOAD else node.data[0].type is INT32


def move_variable_or_else(access: WaveAccess) -> list[LlvmValue]:
    """Writes the access, behind a test for a variable that is aligned and within the stack."""
    out, node = access.out, access.node
    addresses = rematerialise_address(out, node)
    if node.address.varying:
        some_lanes = out.binary("or", out.bits_of(node.active), 1 << out.width - 1)
        address = out.extract(addresses, out.intrinsic("cttz", some_lanes, TRUE))
    else:
        address = out.operand(node.address)
    start = out.binary("and", address, 0xFFFF_FFFC)
    limit = out.cast("zext", out.field("scratch_bytes"), I64)
    is_variable = out.binary(
        "and",
        out.test("eq", out.binary("or", start, PRIVATE_BASE), address),
        out.test("ule", out.binary("add", start, access.size), limit),
    )
    if node.address.varying:
        agree = access.in_active_lanes(out.test("eq", addresses, out.splat(address)))
        is_variable = out.binary("and", is_variable, agree)

    def move_rows() -> list[LlvmValue]:
        rows = WaveAccess(out, node, Space.SCRATCH).move_scratch_rows(out.cast("trunc", start, I32))
        return list(map(out.pack, rows[::2], rows[1::2])) if access.unit == 8 else rows

    return out.either(is_variable, move_rows, access.move, hint="")

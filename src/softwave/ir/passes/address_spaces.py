"""Address space inference: a flat access through the aperture of LDS or scratch becomes local."""

from __future__ import annotations

from softwave.ir.attributes import Input, Space
from softwave.ir.builder import Builder
from softwave.ir.folding import signed
from softwave.ir.graph import Node
from softwave.ir.launch import PRIVATE_BASE, SHARED_BASE
from softwave.ir.ops import Op
from softwave.ir.types import INT32, INT64

_APERTURES = {SHARED_BASE >> 32: Space.LDS, PRIVATE_BASE >> 32: Space.SCRATCH}
# The same upper halves, where constant folding is not to lose track of them.
SHARED_APERTURE = Input("shared_aperture", INT32, SHARED_BASE >> 32)
PRIVATE_APERTURE = Input("private_aperture", INT32, PRIVATE_BASE >> 32)
APERTURE_INPUTS = {SHARED_APERTURE: Space.LDS, PRIVATE_APERTURE: Space.SCRATCH}
_LARGEST_OFFSET = 1 << 40


def _is_offset(node: Node, depth: int = 3) -> bool:
    """Returns whether it is too small to cancel an aperture, as a difference of pointers may."""
    if node.op is Op.CONST:
        return abs(signed(node.value, 64)) < _LARGEST_OFFSET
    if node.op in (Op.ADD, Op.SUB, Op.MUL, Op.SHL) and depth:
        return all(_is_offset(arg, depth - 1) for arg in node.args)
    return node.op is Op.SEXT or node.bits < _LARGEST_OFFSET


def without_offset(address: Node) -> Node:
    """Returns the pointer to which an address adds an offset, or else the address itself."""
    if address.op is not Op.ADD:
        return address
    base, offset = address.args if _is_offset(address.rhs) else address.args[::-1]
    return base if _is_offset(offset) else address


def aperture_of(address: Node, depth: int = 3) -> Space | None:
    if address.op is Op.ADD and depth:
        return aperture_of(without_offset(address), depth - 1)
    if address.op is Op.PACK and address.rhs.op is Op.CONST:
        return _APERTURES.get(address.rhs.value)
    if address.op is Op.PACK and address.rhs.op is Op.INPUT:
        return APERTURE_INPUTS.get(address.rhs.input)
    return _APERTURES.get(address.value >> 32) if address.op is Op.CONST else None


def is_aperture(node: Node) -> bool:
    """Returns whether it is the upper half of an aperture, or a constant pointer into one."""
    if node.op is Op.CONST and node.type in (INT32, INT64):
        return node.value >> node.type.bits - 32 in _APERTURES
    return node.op is Op.INPUT and node.input in APERTURE_INPUTS


def infer_address_space(builder: Builder, node: Node) -> None:
    if space := aperture_of(node.address):
        node.attr = node.access._replace(space=space)
        node.args = (builder.make(Op.TRUNC, INT32, node.address), *node.args[1:])

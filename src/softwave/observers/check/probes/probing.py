"""What the parts of the instrumenter share. native/check.h describes the probes' operands."""

from __future__ import annotations

from softwave.ir.attributes import Probe
from softwave.ir.builder import Builder
from softwave.ir.graph import Function, Node
from softwave.ir.matching import is_const
from softwave.ir.ops import Op
from softwave.ir.types import INT1, INT32, INT64, INTEGER_OF_WIDTH, VOID
from softwave.observers.check.sites import CheckSite


def add_probe(
    b: Builder, function: str, site: int, lanes: Node, *operands: Node, guarded: bool = False
) -> None:
    """Appends a probe with no address. A guarded one is skipped while its first operand is 0."""
    attr = Probe(function, site, whole_rows=True, guarded=guarded)
    b.effect(Op.PROBE, VOID, b.const(INT32, 0), lanes, *operands, attr=attr)


def add_site(sites: list[CheckSite], site: CheckSite) -> int:
    sites.append(site)
    return len(sites) - 1


def complain(
    b: Builder, sites: list[CheckSite], site: CheckSite, lanes: Node, culprits: Node
) -> None:
    """Has the site reported if any of these lanes is in the 64-bit mask of culprits."""
    if not is_const(culprits, 0):
        add_probe(b, "check_reached", add_site(sites, site), lanes, culprits, guarded=True)


def lanes_where(b: Builder, value: Node) -> Node:
    """Returns the 64-bit mask of the lanes in which an integer is not zero."""
    flag = value if value.type is INT1 else b.invert(b.test(Op.EQ, value, 0))
    if not flag.varying:
        return b.select(flag, b.const(INT64, -1), b.const(INT64, 0))
    mask = b.make(Op.BALLOT, b.function.mask_type, flag)
    return mask if mask.type is INT64 else b.make(Op.ZEXT, INT64, mask)


def dwords_of(b: Builder, value: Node) -> list[Node]:
    if value.type.is_float:
        value = b.make(Op.BITCAST, INTEGER_OF_WIDTH[value.type.bits], value)
    if value.type is INT64:
        return [b.make(half, INT32, value) for half in (Op.TRUNC, Op.HIGH)]
    return [value if value.type is INT32 else b.make(Op.ZEXT, INT32, value)]


def list_operands_first(function: Function) -> None:
    """Moves each node up to its first user, and drops any later mention of it."""
    listed = set(function.phis())
    for block in function.blocks:
        edges = [each.incoming(phi, block) for each in block.successors for phi in each.phis]
        pending = [*block.nodes, *filter(None, [block.condition]), *edges][::-1]
        block.nodes = []
        while pending:
            node = pending.pop()
            if node in listed:
                continue
            if missing := [arg for arg in node.args if arg not in listed]:
                pending += (node, *missing)
            else:
                listed.add(node)
                block.nodes.append(node)

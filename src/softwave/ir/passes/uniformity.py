"""Uniformity analysis."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable

from softwave.ir.graph import Function, Node
from softwave.ir.ops import ACROSS_LANES, Op


def _users(nodes: Iterable[Node]) -> dict[Node, list[Node]]:
    users = defaultdict(list)
    for node in nodes:
        for arg in node.args:
            users[arg].append(node)
    return users


def infer_uniformity(function: Function) -> None:
    """Assumes that no phi varies, and lets what does vary prove otherwise."""
    nodes = [node for node in function.nodes() if node.varying]
    users = _users(nodes)
    pending = [
        node
        for node in nodes
        if node.op in ACROSS_LANES - {"permute"}
        or node.op in (Op.LOAD, Op.ATOMIC, Op.PROBE, Op.GET, Op.CALL, Op.LANE, Op.LANES)
    ]
    varying = set(pending)
    while pending:
        for user in users[pending.pop()]:
            if user not in varying:
                varying.add(user)
                pending.append(user)
    for node in nodes:
        if node.op is Op.PHI and node not in varying:
            node.varying = False
            function.edited.add(node)

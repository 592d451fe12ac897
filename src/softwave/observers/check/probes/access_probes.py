"""Probes loads, stores and atomics."""

from __future__ import annotations

from collections import defaultdict

from softwave.ir.attributes import Probe, Space
from softwave.ir.builder import Builder
from softwave.ir.graph import Function, Node
from softwave.ir.ops import Op
from softwave.ir.types import INT64, VOID, Type
from softwave.observers.check.bounds.site_bounds import SiteBounds
from softwave.observers.check.probes.probing import add_site, dwords_of, lanes_where
from softwave.observers.check.races.synchronisation import Synchronisation
from softwave.observers.check.sites import CheckSite, Flags
from softwave.observers.check.values.used_lanes import UsedLanes
from softwave.observers.check.values.value_probes import ValueProbes


class AccessProbes:
    def __init__(
        self,
        function: Function,
        sites: list[CheckSite],
        synchronisation: Synchronisation,
        bounds: SiteBounds,
        used_lanes: UsedLanes,
        values: ValueProbes,
    ) -> None:
        self._sites, self._synchronisation, self._bounds = sites, synchronisation, bounds
        self._used_lanes, self._values = used_lanes, values
        self._parts: dict[Node, list[Node]] = defaultdict(list)
        self._used: set[Node] = set()
        for node in function.nodes():
            self._used.update(node.args)
            if node.op is Op.PART:
                self._parts[node.whole].append(node)
        self._used.update(block.condition for block in function.blocks if block.condition)

    def append(self, b: Builder, node: Node) -> None:
        """Appends an access, with its probes."""
        access = node.access
        first, end = 0, access.size
        if parts := self._parts.get(node):
            # Correct code loads more than it needs, such as a fourth float beside three.
            first = min(part.position for part in parts) & -4
            end = min(max(part.position + part.type.bits // 8 for part in parts), end)
        flags = self._synchronisation.flags_of(node)
        described = CheckSite(access.pc, "access", size=end - first, flags=int(flags))
        site = add_site(self._sites, self._bounds.bounded(described, node))
        start = b.binary(Op.ADD, node.address, first)
        used = None if access.space is Space.SCRATCH else self._used_lanes.of(b, node)
        lanes = node.active
        if used and access.space is Space.LDS:  # where an idle lane cannot even fault
            lanes, used = b.binary(Op.AND, lanes, used), None
        lanes = self._bounds.lanes_inside(b, node, lanes, start, site)

        def probe(verb: str, type: Type, *operands: Node) -> Node:
            function = f"check_{verb}_{access.space.name.lower()}"
            attr = Probe(function, site, True, True, verb == "unused", packed=verb == "read")
            return b.effect(Op.PROBE, type, start, lanes, *operands, attr=attr)

        self._values.before_access(node)
        if used:
            probe("unused", VOID, lanes_where(b, b.binary(Op.AND, lanes, b.invert(used))))
            lanes = b.binary(Op.AND, lanes, used)
        if node.op is Op.LOAD:
            result = probe("read", INT64)
        elif node.op is Op.STORE:
            result = probe("write", VOID, *node.data)
        else:
            result = probe("write", INT64, *dwords_of(b, node.data[0]))
        self._values.after_probe(node, result, first)
        b.block.nodes.append(node)
        if flags & Flags.SYNCHRONISES and node in self._used:
            probe("acquire", VOID)
        if self._synchronisation.may_exchange(node):
            probe("exchange", VOID)

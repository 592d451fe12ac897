"""Fits a lifted kernel to vector code: finds what is scalar after all, and patterns of access."""

from __future__ import annotations

from typing import NamedTuple

from softwave.backends.cpu.native_library import LDS_CAPACITY, LDS_MARGIN
from softwave.backends.cpu.prefetches import insert_prefetches
from softwave.backends.cpu.shapes import Shape, Shapes
from softwave.backends.llvm.lowering import expand_missing_op
from softwave.ir.access import Space
from softwave.ir.builder import Builder
from softwave.ir.folding import signed
from softwave.ir.graph import HALF, INT32, INT64, Function, Node
from softwave.ir.passes.induction import split_inductions
from softwave.ir.passes.phis import find_aligned_phis, find_uniform_phis
from softwave.ir.passes.rebuild import rebuild
from softwave.ir.rules.registry import split_offset
from softwave.lift import floats
from softwave.lift.values import wrap

_WIDEST_GLOBAL_SPAN = 254 << 12  # what one entry of the page table can vouch for
# LLVM's time grows with the square of the branches, and unoptimised code is mostly stack accesses.
_MOST_TESTED_STACK_ACCESSES = 100


class Pattern(NamedTuple):
    """Of an access whose arguments have gained a guard, then a base for each run of lanes."""

    runs: int
    offsets: tuple[int, ...]  # of each lane from its run's base
    in_bounds: bool = False  # whatever the launch


def lower_operation(builder: Builder, node: Node) -> Node:
    if node.op == "lane":
        return builder.lanes(INT32, range(builder.function.wave_size))
    if node.op == "lanebit" and node.args[0].op == "const":
        mask = node.args[0].attr
        return builder.lanes(node.type, [mask >> n for n in range(builder.function.wave_size)])
    if node.op == "fma" and node.type is HALF:
        return floats.half_fma(*(wrap(builder, arg) for arg in node.args)).node
    return expand_missing_op(builder, node)


class _Lowering:
    def __init__(self, finds_patterns: bool) -> None:
        self.finds_patterns = finds_patterns
        self.patterns: dict[Node, Pattern] = {}
        self.shapes: Shapes | None = None

    def __call__(self, builder: Builder, node: Node) -> Node:
        shapes = self.shapes = self.shapes or Shapes(builder)
        node = lower_operation(builder, node)
        if node.op == "any":
            return shapes.in_any_lane(node.args[0]) or node
        if node.op == "probe" and self.finds_patterns and node.attr.has_address:
            self._attach_to_probe(node, shapes.of(node.args[0]))
        if node.op not in ("load", "store"):
            return shapes.as_uniform(node) or node if node.varying else node
        address = node.args[0]
        if node.op == "load" and node.attr.space in (Space.GLOBAL, Space.LDS):
            node.varying &= address.varying
        if self.finds_patterns and not node.attr.rare and (shape := shapes.of(address)):
            self._attach(builder, node, shape)
        return node

    def _attach_to_probe(self, probe: Node, shape: Shape | None) -> None:
        if shape and max(map(abs, shape.offsets)) < 1 << 30:
            probe.args = (*probe.args, shape.guard, *shape.bases)
            self.patterns[probe] = Pattern(len(shape.bases), shape.offsets, False)

    def _attach(self, builder: Builder, access: Node, shape: Shape) -> None:
        space, size = access.attr.space, access.attr.size
        length = len(shape.offsets) // len(shape.bases)
        bases, offsets = [], []
        for run, whole in enumerate(shape.bases):
            base, constant = split_offset(whole)
            constant = signed(constant, base.type.bits)
            own = [constant + each for each in shape.offsets[run * length :][:length]]
            if max(own) - min(own) + size > (
                LDS_CAPACITY if space.is_local else _WIDEST_GLOBAL_SPAN
            ):
                return
            if space is Space.LDS and access.op == "load":
                if not 0 <= min(own) <= max(own) + size <= LDS_MARGIN:
                    base = builder.binary("add", base, min(own))
                    own = [each - min(own) for each in own]
                base = _within_margins(builder, base)
            bases.append(base)
            offsets += own
        shares_addresses = len(set(offsets[:length])) < length
        if space is Space.SCRATCH and access.args[0].varying:
            return
        if access.op == "store" and access.args[0].varying and shares_addresses:
            return
        in_bounds = space is Space.SCRATCH and _is_in_fixed_frame(builder.function, access)
        pattern = self.patterns[access] = Pattern(len(bases), tuple(offsets), in_bounds)
        if access.op == "store" and size % 8 == 0 and has_lane_pattern(access, pattern):
            _join_halves(builder, access)
        access.args = (*access.args, shape.guard, *bases)


def has_lane_pattern(access: Node, pattern: Pattern | None) -> bool:
    return bool(pattern and access.args[0].varying and access.attr.space is not Space.SCRATCH)


def _join_halves(builder: Builder, store: Node) -> None:
    address, mask, *data = store.args
    wholes = [builder.make("pack", INT64, *data[at : at + 2]) for at in range(0, len(data), 2)]
    if all(whole.op != "pack" for whole in wholes):
        store.args = (address, mask, *wholes)


def _is_in_fixed_frame(function: Function, access: Node) -> bool:
    address, size = access.args[0], access.attr.size
    if address.op != "const" or address.attr % min(size, 4):
        return False
    return bool(address.attr + size <= function.scratch_bytes)


def _leave_stack_to_helpers(patterns: dict[Node, Pattern]) -> None:
    tested = [
        access
        for access, pattern in patterns.items()
        if access.op != "probe"
        and access.attr.space in (Space.SCRATCH, Space.FLAT)
        and not pattern.in_bounds
    ]
    for access in tested if len(tested) > _MOST_TESTED_STACK_ACCESSES else ():
        access.args = access.args[: -patterns.pop(access).runs - 1]


def _within_margins(builder: Builder, base: Node) -> Node:
    if base.bits <= LDS_CAPACITY:
        return base
    return builder.binary("smax", builder.binary("smin", base, LDS_CAPACITY), -LDS_MARGIN)


def lower(function: Function) -> dict[Node, Pattern]:
    if any(block.phis for block in function.blocks):
        rebuild(function, _Lowering(finds_patterns=False))
        for each_pass in (find_uniform_phis, split_inductions, find_aligned_phis):
            each_pass(function)
            if function.edited:
                rebuild(function)
    lowering = _Lowering(finds_patterns=True)
    rebuild(function, lowering)
    _leave_stack_to_helpers(lowering.patterns)
    insert_prefetches(function, lowering.patterns)
    return lowering.patterns

"""Fits a lifted kernel to vector code: finds what is uniform after all, and affine addresses."""

from __future__ import annotations

from collections import Counter
from functools import cache

from softwave.backends.cpu.affine import WIDEST_SPREAD, AffineAnalysis, AffineValue
from softwave.backends.cpu.host import Host
from softwave.backends.cpu.native_library import LDS_MARGIN, PAGE_BITS
from softwave.backends.cpu.prefetches import prefetch_for_later_groups, prefetch_for_next_iterations
from softwave.backends.cpu.read_ahead import read_ahead
from softwave.backends.cpu.register_arrays import switch_on_register_indices
from softwave.backends.llvm.lowering import expand_missing_op, normal_power_of_two
from softwave.ir.attributes import Affine, Space
from softwave.ir.builder import Builder
from softwave.ir.flow import loops
from softwave.ir.folding import signed
from softwave.ir.graph import Function, Node
from softwave.ir.matching import split_offset
from softwave.ir.ops import ACCESSES, BYTE_DOTS, Op
from softwave.ir.passes.induction import split_induction_variables
from softwave.ir.passes.manager import ir_pass
from softwave.ir.passes.phi_bits import infer_known_bits
from softwave.ir.passes.rebuild import rebuild
from softwave.ir.passes.uniformity import infer_uniformity
from softwave.ir.types import HALF, INT1, INT32, INT64
from softwave.lift import floats
from softwave.lift.values import wrap

_WIDEST_GLOBAL_SPAN = 254 << PAGE_BITS  # what one entry of the page table can vouch for
_WIDEST_LOCAL_SPAN = LDS_MARGIN // 2  # the other half is for an instruction's own offset
# LLVM's time grows with the square of the branches, and unoptimised code is mostly stack accesses.
_MOST_TESTED_STACK_ACCESSES = 100
_MOST_IRREGULAR_ACCESSES = 96
_FEWEST_LANES_OF_PREFIXES = 32
_LOADS_AND_STORES = frozenset({Op.LOAD, Op.STORE})


def lower_operation(builder: Builder, node: Node) -> Node:
    """Makes constants of what depends only on the lane, and expands what the host lacks."""
    op, lanes = node.op, range(builder.function.wave_size)
    if op is Op.LANE:
        return builder.lanes(INT32, lanes)
    if op is Op.LANEBIT and node.operand.op is Op.CONST:
        return builder.lanes(node.type, [node.operand.value >> lane for lane in lanes])
    if node.type is HALF and op is Op.FMA:
        return floats.half_fma(*(wrap(builder, arg) for arg in node.args)).node
    if op in BYTE_DOTS or (op is Op.QUIET and node.type is not HALF):
        return node
    if op is Op.LDEXP and normal_power_of_two(*(wrap(builder, arg) for arg in node.args)) is None:
        return node  # some hosts have an instruction
    return expand_missing_op(builder, node)


def _is_inline(node: Node) -> bool:
    """Returns whether it is an access whose address is tested by code of its own."""
    return not (node.access.rare or node.access.in_frame)


class _Scalariser:
    """A lowering that replaces what the affine analysis proves uniform."""

    def __init__(self) -> None:
        self._analysis: AffineAnalysis | None = None

    def __call__(self, builder: Builder, node: Node) -> Node:
        analysis = self._analysis = self._analysis or AffineAnalysis(builder)
        node = lower_operation(builder, node)
        if node.op is Op.ANY:
            return analysis.in_any_lane(node.operand) or node
        if node.op is Op.LOAD and node.access.space in (Space.GLOBAL, Space.LDS):
            node.varying &= node.address.varying
        if node.op in _LOADS_AND_STORES or node.op is Op.PROBE:
            self.visit_address(builder, analysis, node)
            return node
        return (analysis.as_uniform(node) if node.varying else None) or node

    def visit_address(self, builder: Builder, analysis: AffineAnalysis, node: Node) -> None:
        """Sees each load, store and probe, once its operands are final."""


class _AddressFinder(_Scalariser):
    """A scalariser that also gives loads, stores and probes their affine addresses."""

    def __init__(self, lds_capacity: int) -> None:
        super().__init__()
        self._lds_capacity = lds_capacity

    def visit_address(self, builder: Builder, analysis: AffineAnalysis, node: Node) -> None:
        is_probe = node.op is Op.PROBE
        if node.op is Op.STORE and node.address.varying and node.access.space is not Space.SCRATCH:
            _join_halves(builder, node)
        is_wanted = node.probe.has_address if is_probe else _is_inline(node)
        if not (is_wanted and (found := analysis.of(node.address))):
            return
        if not is_probe:
            self._attach(builder, node, found)
        elif max(map(abs, found.offsets)) < WIDEST_SPREAD:
            node.set_affine(Affine(len(found.bases), found.offsets), found.guard, *found.bases)

    def _attach(self, builder: Builder, node: Node, address: AffineValue) -> None:
        space, size = node.access.space, node.access.size
        length = len(address.offsets) // len(address.bases)
        widest = _WIDEST_LOCAL_SPAN if space.is_local else _WIDEST_GLOBAL_SPAN
        bases, offsets = [], []
        for run, whole in enumerate(address.bases):
            # With its constant in the offsets, a base is often shared with other accesses.
            base, constant = split_offset(whole)
            constant = signed(constant, base.type.bits)
            own = [constant + each for each in address.offsets[run * length :][:length]]
            least, end = min(own), max(own) + size
            if end - least > widest:
                return
            if space is Space.LDS and node.op is Op.LOAD:
                if least < 0 or end > LDS_MARGIN:
                    base = builder.binary(Op.ADD, base, least)
                    own = [each - least for each in own]
                base = self._clamped_to_margins(builder, base)
            bases.append(base)
            offsets += own
        is_store, is_varying = node.op is Op.STORE, node.address.varying
        lanes_collide = len(set(offsets[:length])) < length
        if is_varying and (space is Space.SCRATCH or (is_store and lanes_collide)):
            return
        in_bounds = space is Space.SCRATCH and _is_in_fixed_frame(builder.function, node)
        node.set_affine(Affine(len(bases), tuple(offsets), in_bounds), address.guard, *bases)

    def _clamped_to_margins(self, builder: Builder, base: Node) -> Node:
        """Keeps a load within the zeros around LDS. Beyond LDS it must give 0, and not fault."""
        if base.bits <= self._lds_capacity:
            return base
        below = builder.binary(Op.SMIN, base, self._lds_capacity)
        return builder.binary(Op.SMAX, below, -LDS_MARGIN)


def _join_halves(builder: Builder, store: Node) -> None:
    """Lets a store take 64-bit values whole, if each pair of its dwords came from one."""
    if store.access.size % 8 or store.data[0].type is INT64:
        return
    pairs = zip(store.data[::2], store.data[1::2], strict=True)
    wholes = [builder.make(Op.PACK, INT64, *pair) for pair in pairs]
    if all(whole.op is not Op.PACK for whole in wholes):
        store.args = (store.address, store.active, *wholes)


def _is_in_fixed_frame(function: Function, node: Node) -> bool:
    address, size = node.address, node.access.size
    if address.op is not Op.CONST or address.value % min(size, 4):
        return False
    return address.value + size <= function.scratch_bytes


@ir_pass("scalarise")
def scalarise(function: Function) -> None:
    """Makes uniform the values, votes and loads that the affine analysis proves to be."""
    rebuild(function, _Scalariser())


@ir_pass("find-affine-addresses")
def find_affine_addresses(function: Function, lds_capacity: int) -> None:
    """Scalarises, and gives each load, store and probe its affine address if it has one."""
    rebuild(function, _AddressFinder(lds_capacity))


@ir_pass("prefix-masks")
def compute_prefix_masks(function: Function) -> None:
    """Makes the mask of a test like `i < n` by a shift. Vectors take long to give up their bits."""
    if function.wave_size < _FEWEST_LANES_OF_PREFIXES:
        return
    analysis_by = cache(AffineAnalysis)

    def lowered(builder: Builder, node: Node) -> Node:
        analysis_by(builder).of(node)
        mask = analysis_by(builder).as_mask(node)
        return builder.make(Op.LANEBIT, INT1, mask) if mask else node

    rebuild(function, lowered)


@ir_pass("float-phis")
def carry_floats_as_floats(function: Function) -> None:
    """Retypes a scalar loop's phis, where a float would cross to an integer register and back."""
    for block in function.blocks:
        for phi in block.phis[:]:
            last = phi.args[max(range(len(phi.args)), key=lambda at: block.predecessors[at].index)]
            if last.op is not Op.BITCAST or not last.operand.type.is_float:
                continue
            casts = tuple(function.draft(Op.BITCAST, last.operand.type, arg) for arg in phi.args)
            for source, cast in zip(block.predecessors, casts, strict=True):
                source.nodes.append(cast)
            block.phis.append(function.new_node(Op.PHI, casts[0].type, casts, varying=phi.varying))
            function.edit(phi, Op.BITCAST, block.phis[-1])


@ir_pass("outline-stack-accesses")
def outline_stack_accesses(function: Function) -> None:
    """Leaves a debug build's many checked stack accesses to the C helpers, which take no branch."""
    tested = [
        node
        for node in function.nodes()
        if node.op in ACCESSES
        and node.access.space in (Space.SCRATCH, Space.FLAT)
        and node.affine
        and not node.affine.in_bounds
    ]
    if len(tested) > _MOST_TESTED_STACK_ACCESSES:
        for node in tested:
            node.set_affine(None)


@ir_pass("outline-irregular-accesses")
def outline_irregular_accesses(function: Function) -> None:
    """Keeps inline only as many accesses that are not affine as LLVM compiles in about a second."""
    homes = {
        node: block
        for block in function.blocks
        for node in block.nodes
        if node.op in ACCESSES and _is_inline(node) and not node.affine
    }
    if len(homes) <= _MOST_IRREGULAR_ACCESSES:
        return
    depths = Counter(block for body in loops(function.blocks).values() for block in body)
    for node in sorted(homes, key=lambda node: -depths[homes[node]])[_MOST_IRREGULAR_ACCESSES:]:
        node.attr = node.access._replace(rare=True)


def lower(function: Function, lds_capacity: int, host: Host) -> None:
    """Runs the optimised tier's passes."""
    if any(block.phis for block in function.blocks):
        scalarise(function)
        infer_uniformity(function)
        split_induction_variables(function)
        infer_known_bits(function)
    find_affine_addresses(function, lds_capacity)
    if not host.has_predication:
        compute_prefix_masks(function)
    outline_stack_accesses(function)
    outline_irregular_accesses(function)
    read_ahead(function)
    switch_on_register_indices(function)
    prefetch_for_next_iterations(function)
    prefetch_for_later_groups(function)

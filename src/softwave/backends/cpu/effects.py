"""Chooses the code for each effect of a wave, and maps the GPU's memory model to LLVM's."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from softwave.backends.cpu.accesses import WaveAccess, irregular_access_operands
from softwave.backends.cpu.affine_accesses import AffineAccess, affine_access_operands
from softwave.backends.cpu.array_rows import write_row_access
from softwave.backends.cpu.atomics import write_atomic
from softwave.backends.cpu.callers_locals import may_be_to_a_variable, move_variable_or_else
from softwave.backends.cpu.gathers import IrregularLoad, ReadAheadLoad
from softwave.backends.cpu.probes import affine_probe_operands, write_probe
from softwave.backends.cpu.scatters import IrregularStore
from softwave.backends.cpu.waves import WaveEmitter
from softwave.backends.llvm.values import I32, I64, PTR, LlvmValue, scalar_type
from softwave.ir.attributes import Fence, Space
from softwave.ir.graph import Node
from softwave.ir.ops import ACCESSES, Op

# Workgroups run on different threads, so what orders them is a fence between threads, even where
# the host needs no instruction for it.
_FENCES = {
    # The wave waits for its earlier accesses, and no later load or store begins meanwhile.
    Fence.RELEASE: "fence acq_rel",
    # All waves of a workgroup run on one thread.
    Fence.GROUP_ACQUIRE: 'fence syncscope("singlethread") seq_cst',
    # Machine code does not say whether it is half of a sequentially consistent fence.
    Fence.DEVICE_ACQUIRE: "fence seq_cst",
}


def operands_of(node: Node) -> Sequence[Node]:
    """Returns the values that a node's code uses. An address may be there only in its parts."""
    if not node.affine:
        return irregular_access_operands(node) if node.op in ACCESSES else node.args
    return affine_probe_operands(node) if node.op is Op.PROBE else affine_access_operands(node)


def _uniform_pointer(out: WaveEmitter, access: WaveAccess) -> LlvmValue:
    node = access.node
    if access.space is Space.LDS and node.affine:
        return access.affine_pointer(node.bases[0], node.affine.offsets[0])
    address = out.operand(node.address)
    if access.space is Space.LDS:
        return out.offset(out.field("lds"), access.clamped_to_lds(address))
    [pointer] = out.either(
        access.is_reachable(address, access.size),
        lambda: [out.cast("inttoptr", address, PTR)],
        lambda: [out.call_helper(PTR, "sw_reach", node, address, I32.constant(access.size))],
    )
    return pointer


def _write_uniform_load(out: WaveEmitter, node: Node) -> None:
    access = WaveAccess(out, node)
    pointer = _uniform_pointer(out, access)
    whole = access.load_untorn(pointer) if access.size == 8 and node.access.coherent else None
    for part in access.parts:
        type = scalar_type(part.type)
        if whole:
            out.bind(part, access.bytes_at(whole, part.position, type))
        else:
            out.bind(part, out.load(type, out.offset(pointer, part.position)))


def _write_rare_access(out: WaveEmitter, node: Node) -> None:
    access = WaveAccess(out, node)
    zeros = [out.per_lane(access.element).zero] * len(access.positions)
    is_idle = out.test("eq", out.bits_of(node.active), 0)
    access.bind_parts(out.either(is_idle, lambda: zeros, access.lane_by_lane))


def _write_access(out: WaveEmitter, node: Node) -> None:
    loads = node.op is Op.LOAD
    if loads and node.access.coherent and not node.access.space.is_local:
        # It may be an atomic or a volatile load, which keeps its order among those. After a release
        # it may be sequentially consistent, and must not pass an earlier store either.
        out.do("fence seq_cst" if out.traits.has_release else "fence acquire")
    if loads and not node.varying:
        _write_uniform_load(out, node)
    elif node.access.rare:
        _write_rare_access(out, node)
    else:
        kind: Callable[[WaveEmitter, Node], WaveAccess] = WaveAccess
        if node.affine:
            kind = AffineAccess
        elif out.traits.gathers and not loads:
            kind = IrregularStore
        elif out.traits.gathers and out.parts.get(node):
            kind = ReadAheadLoad if node.data else IrregularLoad
        access = kind(out, node)
        tests_stack = out.traits.gathers and may_be_to_a_variable(node)
        access.bind_parts(move_variable_or_else(access) if tests_stack else access.move())


def write_effect(out: WaveEmitter, node: Node) -> None:
    """Writes any effect but a region."""
    match node.op:
        case Op.LOAD | Op.STORE if node.access.in_frame:
            write_row_access(out, node)
        case Op.LOAD | Op.STORE:
            _write_access(out, node)
        case Op.PROBE:
            write_probe(out, node)
        case Op.GET:
            out.bind(node, out.restore(node.register, node))
        case Op.SET:
            out.save(node.register, out.operand_like(node, node.operand))
        case Op.RESTORE:
            out.bind(node, out.restore_from_baseline(node))
        case Op.ATOMIC:
            out.bind(node, write_atomic(out, node))
        case Op.FENCE:
            out.do(_FENCES[node.fence])
        case Op.PREFETCH:
            base = out.cast("inttoptr", out.operand(node.address), PTR)
            for at in node.offsets:
                out.prefetch(out.offset(base, at))
        case Op.CLOCK:
            out.bind(node, out.call(I64, "sw_clock"))
        case Op.SLEEP:
            pass  # its loop suspends in every iteration
        case _:
            raise NotImplementedError(f"no host code for {node}")

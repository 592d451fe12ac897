"""Atomics: a helper resolves the addresses, and a function for each update loops over the lanes."""

from __future__ import annotations

from softwave.backends.cpu.native_library import MAX_LANES
from softwave.backends.cpu.vectors import VectorEmitter
from softwave.backends.cpu.waves import GROUP, ROW_ALIGNMENT, WaveEmitter, group_member
from softwave.backends.llvm.values import I32, I64, NO_VALUE, PTR, LlvmValue, scalar_type
from softwave.ir.attributes import Space
from softwave.ir.graph import Atomic, Node

_MASK = I64.local("mask")


def _update_shared(
    out: VectorEmitter, atomic: Atomic, address: LlvmValue, data: list[LlvmValue]
) -> LlvmValue:
    """Updates memory that other threads may reach, and returns the old value."""
    if atomic.native and atomic.native.value in out.host.atomic_instructions:
        return out.atomic(atomic.native.value, address, data[0], "seq_cst")
    out.jump("retry")
    out.start("retry")
    old = out.load(scalar_type(atomic.update.parameters[0]), address, volatile=True)
    [new] = out.apply(atomic.update, [old, *data])
    outcome = out.compare_exchange(address, old, new, "seq_cst seq_cst")
    out.branch(out.member(outcome, 1), "stored", "retry")
    out.start("stored")
    return old


def _update_lds(
    out: VectorEmitter, atomic: Atomic, address: LlvmValue, data: list[LlvmValue]
) -> LlvmValue:
    """Updates LDS, which only the workgroup's own thread touches, and returns the old value."""
    old = out.load(scalar_type(atomic.update.parameters[0]), address, volatile=True)
    [new] = out.apply(atomic.update, [old, *data])
    out.store(new, address)
    return old


def _define_loop(out: VectorEmitter, name: str, atomic: Atomic, in_lds: bool) -> None:
    """Defines the function. It finds each lane's pointer and operands in the group."""
    type, *operands = map(scalar_type, atomic.update.parameters)
    size, update = type.bits // 8, _update_lds if in_lds else _update_shared
    out.start("entry")
    with out.each_lane(_MASK) as lane:
        pointers = group_member(out, "addresses")
        address = out.load(PTR, out.offset(pointers, out.binary("mul", lane, 8)))
        first = out.offset(group_member(out, "data"), out.binary("mul", lane, size))
        rows = (out.offset(first, n * size * MAX_LANES) for n in range(len(operands)))
        data = [out.load(type, row) for row in rows]
        # Lanes that are out of LDS's range all point here, and each must read 0.
        out.store(I64.constant(0), group_member(out, "spare"))
        out.store(update(out, atomic, address, data), first)
    out.ret()
    out.module.define(
        name, NO_VALUE, [GROUP, _MASK], out.body, prefix="internal", attributes="noinline"
    )


def write_atomic(out: WaveEmitter, node: Node) -> LlvmValue:
    """Returns the old values."""
    space, size = node.access.space, node.access.size
    name = f"{node.atomic.update.name}_{'lds' if space is Space.LDS else 'shared'}"
    if name not in out.module:
        _define_loop(out.sibling(1), name, node.atomic, space is Space.LDS)
    out.pass_addresses(out.cast("zext", out.wide(node.address), I64))
    for index, value in enumerate(node.data):
        out.store(
            out.wide(value), group_member(out, "data", index * size * MAX_LANES), ROW_ALIGNMENT
        )
    out.call_helper(NO_VALUE, "sw_resolve", node, I32.constant(space.value), I32.constant(size))
    out.call(NO_VALUE, name, GROUP, out.mask_of(node.active))
    results = out.per_lane(scalar_type(node.type))
    return out.load(results, group_member(out, "data"), ROW_ALIGNMENT)

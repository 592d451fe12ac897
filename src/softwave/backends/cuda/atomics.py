"""Small functions that update memory atomically for one lane."""

from __future__ import annotations

from softwave.backends.cuda.lane_accesses import ACTIVE, SHARED, StateSpace
from softwave.backends.llvm.emitter import Emitter
from softwave.backends.llvm.module import LIKELY
from softwave.backends.llvm.values import F32, LlvmValue, floating, pointer, scalar_type
from softwave.ir.attributes import Rmw
from softwave.ir.graph import Atomic

# NVIDIA's f32 atomic has its own rule for denormals, which cannot change a sum with an operand
# above this.
_SAFE_ADDEND_BITS = 0x0D80_0000


def _by_compare_exchange(
    out: Emitter, atomic: Atomic, target: LlvmValue, data: list[LlvmValue], ordering: str
) -> LlvmValue:
    type = scalar_type(atomic.update.parameters[0])
    out.jump("retry")
    out.start("retry")
    old = out.load(type, target, type.bits // 8, volatile=True)
    [new] = out.apply(atomic.update, [old, *data])
    out.branch(out.test("eq", new, old), "stored", "swap")
    out.start("swap")
    outcome = out.compare_exchange(target, old, new, f"{ordering} monotonic")
    out.branch(out.member(outcome, 1), "stored", "retry")
    out.start("stored")
    return old


def _update(
    out: Emitter, atomic: Atomic, target: LlvmValue, data: list[LlvmValue], ordering: str
) -> LlvmValue:
    """Returns the old value."""
    if atomic.native is None:
        return _by_compare_exchange(out, atomic, target, data, ordering)
    if atomic.native is Rmw.CMPXCHG:
        new, expected = data
        return out.member(out.compare_exchange(target, expected, new, f"{ordering} monotonic"), 0)
    [operand] = data
    if atomic.native is not Rmw.FADD:
        return out.atomic(atomic.native.value, target, operand, ordering)
    real = floating(operand.type.bits)
    if real is F32:
        is_safe = out.test("uge", out.binary("shl", operand, 1), 2 * _SAFE_ADDEND_BITS)
        out.branch(is_safe, "native", "tiny", LIKELY)
        out.start("tiny")
        out.ret(_by_compare_exchange(out, atomic, target, data, ordering))
        out.start("native")
    old = out.atomic("fadd", target, out.bitcast(operand, real), ordering)
    return out.bitcast(old, operand.type)


def _define(out: Emitter, name: str, atomic: Atomic, space: StateSpace) -> None:
    type, *operands = map(scalar_type, atomic.update.parameters)
    data = [type.local(f"data{index}") for index in range(len(operands))]
    address = space.address_type.local("address")
    ordering = 'syncscope("block") monotonic' if space is SHARED else "monotonic"
    out.start("entry")
    out.branch(ACTIVE, "update", "idle")
    out.start("idle")
    out.ret(type.constant(0))
    out.start("update")
    target = out.cast("inttoptr", address, pointer(space.number))
    out.ret(_update(out, atomic, target, data, ordering))
    parameters = [ACTIVE, address, *data]
    out.module.define(
        name, type, parameters, out.body, prefix="internal", attributes="alwaysinline"
    )


def write_atomic(
    out: Emitter,
    atomic: Atomic,
    space: StateSpace,
    active: LlvmValue,
    address: LlvmValue,
    *data: LlvmValue,
) -> LlvmValue:
    """Returns the old value, which is 0 if the lane is not active."""
    name = f"{atomic.update.name}_{space.number}"
    if name not in out.module:
        _define(out.sibling(1), name, atomic, space)
    return out.call(scalar_type(atomic.update.parameters[0]), name, active, address, *data)

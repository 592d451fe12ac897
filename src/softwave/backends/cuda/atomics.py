"""Small functions that update memory atomically for one lane."""

from __future__ import annotations

from softwave.backends.cuda.transfers import SHARED, Window
from softwave.backends.llvm.writer import LaneEmitter
from softwave.ir.access import Atomic

# NVIDIA's f32 atomic flushes denormals, which cannot change a sum with an operand above this.
_SAFE_ADDEND_BITS = 0x0D80_0000


def _by_retrying(
    out: LaneEmitter, atomic: Atomic, pointer: str, data: list[str], scope: str
) -> None:
    type = atomic.update.parameters[0]
    out.do("br label %retry")
    out.start("retry")
    old = out.load(type.name, pointer, type.bits // 8, "volatile ")
    [new] = out.apply(atomic.update, [old, *data])
    outcome = out.emit("", f"cmpxchg {pointer}, {old}, {new} {scope} monotonic")
    out.branch(out.emit("i1", f"extractvalue {{{type}, i1}}{outcome}, 1"), "stored", "retry")
    out.start("stored")
    out.do(f"ret {old}")


def _define(out: LaneEmitter, name: str, atomic: Atomic, window: Window) -> None:
    type, *operands = atomic.update.parameters
    data = [f"{type} %data{index}" for index in range(len(operands))]
    address = f"{window.address_type} %address"
    scope = 'syncscope("block") monotonic' if window is SHARED else "monotonic"
    out.start("entry")
    out.branch("i1 %active", "update", "idle")
    out.start("idle")
    out.do(f"ret {type} 0")
    out.start("update")
    pointer = out.cast("inttoptr", address, f"ptr addrspace({window.number})")
    if atomic.native == "cmpxchg":
        outcome = out.emit("", f"cmpxchg {pointer}, {data[1]}, {data[0]} {scope} monotonic")
        out.do(f"ret {out.emit(type.name, f'extractvalue {{{type}, i1}}{outcome}, 0')}")
    elif atomic.native == "fadd":
        real = "float" if type.bits == 32 else "double"
        if type.bits == 32:
            safe = out.test("uge", out.binary("shl", data[0], 1), 2 * _SAFE_ADDEND_BITS)
            out.branch(safe, "native", "tiny", likely=True)
            out.start("tiny")
            _by_retrying(out, atomic, pointer, data, scope)
            out.start("native")
        old = out.emit(
            real, f"atomicrmw fadd {pointer}, {out.cast('bitcast', data[0], real)} {scope}"
        )
        out.do(f"ret {out.cast('bitcast', old, type.name)}")
    elif atomic.native:
        out.do(
            f"ret {out.emit(type.name, f'atomicrmw {atomic.native} {pointer}, {data[0]} {scope}')}"
        )
    else:
        _by_retrying(out, atomic, pointer, data, scope)
    parameters = ", ".join(["i1 %active", address, *data])
    out.module.define(name, f"internal {type} @{name}({parameters})", out.lines, "alwaysinline")


def update(out: LaneEmitter, atomic: Atomic, window: Window, *arguments: str) -> str:
    """The arguments are whether the lane is active, its address and its operands."""
    name = f"{atomic.update.name}_{window.number}"
    if name not in out.module.definitions:
        _define(out.sibling(1), name, atomic, window)
    return out.call(atomic.update.parameters[0].name, name, *arguments)

"""Finds the stores of a dispatch that change one element. See native/watchpoint.c."""

from __future__ import annotations

import ctypes
from typing import TYPE_CHECKING, cast

from softwave.backends.interface import ProbeSet
from softwave.cache import source_version
from softwave.ir.attributes import Probe, Space
from softwave.ir.builder import Builder
from softwave.ir.ops import Op
from softwave.ir.types import INT1, INT32, VOID
from softwave.native import built_path
from softwave.runtime.observer import Observer

if TYPE_CHECKING:
    from softwave.codeobject.code_object import Kernel
    from softwave.ir.graph import Function
    from softwave.isa.instruction import Instruction
    from softwave.lift.wave import Wave
    from softwave.runtime.packets import DeviceView, LaunchPacket


class _Instrumenter:
    def before(self, wave: Wave, inst: Instruction) -> None:
        """Stores are probed once the IR has been optimised."""

    after = before

    def finish(self, function: Function) -> list[int]:
        """Follows each store that may be global with a probe, and returns their addresses."""
        pcs: list[int] = []
        for block in function.blocks:
            nodes, block.nodes, b = block.nodes, [], Builder(function, block)
            for node in nodes:
                block.nodes.append(node)
                if node.op in (Op.STORE, Op.ATOMIC) and node.access.space in (
                    Space.GLOBAL,
                    Space.FLAT,
                ):
                    probe = Probe("compare_stored", len(pcs))
                    b.effect(Op.PROBE, VOID, b.const(INT32, 0), b.const(INT1, 1), attr=probe)
                    pcs.append(node.access.pc)
        return pcs


class Watchpoint(Observer):
    """Watches an element of at most 8 bytes through one launch."""

    is_built_in = True

    def __init__(self, address: int, size: int) -> None:
        self._address, self._size = address, size
        self._library = ctypes.CDLL(str(built_path("libsoftwave_compare.so")))
        self._library.compare_watch.argtypes = ctypes.c_void_p, ctypes.c_size_t, ctypes.c_void_p
        self._library.compare_watch.restype = ctypes.c_void_p

    def probes(self, kernel: Kernel, device: DeviceView) -> ProbeSet:
        key = f"watchpoint {source_version('observers.compare')}"
        return ProbeSet(key, self._library, lambda kernel, gpu: _Instrumenter())

    def watch(self, launch: LaunchPacket, sites: object) -> int:
        self._pcs = cast("list[int]", sites)
        self._table = (ctypes.c_uint64 * (2 * len(self._pcs)))()
        return int(self._library.compare_watch(self._address, self._size, self._table))

    def changes(self) -> list[tuple[int, bytes]]:
        """Returns the address of each store that changed it, and the value that it last left."""
        rows = sorted(zip(self._table[::2], self._table[1::2], self._pcs, strict=True))
        return [(pc, value.to_bytes(self._size, "little")) for when, value, pc in rows if when]

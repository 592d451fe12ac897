"""The general probes, which count a site's executions or record each. See native/counters.c."""

from __future__ import annotations

import ctypes
from collections.abc import Sequence
from ctypes import c_uint32, c_uint64, c_void_p
from functools import cache, partial
from typing import TYPE_CHECKING, NamedTuple

from softwave.backends.cpu.native_library import MAX_LANES, native
from softwave.backends.interface import ProbeSet
from softwave.errors import OutOfMemoryError
from softwave.ir.attributes import Probe
from softwave.ir.matching import is_const
from softwave.ir.ops import ACCESSES, Op
from softwave.ir.types import INT32, INT64, VOID
from softwave.native import fields_of

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

    from softwave.codeobject.code_object import Kernel
    from softwave.ir.graph import Function, Node
    from softwave.isa.instruction import Instruction
    from softwave.lift.wave import Wave
    from softwave.targets import Gpu

_SLOT_SHIFT, _WIDE_ADDRESSES, _NARROW_ADDRESSES = 29, 1 << 28, 1 << 27


class SiteRecord(ctypes.Structure):
    _fields_ = (
        *fields_of(c_uint32, "site wave"),
        ("workgroup", c_uint32 * 3),
        ("padding", c_uint32),
        ("exec", c_uint64),
        ("addresses", c_uint64 * MAX_LANES),
    )


class SiteCount(ctypes.Structure):
    _fields_ = fields_of(c_uint64, "waves lanes")


class SiteRequest(NamedTuple):
    address: int  # of an instruction
    counts: bool
    records: bool


@cache
def _library() -> ctypes.CDLL:
    library = native()
    library.sw_open_counters.argtypes = c_uint32, c_uint32, c_uint64
    library.sw_read_counters.argtypes = c_void_p, c_void_p, c_void_p
    library.sw_close_counters.argtypes = (c_void_p,)
    library.sw_open_counters.restype = library.sw_read_counters.restype = c_void_p
    library.sw_close_counters.restype = None
    return library


def counter_probes(requests: Sequence[SiteRequest], slot: int) -> ProbeSet:
    """Returns the probes of one observer. A site's number is its place in `requests`."""
    key = f"counters {slot} {[tuple(request) for request in requests]}"
    return ProbeSet(key, _library(), partial(_Instrumenter, requests, slot))


class _Instrumenter:
    def __init__(self, requests: Sequence[SiteRequest], slot: int, kernel: Kernel, gpu: Gpu):
        self._requests = {
            request.address: (slot << _SLOT_SHIFT | number, request)
            for number, request in enumerate(requests)
        }
        self._first_node = 0
        self._active: Node

    def before(self, wave: Wave, inst: Instruction) -> None:
        if inst.address in self._requests:
            site, request = self._requests[inst.address]
            self._active = wave.active.node
            if request.counts:
                self._add(wave, Probe("sw_count", site))
            self._first_node = len(wave.builder.block.nodes)

    def after(self, wave: Wave, inst: Instruction) -> None:
        site, request = self._requests.get(inst.address, (0, None))
        if not (request and request.records):
            return
        accesses = [
            node
            for node in wave.builder.block.nodes[self._first_node :]
            if node.op in ACCESSES and not node.access.rare and not is_const(node.active, 0)
        ]
        for node in accesses:
            width = _WIDE_ADDRESSES if node.address.type is INT64 else _NARROW_ADDRESSES
            probe = Probe("sw_record", site | width, has_address=True)
            wave.builder.effect(Op.PROBE, VOID, node.address, node.active, attr=probe)
        if not accesses:
            self._add(wave, Probe("sw_record", site))

    def _add(self, wave: Wave, probe: Probe) -> None:
        wave.builder.effect(Op.PROBE, VOID, wave.builder.const(INT32, 0), self._active, attr=probe)

    def finish(self, function: Function) -> None:
        """The requests say all that there is to say."""


class Readings(NamedTuple):
    counts: Sequence[SiteCount]  # by the site's number
    records: dict[int, NDArray[np.void]]
    dropped: int


class ProbeBuffers:
    """What one observer's probes fill during one dispatch."""

    def __init__(self, slot: int, sites: int, capacity: int) -> None:
        self._sites, self._capacity = sites, capacity
        self.watcher: int = _library().sw_open_counters(slot, sites, capacity)
        if not self.watcher:
            raise OutOfMemoryError("the host has no memory left to watch a dispatch")

    def collect(self, recorded_sites: Sequence[int], wave_size: int) -> Readings:
        """Reads and frees them, once the dispatch has ended."""
        counts, recorded = (SiteCount * self._sites)(), c_uint64()
        try:
            start = _library().sw_read_counters(self.watcher, counts, ctypes.byref(recorded))
            kept = min(recorded.value, self._capacity) if start else 0
            buffer = (SiteRecord * kept).from_address(start) if kept else b""
            records = _by_site(buffer, recorded_sites, wave_size) if recorded_sites else {}
        finally:
            _library().sw_close_counters(self.watcher)
        return Readings(list(counts), records, recorded.value - kept)


def _by_site(
    buffer: ctypes.Array[SiteRecord] | bytes, sites: Sequence[int], wave_size: int
) -> dict[int, NDArray[np.void]]:
    """Copies records out in the order of workgroup, wave and time, whichever threads made them."""
    import numpy as np

    raw = np.frombuffer(memoryview(buffer).cast("B"), np.dtype(SiteRecord))
    order = np.lexsort((raw["wave"], *raw["workgroup"].T, raw["site"]))
    layout = [
        ("workgroup", "u4", 3),
        ("wave", "u4"),
        ("exec", "u8"),
        ("addresses", "u8", wave_size),
    ]
    rows = np.empty(len(raw), layout)
    for name in ("workgroup", "wave", "exec"):
        rows[name] = raw[name][order]
    rows["addresses"] = raw["addresses"][order, :wave_size]
    numbers = raw["site"][order]
    return {n: rows[numbers.searchsorted(n) : numbers.searchsorted(n, "right")] for n in sites}

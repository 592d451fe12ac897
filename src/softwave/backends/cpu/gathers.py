"""Loads whose addresses are not affine: one test for the wave, then windows or a gather.

Neighbouring lanes mostly read neighbouring elements, even where a division, a clamp or a loaded
index has defeated the affine analysis. So for the lanes of each register, a window of memory is
tried that starts at the first one's address. If it holds all the active lanes' elements, a vector
load and a permutation replace the gather. That covers lanes in order, or that agree, or a mix.
"""

from __future__ import annotations

from softwave.backends.cpu.accesses import WaveAccess
from softwave.backends.cpu.bounds import within_bounds
from softwave.backends.cpu.records import LaneAddresses, load_records
from softwave.backends.cpu.waves import WaveEmitter
from softwave.backends.llvm.values import I32, LlvmValue, constant_vector, integer, vector
from softwave.ir.attributes import Space
from softwave.ir.graph import Node


class IrregularLoad(WaveAccess):
    def __init__(self, out: WaveEmitter, node: Node) -> None:
        super().__init__(out, node)
        if self.size < 4 and self.space is not Space.SCRATCH:  # it takes the whole dword
            self.element, self.reach = I32, 4

    def move(self) -> list[LlvmValue]:
        out = self.out
        if self.space is Space.LDS:
            offsets = self.clamped_to_lds(out.wide(self.node.address))
            return self._load(LaneAddresses(out.field("lds"), offsets))
        load = self._load_rows if self.space is Space.SCRATCH else self._load
        return within_bounds(self, load, self.by_helper)

    def _load_rows(self, addresses: LaneAddresses) -> list[LlvmValue]:
        """A lane's dwords lie a row of scratch apart."""
        out = self.out
        rows = (addresses.plus(out, at * out.wave_size) for at in self.positions)
        return [load_records(out, row, self.element, [0])[0] for row in rows]

    def _load(self, addresses: LaneAddresses) -> list[LlvmValue]:
        out = self.out

        def gathered() -> list[LlvmValue]:
            offsets = addresses.offsets
            if self.space is not Space.LDS:  # what inactive lanes point at may not be in the cache
                offsets = out.select(out.wide(self.node.active), offsets, offsets.type.zero)
            wanted = addresses._replace(offsets=offsets)
            return load_records(out, wanted, self.element, self.positions)

        dwords = max(self.size // 4, 1)  # that a lane takes in a register
        if not out.host.permutes or self.size > 8 or addresses.stride > self.size:
            return gathered()
        run = min(out.width, out.host.vector_bits // 32 // dwords)
        length = 2 * run  # of a window, in elements
        starts = out.shuffle(addresses.offsets, [lane & -run for lane in range(out.width)])
        if addresses.end:  # the start is negative at worst, which is still within a page
            latest = out.binary("sub", addresses.end, length * self.size)
            starts = out.intrinsic("smin", starts, out.splat(latest))
        places = out.binary("sub", addresses.offsets, starts)
        inside = out.test("eq", out.binary("and", places, ~((length - 1) * self.size)), 0)

        def from_windows() -> list[LlvmValue]:
            indices = out.binary("lshr", places, min(self.size, 4).bit_length() - 1)
            if dwords == 2:
                indices = out.shuffle(indices, [lane // 2 for lane in range(2 * out.width)])
                indices = out.binary("or", indices, constant_vector(I32, (0, 1) * out.width))
            window = vector(length * dwords, integer(8 * self.size // dwords))
            pieces = []
            for lane in range(0, out.width, run):
                table = out.load(window, out.offset(addresses.base, out.extract(starts, lane)))
                own = out.shuffle(indices, range(lane * dwords, (lane + run) * dwords))
                pieces.append(out.host.permute(out, out.cast("zext", table, I32), own))
            whole = out.concatenate(pieces)
            if self.unit == 8:
                return [out.bitcast(whole, out.per_lane(self.element))]
            return [
                out.shuffle(whole, range(at // 4, dwords * out.width, dwords))
                for at in self.positions
            ]

        return out.either(self.in_active_lanes(inside), from_windows, gathered, hint="")

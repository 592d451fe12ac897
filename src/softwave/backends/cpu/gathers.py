"""Loads whose addresses are not affine: one test for the wave, then a gather for each dword."""

from __future__ import annotations

from softwave.backends.cpu.accesses import WaveAccess
from softwave.backends.cpu.bounds import (
    CONTIGUOUS_LANES,
    LaneAddresses,
    are_contiguous,
    of_active_lanes,
    room_in_segment,
    within_cached_bounds,
)
from softwave.backends.cpu.waves import ROW_ALIGNMENT, WAVE_SCRATCH, group_member
from softwave.backends.llvm.values import I32, I64, LlvmValue, constant_vector, vector
from softwave.ir.attributes import Space


class IrregularLoad(WaveAccess):
    def move(self) -> list[LlvmValue]:
        out = self.out
        if self.space is Space.LDS:
            return self._gather(out.field("lds"), self.clamped_to_lds(out.wide(self.node.address)))
        if self.space is Space.SCRATCH:
            return self._from_scratch()
        if self.space is Space.GLOBAL:
            return within_cached_bounds(self, self._from_global)
        return self.lane_by_lane()

    def _from_global(self, addresses: LaneAddresses) -> list[LlvmValue]:
        out, per_lane = self.out, self.size // self.unit

        def contiguous() -> list[LlvmValue]:
            run_type = vector(CONTIGUOUS_LANES * per_lane, self.element)
            memory = out.concatenate([out.load(run_type, x) for x in addresses.run_starts(out)])
            return [
                out.shuffle(memory, range(at // self.unit, out.width * per_lane, per_lane))
                for at in self.positions
            ]

        in_order = are_contiguous(self, addresses)
        return out.either(in_order, contiguous, lambda: self._gather(*addresses), hint="")

    def _gather(self, base: LlvmValue, offsets: LlvmValue, spacing: int = 1) -> list[LlvmValue]:
        """Gathers each position. A lane's dwords lie `spacing` dwords apart."""
        out, is_global = self.out, self.space is Space.GLOBAL
        if self.size == 8 and is_global:  # it may be a relaxed atomic
            whole = out.gather(I64, out.offset(base, offsets))
            words = [out.binary("lshr", whole, 8 * at) for at in self.positions]
        elif len(self.positions) == 1 and is_global and not out.host.has_fast_gathers:
            words = [self._one_by_one(out.offset(base, self.positions[0]), offsets)]
        else:
            starts = [out.offset(base, at * spacing) for at in self.positions]
            words = [out.gather(I32, out.offset(start, offsets)) for start in starts]
        return [out.cast("trunc", word, self.element) for word in words]

    def _one_by_one(self, base: LlvmValue, offsets: LlvmValue) -> LlvmValue:
        """Gathers by scalar loads. The offsets pass through memory, which beats extracting them."""
        out = self.out
        staged = group_member(out, "addresses")
        out.store(offsets, staged, ROW_ALIGNMENT)
        slots = (out.offset(staged, 4 * lane) for lane in range(out.width))
        scalars = [out.load(I32, slot, 4, volatile=True) for slot in slots]
        return out.assemble([out.load(I32, out.offset(base, each)) for each in scalars])

    def _from_scratch(self) -> list[LlvmValue]:
        out = self.out
        addresses = of_active_lanes(self, out.wide(self.node.address))
        room = room_in_segment(self, "scratch_bytes")
        aligned = out.test("eq", out.binary("and", addresses, self.unit - 1), 0)
        safe = out.binary("and", out.test("ult", addresses, out.splat(room)), aligned)

        def fast() -> list[LlvmValue]:
            rows = out.binary("mul", out.binary("and", addresses, -4), out.width)
            offsets = out.binary("or", rows, constant_vector(I32, range(0, 4 * out.width, 4)))
            if self.size >= 4:
                return self._gather(WAVE_SCRATCH, offsets, out.width)
            dwords = out.gather(I32, out.offset(WAVE_SCRATCH, offsets))
            shift = out.binary("shl", out.binary("and", addresses, 3), 3)
            return [out.cast("trunc", out.binary("lshr", dwords, shift), self.element)]

        return out.either(out.in_all_lanes(safe), fast, self.lane_by_lane)

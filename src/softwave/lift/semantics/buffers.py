"""Accesses through a buffer descriptor.

Out of range, or if the descriptor has no format, a load gives 0 and a store or atomic is dropped.
"""

from __future__ import annotations

from softwave.ir.attributes import Space
from softwave.isa.instruction import Instruction
from softwave.lift.semantics.registry import Refused, instruction
from softwave.lift.semantics.scratch_buffer import is_scratch, private_address
from softwave.lift.semantics.transfers import LOADS, STORES, Transfer, scalar_offset
from softwave.lift.values import U32, U64, Value, join, lookup, maximum, select
from softwave.lift.wave import Wave


class BufferResource:
    """The buffer descriptor that an instruction names, and each lane's place in it."""

    def __init__(self, wave: Wave, inst: Instruction) -> None:
        if inst.fields.get("tfe"):
            raise Refused("tfe is for partly resident textures, which are not modelled")
        self.wave, self.inst = wave, inst
        low, high, self.records, self.control = wave.dwords(inst.base)
        self.base = join(low, high & 0xFFFF)
        self.stride = high.field(16, 14)
        self.swizzle = high >> 32 - wave.gpu.features.buffer_swizzle_bits
        self.swizzled = (self.swizzle != 0) & (self.stride != 0)
        self.start = scalar_offset(wave, inst)
        given = iter(wave.dwords(inst.addr) if inst.addr else ())
        self.index, self.offset = (
            next(given) if inst.fields.get(field) else wave.const(U32, 0)
            for field in ("idxen", "offen")
        )
        self.index += select(self.control.bit(23), wave.lane, 0)
        self.offset += inst.fields.get("offset", 0)

    @property
    def scalar_bytes(self) -> Value:
        """The buffer's size, as a scalar load reckons it."""
        return self.records.to(U64) * maximum(self.stride, 1).to(U64)

    def address(self, ahead: int = 0) -> Value:
        index, offset = self.index, self.offset + ahead
        start = self.base + self.start.to(U64)
        if self.swizzled.known == 0:
            return (index * self.stride + offset).to(U64) + start
        element = self.swizzle + 1  # like the next, the exponent of a size
        run = self.control.field(21, 2) + 3
        record = (index >> run) * self.stride + (offset >> element << element)
        within = (index & (index.like(1) << run) - 1) << element
        swizzled = (record << run) + within + (offset & (offset.like(1) << element) - 1)
        place = select(self.swizzled, swizzled, index * self.stride + offset)
        return place.to(U64) + start

    def is_bound(self, typed: bool = False) -> Value:
        """Whether the descriptor is a buffer's, with a format. Scalar loads do not ask."""
        features = self.wave.gpu.features
        has_format = self.control.field(*features.buffer_format_field) != 0
        if features.buffer_checks_type:
            has_format &= self.control >> 30 == 0
        if features.buffer_oob_select or typed:
            return has_format
        return has_format | self.control.bit(23)  # with ADD_TID, CDNA takes the field as stride

    def holds(self, end: Value | int, typed: bool = False) -> Value:
        """Whether the buffer is bound, and the first `end` bytes at a lane's place are in range."""
        return self.is_bound(typed) & self._in_range(end)

    def _in_range(self, end: Value | int) -> Value:
        def within(limit: Value) -> Value:
            return self.offset < maximum(limit, end - 1) - (end - 1)

        has_record = self.index < self.records
        # The scalar offset counts, though LLVM's manual says not: Tensile's kernels rely on it.
        has_bytes = within(maximum(self.records, self.start) - self.start)
        if not self.wave.gpu.features.buffer_oob_select:
            is_indexed = (self.stride != 0) & bool(self.inst.fields.get("idxen"))
            unchecked = self.control.bit(23) & (not self.inst.fields.get("idxen"))
            return unchecked | select(is_indexed, has_record, has_bytes)
        structured = has_record & within(self.stride)
        raw = select(self.swizzled, structured, has_bytes)
        return lookup(self.control.field(28, 2), (structured, has_record, self.records != 0, raw))

    def whole_and_parts(self, size: int) -> tuple[Value, list[Value]]:
        """Returns the lanes that move all `size` bytes at once, and those for each dword alone."""
        active = self.wave.active & ~is_scratch(self.wave, self.inst)
        if size <= 4:
            return active & self.holds(size), []
        whole = self.holds(size) & ~self.swizzled
        ends = range(4, size + 1, 4)
        return active & whole, [active & ~whole & self.holds(end) for end in ends]

    def load(self, size: int) -> list[Value]:
        wave = self.wave
        whole, parts = self.whole_and_parts(size)
        access = wave.access(self.inst, Space.GLOBAL, size)
        values = [select(whole, value, 0) for value in wave.load(access, self.address(), whole)]
        for dword, lanes in enumerate(parts):
            [value] = wave.load(access._replace(size=4, rare=True), self.address(4 * dword), lanes)
            values[dword] = select(lanes, value, values[dword])
        return values

    def store(self, size: int, data: list[Value]) -> None:
        whole, parts = self.whole_and_parts(size)
        access = self.wave.access(self.inst, Space.GLOBAL, size)
        self.wave.store(access, self.address(), whole, data)
        for dword, lanes in enumerate(parts):
            alone = access._replace(size=4, rare=True)
            self.wave.store(alone, self.address(4 * dword), lanes, [data[dword]])


def _load_any(wave: Wave, inst: Instruction, size: int) -> list[Value]:
    private = is_scratch(wave, inst)
    if private.known == 0:
        return BufferResource(wave, inst).load(size)
    access = wave.access(inst, Space.SCRATCH, size)
    values = wave.load(access, private_address(wave, inst), wave.active & private)
    if private.known:
        return values
    pairs = zip(values, BufferResource(wave, inst).load(size), strict=True)
    return [select(private, *pair) for pair in pairs]


for _suffix, _transfer in LOADS.items():

    @instruction(f"buffer_load_{_suffix}")
    def _load(wave: Wave, inst: Instruction, transfer: Transfer = _transfer) -> None:
        transfer.deliver(wave, inst.dst, _load_any(wave, inst, transfer.size))


for _suffix, _transfer in STORES.items():

    @instruction(f"buffer_store_{_suffix}")
    def _store(wave: Wave, inst: Instruction, transfer: Transfer = _transfer) -> None:
        private, data = is_scratch(wave, inst), transfer.collect(wave, inst.src[0])
        if private.known != 0:
            access = wave.access(inst, Space.SCRATCH, transfer.size)
            wave.store(access, private_address(wave, inst), wave.active & private, data)
        if private.known != 1:
            BufferResource(wave, inst).store(transfer.size, data)

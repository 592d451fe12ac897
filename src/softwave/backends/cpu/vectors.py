"""Pure nodes as vector code for the host: one element for each lane of the wave."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from softwave.backends.cpu.host import Host
from softwave.backends.cpu.lowering import lower_operation
from softwave.backends.cpu.register_arrays import ArrayAccess, write_array_access
from softwave.backends.llvm.emitter import Emitter
from softwave.backends.llvm.lowering import ldexp_by_products
from softwave.backends.llvm.module import LIKELY, LlvmModule
from softwave.backends.llvm.values import (
    F32,
    F64,
    I1,
    I16,
    I32,
    I64,
    NO_VALUE,
    TRUE,
    LlvmType,
    LlvmValue,
    constant_vector,
    integer,
    literal,
    parameters_for,
    scalar_type,
    vector,
)
from softwave.ir.graph import Node
from softwave.ir.ops import BYTE_DOTS, Op
from softwave.ir.types import DOUBLE, HALF, INT32
from softwave.lift.values import FLOATS, SIGNED, Outlined, float_bits

_ON_HALF_SIGN = {Op.FNEG: ("xor", 0x8000), Op.FABS: ("and", 0x7FFF)}
_TO_INTEGER = frozenset({Op.FPTOSI, Op.FPTOUI})
_PRESERVING = "preserve_mostcc"
_LDEXP = {
    bits: Outlined(
        f"ldexp{bits}", (FLOATS[bits], SIGNED[32]), [FLOATS[bits]], ldexp_by_products
    ).routine
    for bits in (32, 64)
}


class VectorEmitter(Emitter):
    lowering = staticmethod(lower_operation)

    def __init__(self, module: LlvmModule, width: int, wave_size: int, host: Host) -> None:
        super().__init__(module, width, wave_size)
        self.host = host

    def sibling(self, width: int) -> VectorEmitter:
        return VectorEmitter(self.module, width, self.wave_size, self.host)

    def leaf(self, node: Node) -> LlvmValue:
        type = scalar_type(node.type)
        return constant_vector(type, (literal(type, each) for each in node.values))

    def call_cold(self, result: LlvmType, name: str, *arguments: LlvmValue) -> LlvmValue:
        """Calls through a wrapper that saves the registers, so that the caller spills none."""
        wrapper = f"{name}_cold"
        if wrapper not in self.module:
            inner, parameters = self.sibling(1), parameters_for(arguments)
            inner.ret(inner.call(result, name, *parameters))
            prefix = f"internal {_PRESERVING}"
            self.module.define(
                wrapper, result, parameters, inner.body, prefix=prefix, attributes="noinline cold"
            )
        return self.call(result, wrapper, *arguments, convention=_PRESERVING)

    def compute(self, node: Node) -> None:
        if node.op is Op.CALL and isinstance(node.routine, ArrayAccess):
            results = write_array_access(self, node)
            for part in self.parts[node]:
                self.bind(part, results[part.position])
        else:
            super().compute(node)

    # Masks

    def bits_of(self, mask: Node) -> LlvmValue:
        """Returns a Boolean of each lane as an integer with a bit for each."""
        if mask.op is Op.LANEBIT and (
            mask.operand in self.available or mask.operand.op is Op.CONST
        ):
            return self.operand(mask.operand)
        if mask.varying:
            return self.bitcast(self.operand(mask), integer(self.width))
        return self.cast("sext", self.operand(mask), integer(self.width))

    def _extensible_bits_of(self, mask: Node) -> LlvmValue:
        """Is `bits_of` for what may be extended to 64 bits.

        LLVM 22 counts on the move from a mask register to clear the upper half. It then removes
        that move if the mask came from a general register, whose upper half may hold anything.
        Empty assembly hides where the bits came from.
        """
        bits = self.bits_of(mask)
        is_at_risk = bits.type is I32 and mask.varying and self.host.has_predication
        return self.emit(I32, f'call i32 asm "", "=r,0"({bits})') if is_at_risk else bits

    def mask_of(self, mask: Node) -> LlvmValue:
        """Returns a Boolean of each lane as the 64-bit mask that functions take."""
        return self.cast("zext", self._extensible_bits_of(mask), I64)

    def as_bits(self, tests: LlvmValue) -> LlvmValue:
        """Returns a vector of i1 as an integer."""
        lanes = tests.type.lanes
        if lanes <= 32 or self.host.has_predication:
            return self.bitcast(tests, integer(lanes))
        # LLVM would take 64 apart one by one.
        return self.pack(
            *(self.bitcast(self.shuffle(tests, range(at, at + 32)), I32) for at in (0, 32))
        )

    @contextmanager
    def each_lane(self, mask: LlvmValue, mostly_set: bool = False) -> Iterator[LlvmValue]:
        """Encloses the body of a loop over the set bits of an i64, and gives the lane's number.

        With `mostly_set` it counts, as that gives the lane sooner after a mispredicted branch.
        """
        before, head = self.label, self.fresh("lane")
        latch, done = f"{head}_latch", f"{head}_done"
        self.branch(self.test("ne", mask, 0), head, done)
        self.start(head)
        left = self.phi((mask, before))
        counter = self.phi((I64.constant(0), before)) if mostly_set else None
        if counter:
            self.branch(self.cast("trunc", left.value, I1), f"{head}_set", latch, LIKELY)
            self.start(f"{head}_set")
        with self.scope():
            yield counter.value if counter else self.intrinsic("cttz", left.value, TRUE)
        self.jump(latch)
        self.start(latch)
        if counter:
            counter.add(self.binary("add", counter.value, 1), latch)
            rest = self.binary("lshr", left.value, 1)
        else:
            rest = self.binary("and", left.value, self.binary("sub", left.value, 1))
        left.add(rest, latch)
        self.branch(self.test("ne", rest, 0), head, done)
        self.start(done)

    def across_lanes(self, node: Node) -> LlvmValue:
        match node.op:
            case Op.BALLOT:
                return self._extensible_bits_of(node.operand)
            case Op.ANY:
                return self.test("ne", self.bits_of(node.operand), 0)
            case Op.LANEBIT:
                return self.bitcast(self.operand(node.operand), self.per_lane(I1))
            case Op.READ_LANE:
                value, lane = node.args
                return self.extract(self.wide(value), self.operand(lane))
            case Op.WRITE_LANE:
                old, new, lane = node.args
                if lane.op is Op.CONST:
                    return self.insert(self.wide(old), self.operand(new), self.operand(lane))
                # LLVM would go through memory, and stall on reading the vector back.
                chosen = self.test("eq", constant_vector(I32, range(self.width)), self.wide(lane))
                return self.select(chosen, self.wide(new), self.wide(old))
        value, sources = node.args
        if sources.op is Op.LANES:
            return self.shuffle(self.wide(value), sources.values)
        dwords = self.cast("bitcast", self.wide(value), I32)
        moved = self.host.permute(self, dwords, self.wide(sources))
        return self.cast("bitcast", moved, scalar_type(node.type))

    # Masked memory operations, which LLVM may expand to code for each lane

    def _masked(
        self, result: LlvmType, name: str, value: LlvmValue, *arguments: LlvmValue
    ) -> LlvmValue:
        called = self.call(result, f"llvm.masked.{name}", value, *arguments)
        self.body.expands_to(self.width)
        return called

    def gather(self, element: LlvmType, addresses: LlvmValue) -> LlvmValue:
        result = addresses.type.with_element(element)
        everywhere = result.with_element(I1).constant(TRUE.name)
        name = f"gather.{result.mangled}.{addresses.type.mangled}"
        return self._masked(result, name, addresses, everywhere, result.poison)

    def scatter(self, value: LlvmValue, addresses: LlvmValue, mask: LlvmValue) -> None:
        name = f"scatter.{value.type.mangled}.{addresses.type.mangled}"
        self._masked(NO_VALUE, name, value, addresses, mask)

    def masked_store(self, value: LlvmValue, address: LlvmValue, mask: LlvmValue) -> None:
        name = f"store.{value.type.mangled}.{address.type.mangled}"
        self._masked(NO_VALUE, name, value, address, mask)

    def prefetch(self, address: LlvmValue) -> None:
        for_reading, keep_closest, as_data = map(I32.constant, (0, 3, 1))
        self.call(NO_VALUE, "llvm.prefetch.p0", address, for_reading, keep_closest, as_data)

    # Floats

    def operation(self, node: Node, values: list[LlvmValue], result: LlvmType) -> LlvmValue:
        if node.op in _TO_INTEGER:
            return self._to_integer(node, values[0], result)
        if node.op is Op.QUIET:
            return self.intrinsic("canonicalize", *values)
        if node.op in BYTE_DOTS:
            return self._dot4(node, *values)
        if node.op is Op.LDEXP:
            return self._ldexp(node, *values)
        if node.op is Op.UDIV and values[0].type.lanes and node.type is INT32 and node.rhs.varying:
            # There is no division of integer vectors, and a double holds enough bits.
            quotient = self.binary("fdiv", *(self.cast("uitofp", x, F64) for x in values))
            return self.cast("fptoui", quotient, result)
        if node.op in (Op.FMIN, Op.FMAX) and node.type is not HALF and not values[0].type.lanes:
            # On scalars, LLVM would branch on a sign to order the zeros.
            vectors = [self.shuffle(self.assemble([x]), [0] * (128 // result.bits)) for x in values]
            return self.extract(super().operation(node, vectors, result), 0)
        if node.lhs.type is not HALF or node.op in (Op.BITCAST, Op.FPEXT):
            return super().operation(node, values, result)
        if node.op in _ON_HALF_SIGN:
            opcode, operand = _ON_HALF_SIGN[node.op]
            bits = self.cast("bitcast", values[0], I16)
            return self.cast("bitcast", self.binary(opcode, bits, operand), result)
        # Rounding the f32 result again is exact for all but fma, which is lowered before.
        single = super().operation(node, [self.cast("fpext", x, F32) for x in values], F32)
        return self.cast("fptrunc", single, result)

    def _dot4(self, node: Node, a: LlvmValue, b: LlvmValue) -> LlvmValue:
        """Multiplies the even bytes and then the odd as pairs of shorts, which x86 does at once."""
        shorts, sums = vector(2 * (a.type.lanes or 1), I16), []
        for unused in (8, 0):
            factors = []
            for word, is_signed in zip((a, b), BYTE_DOTS[node.op], strict=True):
                high = self.binary("shl", self.bitcast(word, shorts), unused)
                byte = self.binary("ashr" if is_signed else "lshr", high, 8)
                factors.append(self.cast("sext", byte, I32))
            products = self.binary("mul", *factors)
            pairs = (self.shuffle(products, range(first, shorts.lanes, 2)) for first in (0, 1))
            sums.append(self.binary("add", *pairs))
        return self.bitcast(self.binary("add", *sums), a.type)

    def _ldexp(self, node: Node, x: LlvmValue, exponent: LlvmValue) -> LlvmValue:
        if self.host.has_ldexp:
            return self.call(
                x.type, f"llvm.ldexp.{x.type.mangled}.{exponent.type.mangled}", x, exponent
            )
        inner = self.sibling(x.type.lanes or 1)
        inner.body = self.body
        return inner.apply(_LDEXP[node.type.bits], [x, exponent])[0]

    def _to_integer(self, node: Node, value: LlvmValue, result: LlvmType) -> LlvmValue:
        """Saturates by selects, as LLVM's own saturating conversions go lane by lane."""
        source, bits = node.operand.type, node.type.bits
        if source is DOUBLE and bits <= 32 and not node.in_range:  # its limits are doubles too
            lowest = -(1 << bits - 1) if node.op is Op.FPTOSI else 0
            for predicate, limit in (("ord", 0), ("ogt", lowest), ("olt", lowest + node.type.mask)):
                bound = self.constant(source, float_bits(limit, source.bits), node.varying)
                value = self.select(self.test(predicate, value, bound, "fcmp"), value, bound)
            return self.cast(node.op.value, value, result)
        converted = self.cast(node.op.value, value, result)
        if node.in_range:
            return self.emit(converted.type, f"freeze {converted}")
        if node.op is Op.FPTOSI:
            end = 1 << bits - 1
            limits = [("oge", end, end - 1), ("ule", -end, -end), ("uno", 0, 0)]
        else:
            limits = [("oge", 1 << bits, (1 << bits) - 1), ("ule", 0, 0)]
        for predicate, edge, limit in limits:
            bound = self.constant(source, float_bits(edge, source.bits), node.varying)
            beyond = self.test(predicate, value, bound, "fcmp")
            saturated = self.constant(node.type, limit, node.varying)
            converted = self.select(beyond, saturated, converted)
        return converted

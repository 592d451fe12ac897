"""x86-64, by the micro-architecture levels of its psABI."""

from __future__ import annotations

from typing import TYPE_CHECKING

from softwave.backends.cpu.host.target import Host
from softwave.backends.cpu.native_library import native
from softwave.errors import SetupError

if TYPE_CHECKING:
    from softwave.backends.llvm.instructions import InstructionWriter
    from softwave.backends.llvm.values import LlvmValue


class X86Host(Host):
    triple = "x86_64-unknown-linux-gnu"
    # Without these, LLVM splits 512-bit vectors in two.
    function_attributes = '"min-legal-vector-width"="512" "prefer-vector-width"="512"'
    isa, cpu, vector_bits, library_suffix = "sse2", "x86-64", 128, "v1"
    atomic_instructions = ("xchg", "add", "sub")

    @classmethod
    def detect(cls, isa_limit: str) -> Host:
        names = [host.isa for host in HOSTS]
        if isa_limit and isa_limit not in names:
            raise SetupError(f"SOFTWAVE_HOST_ISA is {isa_limit!r}: choose from {', '.join(names)}")
        best = names.index(native().sw_host_isa().decode())
        return HOSTS[min(best, names.index(isa_limit)) if isa_limit else best]


class _Sse4(X86Host):
    isa, cpu = "sse4", "x86-64-v2"


class _Avx2(X86Host):
    isa, cpu, vector_bits, library_suffix = "avx2", "x86-64-v3", 256, "v3"
    masked_store_bytes: tuple[int, ...] = (4, 8)
    table_dwords = 32

    def permute(self, out: InstructionWriter, values: LlvmValue, sources: LlvmValue) -> LlvmValue:
        """Looks each register of indices up in every table; their high bits choose the table."""
        entries, lanes = values.type.lanes, sources.type.lanes
        length = min(max(entries, 8), self.vector_bits // 32)

        def in_registers(vector: LlvmValue) -> list[LlvmValue]:
            count = vector.type.lanes
            firsts = range(0, count, length)
            return [out.shuffle(vector, [(at + n) % count for n in range(length)]) for at in firsts]

        registers, pieces = in_registers(values), []
        for indices in in_registers(sources):
            found = self._look_up(out, registers, indices)
            while len(found) > 1:
                # A blend takes the sign bit.
                moved = out.binary("shl", indices, 32 - (entries // len(found)).bit_length())
                is_upper = out.test("slt", moved, 0)
                pairs = zip(found[::2], found[1::2], strict=True)
                found = [out.select(is_upper, upper, lower) for lower, upper in pairs]
            pieces += found
        return out.shuffle(out.concatenate(pieces), range(lanes))

    def _look_up(
        self, out: InstructionWriter, registers: list[LlvmValue], indices: LlvmValue
    ) -> list[LlvmValue]:
        """Indexes each register as a table, by `vpermd`."""
        name = "avx2.permd" if indices.type.lanes == 8 else "avx512.permvar.si.512"
        return [out.call(indices.type, f"llvm.x86.{name}", each, indices) for each in registers]


class _Avx512(_Avx2):
    isa, cpu, vector_bits, library_suffix = "avx512", "x86-64-v4", 512, "v4"
    masked_store_bytes = (1, 2, 4, 8)
    has_predication = has_ldexp = has_windows = True
    vector_registers = 32
    shuffle_budget, table_dwords = 16, 128

    def _look_up(
        self, out: InstructionWriter, registers: list[LlvmValue], indices: LlvmValue
    ) -> list[LlvmValue]:
        """Indexes each pair of registers as a table, by `vpermi2d`."""
        if len(registers) == 1:
            return super()._look_up(out, registers, indices)
        name = "llvm.x86.avx512.vpermi2var.d.512"
        pairs = zip(registers[::2], registers[1::2], strict=True)
        return [out.call(indices.type, name, low, indices, high) for low, high in pairs]


class _Avx512Fp16(_Avx512):
    """Intel's processors since Sapphire Rapids. The FP16 instructions only identify them."""

    isa = "avx512fp16"
    has_fast_gathers = True


# Each can run the code of those before it.
HOSTS: tuple[Host, ...] = (X86Host(), _Sse4(), _Avx2(), _Avx512(), _Avx512Fp16())

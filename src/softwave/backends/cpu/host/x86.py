"""x86-64, by the micro-architecture levels of its psABI."""

from __future__ import annotations

from softwave.backends.cpu.host.target import Host
from softwave.backends.cpu.native_library import native
from softwave.errors import SetupError


class X86Host(Host):
    triple = "x86_64-unknown-linux-gnu"
    # Without these, LLVM splits 512-bit vectors in two.
    function_attributes = '"min-legal-vector-width"="512" "prefer-vector-width"="512"'
    isa, cpu, vector_bits, library_suffix = "sse2", "x86-64", 128, "v1"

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
    masked_store_bytes = (4, 8)


class _Avx512(X86Host):
    isa, cpu, vector_bits, library_suffix = "avx512", "x86-64-v4", 512, "v4"
    masked_store_bytes = (1, 2, 4, 8)
    has_predication = True


class _Avx512Fp16(_Avx512):
    """Intel's processors since Sapphire Rapids. The FP16 instructions only identify them."""

    isa = "avx512fp16"
    has_fast_gathers = True


# Each can run the code of those before it.
HOSTS: tuple[Host, ...] = (X86Host(), _Sse4(), _Avx2(), _Avx512(), _Avx512Fp16())

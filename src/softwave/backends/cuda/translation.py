"""A kernel's PTX: from the disk cache, or translated now."""

from __future__ import annotations

from typing import TYPE_CHECKING

from softwave.arithmetic import align_up
from softwave.backends.cuda.parameters import MAY_WAIT, TRAILER, trailer_offset
from softwave.backends.variants import cached_translation, translation_key

if TYPE_CHECKING:
    from softwave.codeobject.code_object import Kernel
    from softwave.lift.variant import Variant
    from softwave.targets import Gpu

OLDEST_CAPABILITY = (7, 0)
_TARGETS = (OLDEST_CAPABILITY, (7, 5), (8, 0), (9, 0))  # a newer card runs the last one's PTX
_WITH_64_KIB_SHARED = "sm_75"
_TRIPLE = "nvptx64-nvidia-cuda"
_MOST_OPTIMISED_LINES = 20_000
_MOST_REASSOCIATED_LINES = 50_000  # which takes quadratic time, at any level but 0
_SMALL_PARAMETER_BYTES = 4096  # more needs PTX 8.1, and so a driver for CUDA 12.1
_MOST_OPTIMISED_BRANCHES = 1500
_BRANCHES_PER_LOOP = 5  # in the time that it takes, as it is unrolled
_COLD_WEIGHT = 0.4
_HEADING = b"// %d threads run a wave; optimisation level %d\n"


def _from_heading(ptx: bytes) -> list[int]:
    first_line = ptx[:100].removeprefix(MAY_WAIT).partition(b"\n")[0]
    return [int(word) for word in first_line.split() if word.isdigit()]


def threads_per_wave(ptx: bytes) -> int:
    return _from_heading(ptx)[0]


def effort(ptx: bytes) -> int:
    """Returns the optimisation level for the driver."""
    return _from_heading(ptx)[1]


def _translate(
    kernel: Kernel, gpu: Gpu, variant: Variant, target: str, scratch_bytes: int, guards: int
) -> bytes:
    from softwave.backends.cuda.errata import avoid_errata
    from softwave.backends.cuda.kernel import write_kernel
    from softwave.backends.llvm.compiler import CompileRequest, compile_module
    from softwave.ir.analyses.polling import polling_loops
    from softwave.ir.flow import loops
    from softwave.lift.lifter import lift

    function = lift(kernel, gpu, variant)
    heading = MAY_WAIT if polling_loops(function) else b""
    written = write_kernel(
        function, kernel, variant, scratch_bytes, guards, target != _WITH_64_KIB_SHARED
    )
    small = trailer_offset(variant.facts.size) + TRAILER.size <= _SMALL_PARAMETER_BYTES
    version = "+ptx78" if small else "+ptx81"
    # Cold code counts for less, as it should not cost a small loop its optimisation.
    weight = max(written.hot_share, _COLD_WEIGHT)
    lines = written.text.count("\n") * weight
    level = 2 if lines <= _MOST_OPTIMISED_LINES else 1
    codegen_level = level if lines <= _MOST_REASSOCIATED_LINES else 0
    request = CompileRequest(written.text, _TRIPLE, target, level, codegen_level, version)
    ptx = compile_module(request._replace(as_assembly=True, threads_jumps=level > 1))
    # The driver's highest level takes ten times as long as its first over many loops or branches.
    hot_loops = sum(not header.is_cold for header in loops(function.blocks))
    branches = ptx.count(b" bra") * weight + _BRANCHES_PER_LOOP * hot_loops
    effort = 4 if branches <= _MOST_OPTIMISED_BRANCHES else 1
    heading += _HEADING % (written.threads, 0 if written.is_large_debug_build else effort)
    return heading + avoid_errata(ptx)


def ptx_for(
    kernel: Kernel,
    gpu: Gpu,
    variant: Variant,
    capability: tuple[int, int],
    scratch_bytes: int = 0,
    guards: int = 0,
) -> bytes:
    target = "sm_{}{}".format(*max(each for each in _TARGETS if each <= capability))
    scratch_bytes = align_up(max(scratch_bytes, kernel.descriptor.scratch_bytes), 16)
    key = translation_key(kernel, gpu, variant, "cuda", target, str(scratch_bytes), str(guards))
    return cached_translation(
        "cuda", key, kernel, lambda: _translate(kernel, gpu, variant, target, scratch_bytes, guards)
    )

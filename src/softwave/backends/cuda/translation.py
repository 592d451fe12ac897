"""A kernel's PTX: from the disk cache, or translated now."""

from __future__ import annotations

import json
from math import prod
from typing import TYPE_CHECKING, NamedTuple

from softwave.arithmetic import align_up, ceil_div
from softwave.backends.cuda.parameters import TRAILER, WARP, trailer_offset
from softwave.backends.tiers import Tier
from softwave.backends.variants import cached_translation, translation_key
from softwave.cache import is_cached

if TYPE_CHECKING:
    from softwave.backends.cuda.warps import MemoryLayout
    from softwave.codeobject.code_object import Kernel
    from softwave.lift.variant import Variant
    from softwave.targets import Gpu

OLDEST_CAPABILITY = (7, 0)
_TARGETS = (OLDEST_CAPABILITY, (7, 5), (8, 0), (9, 0))  # a newer card runs the last one's PTX
# What a block may have beside 64 KiB of LDS, on the smallest card that runs each target.
_SPARE_SHARED_KIB = {"sm_70": 32, "sm_75": 0, "sm_80": 35, "sm_90": 35}
_TRIPLE = "nvptx64-nvidia-cuda"
_MOST_OPTIMISED_LINES = 20_000
_MOST_REASSOCIATED_LINES = 50_000  # which takes quadratic time, at any level but 0
_SMALL_PARAMETER_BYTES = 4096  # more needs PTX 8.1, and so a driver for CUDA 12.1
_MOST_OPTIMISED_BRANCHES = 1500
_BRANCHES_PER_LOOP = 5  # in the time that it takes, as it is unrolled
_COLD_WEIGHT = 0.4


class Recipe(NamedTuple):
    """All that a translation depends on, beside its tier."""

    kernel: Kernel
    gpu: Gpu
    variant: Variant
    capability: tuple[int, int]
    scratch_bytes: int = 0  # that the launch asks for
    guards: int = 0
    is_tiered: bool = False  # its launches may begin in the baseline tier

    @property
    def target(self) -> str:
        return "sm_{}{}".format(*max(each for each in _TARGETS if each <= self.capability))

    @property
    def lane_scratch_bytes(self) -> int:
        return align_up(max(self.scratch_bytes, self.kernel.descriptor.scratch_bytes), 16)

    def key(self, tier: Tier) -> str:
        form = self.target, self.lane_scratch_bytes, self.guards, self.is_tiered, tier.value
        return translation_key(self.kernel, self.gpu, self.variant, "cuda", repr(form))

    def is_optimised(self) -> bool:
        return is_cached("cuda", self.key(Tier.OPTIMISED))


class Translation(NamedTuple):
    ptx: bytes
    bytecode: bytes  # in the baseline tier
    threads: int  # that run a wave
    effort: int  # the optimisation level for the driver
    may_wait: bool  # it has a polling loop
    needs_whole_grid: bool = False  # a workgroup in the baseline tier may wait for later ones


def _arguments(recipe: Recipe) -> tuple[MemoryLayout, int, bool]:
    """Returns the layout, the most waves of a workgroup, and whether one may be partial."""
    from softwave.backends.cuda.warps import MemoryLayout

    kernel, block = recipe.kernel, recipe.variant.block
    layout = MemoryLayout(
        recipe.variant.facts.size,
        recipe.lane_scratch_bytes,
        kernel.descriptor.lds_bytes,
        recipe.guards,
        exposes_launch=True,
        spare_shared_bytes=_SPARE_SHARED_KIB[recipe.target] << 10,
        is_tiered=recipe.is_tiered,
    )
    workitems = prod(block) if block else kernel.max_workgroup_size
    return layout, ceil_div(workitems, kernel.descriptor.wave_size), block is None


def _compile(recipe: Recipe, text: str, level: int, codegen_level: int) -> bytes:
    from softwave.backends.cuda.errata import avoid_errata
    from softwave.backends.llvm.compiler import CompileRequest, compile_module

    small = trailer_offset(recipe.variant.facts.size) + TRAILER.size <= _SMALL_PARAMETER_BYTES
    version = "+ptx78" if small else "+ptx81"
    request = CompileRequest(text, _TRIPLE, recipe.target, level, codegen_level, version)
    return avoid_errata(compile_module(request._replace(as_assembly=True, threads_jumps=level > 1)))


def _optimised(recipe: Recipe) -> Translation:
    from softwave.backends.cuda.kernel import write_kernel
    from softwave.ir.analyses.polling import polling_loops
    from softwave.ir.flow import loops
    from softwave.lift.lifter import lift

    function = lift(recipe.kernel, recipe.gpu, recipe.variant)
    may_wait = bool(polling_loops(function))
    written = write_kernel(function, *_arguments(recipe))
    # Cold code counts for less, as it should not cost a small loop its optimisation.
    weight = max(written.hot_share, _COLD_WEIGHT)
    lines = written.text.count("\n") * weight
    level = 2 if lines <= _MOST_OPTIMISED_LINES else 1
    ptx = _compile(recipe, written.text, level, level if lines <= _MOST_REASSOCIATED_LINES else 0)
    # The driver's highest level takes ten times as long as its first over many loops or branches.
    hot_loops = sum(not header.is_cold for header in loops(function.blocks))
    branches = ptx.count(b" bra") * weight + _BRANCHES_PER_LOOP * hot_loops
    effort = 4 if branches <= _MOST_OPTIMISED_BRANCHES else 1
    effort = 0 if written.is_large_debug_build else effort
    return Translation(ptx, b"", written.threads, effort, may_wait)


def _baseline(recipe: Recipe) -> Translation | None:
    from softwave.backends.cuda.interpreter import prune, write_baseline
    from softwave.backends.cuda.mapping import may_wait_for_others
    from softwave.ir.analyses.polling import polling_loops
    from softwave.ir.passes.call_coldness import mark_cold_blocks
    from softwave.lift.lifter import lift

    function = lift(recipe.kernel, recipe.gpu, recipe.variant, passes=prune)
    if may_wait := bool(polling_loops(function)):
        mark_cold_blocks(function)
    needs_whole_grid = may_wait and may_wait_for_others(function)
    if not (written := write_baseline(function, *_arguments(recipe))):
        return None
    text, bytecode = written
    return Translation(_compile(recipe, text, 1, 1), bytecode, WARP, 1, may_wait, needs_whole_grid)


def translate(recipe: Recipe, tier: Tier = Tier.OPTIMISED) -> Translation:
    """Returns optimised code also where the baseline tier cannot hold the kernel."""

    def make_entry() -> bytes:
        made = (_baseline(recipe) if tier is Tier.BASELINE else None) or _optimised(recipe)
        return b"\0".join((json.dumps(made[2:]).encode(), made.ptx, made.bytecode))

    entry = cached_translation("cuda", recipe.key(tier), recipe.kernel, make_entry)
    facts, ptx, bytecode = entry.split(b"\0", 2)
    return Translation(ptx, bytecode, *json.loads(facts))

"""A kernel's host code: from the disk cache, or translated now."""

from __future__ import annotations

import json
from enum import Enum
from functools import cache
from typing import TYPE_CHECKING, NamedTuple

from softwave.backends.cpu.linker import Linked, link, load
from softwave.backends.variants import cached_translation, translation_key
from softwave.cache import is_cached

if TYPE_CHECKING:
    from ctypes import CDLL

    from softwave.backends.cpu.host import Host
    from softwave.codeobject.code_object import Kernel
    from softwave.lift.probes import Instrumentation
    from softwave.lift.variant import Variant
    from softwave.targets import Gpu


class Tier(Enum):
    BASELINE = "baseline"  # interpreter.py
    OPTIMISED = "optimised"  # kernel.py


class HostCode(NamedTuple):
    """A translation that has been loaded."""

    entry: int
    frame_bytes: int
    may_spin: bool
    sites: object  # what the instrumenter said of its probes, as JSON


class Recipe(NamedTuple):
    """All that a translation depends on, beside its tier."""

    kernel: Kernel
    gpu: Gpu
    variant: Variant
    host: Host
    instrumentation: Instrumentation | None = None
    shuffles: bool = False

    def key(self, tier: Tier) -> str:
        form = f"{self.host} {tier.value} shuffles={self.shuffles}"
        probes = self.instrumentation.key(self.kernel) if self.instrumentation else ""
        return translation_key(self.kernel, self.gpu, self.variant, "cpu", form, probes)

    def is_optimised(self) -> bool:
        return is_cached("cpu", self.key(Tier.OPTIMISED))


def _translate(recipe: Recipe, tier: Tier) -> bytes:
    """Returns a cache entry: a line of JSON, then the linked code."""
    from softwave.backends.cpu.interpreter import write_baseline
    from softwave.backends.cpu.kernel import ENTRY, write_kernel
    from softwave.backends.llvm.compiler import CompileRequest, compile_module
    from softwave.lift.lifter import lift

    kernel, gpu, variant, host, instrumentation, shuffles = recipe
    function = lift(kernel, gpu, variant, instrumentation)
    write = write_baseline if tier is Tier.BASELINE else write_kernel
    module = write(function, gpu, host, shuffles)
    # Our own passes have done what LLVM's would.
    level = 2 if module.is_worth_optimising else 0
    request = CompileRequest(module.text, host.triple, host.cpu, pass_level=0, codegen_level=level)
    code, entry, imports = link(compile_module(request), ENTRY)
    header = [entry, imports, module.frame_bytes, module.may_spin, function.sites]
    return json.dumps(header).encode() + b"\n" + code


@cache
def _loaded(cache_entry: bytes, libraries: tuple[CDLL, ...]) -> HostCode:
    header, _, code = cache_entry.partition(b"\n")
    entry, imports, frame_bytes, may_spin, sites = json.loads(header)
    return HostCode(load(Linked(code, entry, imports), *libraries), frame_bytes, may_spin, sites)


def program_for(recipe: Recipe, tier: Tier) -> HostCode:
    entry = cached_translation(
        "cpu", recipe.key(tier), recipe.kernel, lambda: _translate(recipe, tier)
    )
    return _loaded(entry, recipe.instrumentation.libraries if recipe.instrumentation else ())

"""A kernel's host code: from the disk cache, or translated now."""

from __future__ import annotations

import json
from enum import Enum
from functools import cache
from typing import TYPE_CHECKING, Any, NamedTuple

from softwave.backends.cpu.linker import Linked, link, load
from softwave.backends.variants import cached_translation, translation_key
from softwave.cache import is_cached

if TYPE_CHECKING:
    from ctypes import CDLL

    from softwave.backends.cpu.host import Host
    from softwave.backends.cpu.kernel import KernelText
    from softwave.codeobject.kernel import Kernel
    from softwave.ir.graph import Function
    from softwave.lift.variant import Variant
    from softwave.probes import Observer
    from softwave.targets import Gpu

_MOST_OPTIMISED_NODES = 20_000
_MANY_WIDE_PROBES = 500  # optimising around them takes minutes, and the calls take the time anyway


class Tier(Enum):
    BASELINE = "baseline"
    OPTIMISED = "optimised"


class Program(NamedTuple):
    entry: int
    frame_bytes: int
    may_spin: bool
    sites: Any  # the observer's


class Recipe(NamedTuple):
    """All that a translation depends on."""

    kernel: Kernel
    gpu: Gpu
    variant: Variant
    host: Host | int
    observer: Observer | None = None
    shuffles: bool = False

    def key(self, tier: Tier) -> str:
        form = f"{self.host} {tier.value} shuffles={self.shuffles}"
        probes = self.observer.key(self.kernel) if self.observer else ""
        return translation_key(self.kernel, self.gpu, self.variant, "cpu", form, probes)

    def is_optimised(self) -> bool:
        return is_cached("cpu", self.key(Tier.OPTIMISED))


def _is_worth_selecting(function: Function, written: KernelText) -> bool:
    wide_probes = sum(node.op == "probe" and node.attr.whole_rows for node in function.nodes())
    is_large = written.nodes > _MOST_OPTIMISED_NODES or wide_probes > _MANY_WIDE_PROBES
    return not (written.is_debug_build or is_large)


def _translate(recipe: Recipe, tier: Tier) -> bytes:
    from softwave.backends.cpu.host.x86 import HOSTS
    from softwave.backends.cpu.kernel import ENTRY, KernelWriter
    from softwave.backends.cpu.steps import StepWriter
    from softwave.backends.llvm.compiler import Request, compile_module
    from softwave.lift.lifter import lift

    kernel, gpu, variant, host, observer, shuffles = recipe
    host = HOSTS[host - 1] if isinstance(host, int) else host
    quick, level = tier is Tier.BASELINE, HOSTS.index(host) + 1
    function = lift(kernel, gpu, variant, observer)
    written = (StepWriter if quick else KernelWriter)(function, level, shuffles).write()
    select = 2 if not quick and _is_worth_selecting(function, written) else 0
    elf = compile_module(Request(written.text, host.triple, host.cpu, "", 0, select, as_text=False))
    code, entry, imports = link(elf, ENTRY)
    header = [entry, imports, written.frame_bytes, written.may_spin, function.sites]
    return json.dumps(header).encode() + b"\n" + code


@cache
def _loaded(entry_bytes: bytes, probes: CDLL | None) -> Program:
    header, _, code = entry_bytes.partition(b"\n")
    entry, imports, frame_bytes, may_spin, sites = json.loads(header)
    return Program(load(Linked(code, entry, imports), probes), frame_bytes, may_spin, sites)


def program_for(recipe: Recipe, tier: Tier) -> Program:
    if isinstance(tier, bool):
        tier = Tier.BASELINE if tier else Tier.OPTIMISED
    entry = cached_translation(
        "cpu", recipe.key(tier), recipe.kernel, lambda: _translate(recipe, tier)
    )
    return _loaded(entry, recipe.observer.library if recipe.observer else None)

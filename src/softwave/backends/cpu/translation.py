"""A kernel's host code: from the disk cache, or translated now."""

from __future__ import annotations

import json
from contextlib import suppress
from functools import cache, partial
from time import thread_time
from typing import TYPE_CHECKING, NamedTuple

from softwave.backends.cpu.linker import Linked, link, load
from softwave.backends.tiers import Tier
from softwave.backends.variants import cached_translation, translation_key
from softwave.cache import Note, cache_key, cached_bytes, is_cached
from softwave.settings import dumped_passes

if TYPE_CHECKING:
    from ctypes import CDLL

    from softwave.backends.cpu.host import Host
    from softwave.backends.llvm.compiler import CompileRequest
    from softwave.codeobject.code_object import Kernel
    from softwave.lift.probes import Instrumentation
    from softwave.lift.variant import Variant
    from softwave.targets import Gpu


class HostCode(NamedTuple):
    """A translation that has been loaded."""

    entry: int
    frame_bytes: int
    may_spin: bool
    sites: object  # what the instrumenter said of its probes, as JSON
    layout: str  # the digest of the bytecode that it is, or whose waves it can resume
    seconds: float  # that it took to translate


class Recipe(NamedTuple):
    """All that a translation depends on, beside its tier."""

    kernel: Kernel
    gpu: Gpu
    variant: Variant
    host: Host
    instrumentation: Instrumentation | None = None
    shuffles: bool = False
    osr_depth: int | None = None  # of the deepest loops with entries: see osr.py

    def key(self, tier: Tier) -> str:
        form = f"{self.host} {tier.value} shuffles={self.shuffles} osr={self.osr_depth}"
        probes = self.instrumentation.key(self.kernel) if self.instrumentation else ""
        return translation_key(self.kernel, self.gpu, self.variant, "cpu", form, probes)

    def is_optimised(self) -> bool:
        return is_cached("cpu", self.key(Tier.OPTIMISED))


class _Written(NamedTuple):
    """A translation as far as LLVM's input."""

    modules: list[str]
    level: int  # of LLVM's code generator
    facts: list[object]  # the fields of `HostCode` between its entry and its seconds


def _write(recipe: Recipe, tier: Tier) -> _Written:
    from softwave.backends.cpu.bytecode import Bytecode
    from softwave.backends.cpu.interpreter import lift_for_baseline, write_baseline
    from softwave.backends.cpu.kernel import write_kernel
    from softwave.backends.cpu.osr import add_osr_entries
    from softwave.ir.passes.pipeline import optimise
    from softwave.lift.lifter import lift

    kernel, gpu, variant, host, instrumentation, shuffles, osr_depth = recipe
    if tier is Tier.OPTIMISED and osr_depth is None:
        function, layout = lift(kernel, gpu, variant, instrumentation), ""
        module = write_kernel(function, gpu, host, shuffles)
    else:
        function, is_raw = lift_for_baseline(kernel, gpu, variant, instrumentation)
        bytecode = Bytecode(function)
        layout = bytecode.digest()
        if osr_depth is None:
            module = write_baseline(function, gpu, host, bytecode)
            # The optimised code may find a loop to poll, and a launch must be ready for that.
            module = module._replace(may_spin=module.may_spin or is_raw)
        else:
            add_osr_entries(function, bytecode, osr_depth)
            function.may_poll = bytecode.may_spin or is_raw
            if is_raw:
                optimise(function)
            module = write_kernel(function, gpu, host, shuffles)
    facts = [module.frame_bytes, module.may_spin, function.sites, layout]
    return _Written([module.text, *module.pieces], 2 if module.is_worth_optimising else 0, facts)


def _compile_pieces(key: str, requests: list[CompileRequest]) -> list[bytes]:
    from softwave.backends.llvm.compiler import compile_module

    return [
        cached_bytes("cpu-pieces", cache_key(key, each.text), partial(compile_module, each))
        for each in requests
    ]


def _translate(recipe: Recipe, tier: Tier) -> bytes:
    """Returns a cache entry: a line of JSON, then the linked code.

    Each step for a huge kernel is cached too, as the program may end before the last.
    """
    import zlib

    from softwave.backends.apart import run_apart
    from softwave.backends.cpu.kernel import ENTRY
    from softwave.backends.llvm.compiler import CompileRequest, compile_module

    start, key, host = thread_time(), recipe.key(tier), recipe.host
    note = Note("cpu-pieces", key)
    saved = None if dumped_passes() else note.read()
    written = _Written(*json.loads(zlib.decompress(saved))) if saved else _write(recipe, tier)
    # Our own passes have done what LLVM's would.
    requests = [CompileRequest(x, host.triple, host.cpu, 0, written.level) for x in written.modules]
    if len(requests) == 1:
        objects = [compile_module(requests[0])]
    else:
        if not saved:
            note.write(zlib.compress(json.dumps(written).encode(), 1))
        objects = run_apart(_compile_pieces, key, requests)
    code, entry, imports = link(objects, ENTRY)
    header = [entry, imports, *written.facts, thread_time() - start]
    return json.dumps(header).encode() + b"\n" + code


@cache
def _loaded(cache_entry: bytes, libraries: tuple[CDLL, ...]) -> HostCode:
    header, _, code = cache_entry.partition(b"\n")
    entry, imports, *facts = json.loads(header)
    return HostCode(load(Linked(code, entry, imports), *libraries), *facts)


def program_for(recipe: Recipe, tier: Tier) -> HostCode:
    entry = cached_translation(
        "cpu", recipe.key(tier), recipe.kernel, lambda: _translate(recipe, tier)
    )
    return _loaded(entry, recipe.instrumentation.libraries if recipe.instrumentation else ())


def optimised_apart(recipe: Recipe) -> HostCode:
    """Optimises in another process if it can: probes and dumps of the IR belong to this one."""
    from softwave.backends.apart import NoProcess, run_apart

    if not (recipe.instrumentation or dumped_passes()):
        with suppress(NoProcess):
            translate = partial(run_apart, _translate, recipe, Tier.OPTIMISED)
            return _loaded(cached_bytes("cpu", recipe.key(Tier.OPTIMISED), translate), ())
    return program_for(recipe, Tier.OPTIMISED)

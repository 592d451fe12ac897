"""A kernel's host code: from the disk cache, or translated now."""

from __future__ import annotations

import json
from functools import cache
from typing import TYPE_CHECKING, Any, NamedTuple

from softwave.backends.cpu.linker import Linked, link, load
from softwave.backends.variants import cached_translation, translation_key

if TYPE_CHECKING:
    from ctypes import CDLL

    from softwave.codeobject.kernel import Kernel
    from softwave.lift.variant import Variant
    from softwave.probes import Observer
    from softwave.targets import Gpu

_TRIPLE = "x86_64-unknown-linux-gnu"
_MOST_OPTIMISED_NODES = 20_000
_MANY_STACK_ACCESSES = 100
_MANY_WIDE_PROBES = 500  # optimising around them takes minutes, and the calls take the time anyway


class Program(NamedTuple):
    entry: int
    frame_bytes: int
    may_spin: bool
    sites: Any  # the observer's


def _translate(
    kernel: Kernel,
    gpu: Gpu,
    variant: Variant,
    level: int,
    observer: Observer | None,
    shuffles: bool,
) -> bytes:
    from softwave.backends.cpu.kernel import ENTRY, write_kernel
    from softwave.backends.llvm.module import compile_module
    from softwave.lift.lifter import lift

    function = lift(kernel, gpu, variant, observer)
    written = write_kernel(function, level, shuffles)
    cpu = f"x86-64-v{level}" if level > 1 else "x86-64"
    # A debug build keeps every variable on the stack. It gains little, and LLVM takes seconds.
    debug_build = written.stack_accesses > max(_MANY_STACK_ACCESSES, written.nodes // 24)
    wide_probes = sum(node.op == "probe" and node.attr.whole_rows for node in function.nodes())
    is_large = written.nodes > _MOST_OPTIMISED_NODES or wide_probes > _MANY_WIDE_PROBES
    select = 0 if debug_build or is_large else 2
    elf = compile_module(written.text, _TRIPLE, cpu, "", optimise=0, select=select, as_text=False)
    code, entry, imports = link(elf, ENTRY)
    header = [entry, imports, written.frame_bytes, written.may_spin, function.sites]
    return json.dumps(header).encode() + b"\n" + code


@cache
def _loaded(entry_bytes: bytes, probes: CDLL | None) -> Program:
    header, _, code = entry_bytes.partition(b"\n")
    entry, imports, frame_bytes, may_spin, sites = json.loads(header)
    return Program(load(Linked(code, entry, imports), probes), frame_bytes, may_spin, sites)


def program_for(
    kernel: Kernel,
    gpu: Gpu,
    variant: Variant,
    level: int,
    observer: Observer | None = None,
    shuffles: bool = False,
) -> Program:
    key = translation_key(
        kernel,
        gpu,
        variant,
        "cpu",
        f"{level}{' shuffled' * shuffles}",
        observer.key(kernel) if observer else "",
    )
    entry = cached_translation(
        "cpu", key, kernel, lambda: _translate(kernel, gpu, variant, level, observer, shuffles)
    )
    return _loaded(entry, observer.library if observer else None)

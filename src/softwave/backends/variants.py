"""Chooses what to specialise each launch for, and names the translation in the cache."""

from __future__ import annotations

import ctypes
import gc
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING
from weakref import WeakKeyDictionary

from softwave.cache import cache_key, cached_bytes, source_version
from softwave.lift.variant import Dim3, Variant, variant_for
from softwave.native import bridge

if TYPE_CHECKING:
    from softwave.backends.interface import Dispatch
    from softwave.codeobject.code_object import Kernel
    from softwave.targets import Gpu

# With the back end's own package, all of our code that can change a translation.
TRANSLATOR = (
    *("isa", "codeobject", "ir", "lift", "targets", "probes", "native"),
    *("backends.llvm", "backends.faults", "backends.variants"),
)
# A program that tries every block size should not wait for a translation each time.
_MOST_BLOCK_SHAPES = 8


class Variants:
    def __init__(self) -> None:
        self._blocks: WeakKeyDictionary[Kernel, set[Dim3]] = WeakKeyDictionary()

    def choose(self, dispatch: Dispatch, aligned: tuple[int, ...] = ()) -> Variant:
        blocks = self._blocks.setdefault(dispatch.kernel, set())
        whole = not any(map(int.__mod__, dispatch.grid, dispatch.block))
        if whole and len(blocks) < _MOST_BLOCK_SHAPES:
            blocks.add(dispatch.block)
        block = dispatch.block if whole and dispatch.block in blocks else None
        return variant_for(dispatch.kernel, block, len(dispatch.arguments), aligned)


@cache
def _llvm_version() -> str:
    """Names llvmlite's build from its files, as importing it would slow every warm start."""
    spec = find_spec("llvmlite")
    if not (spec and spec.origin):
        return ""
    package = Path(spec.origin).parent
    sizes = [str(each.stat().st_size) for each in sorted(package.glob("binding/libllvmlite*"))]
    return cache_key(*(each.read_bytes() for each in package.glob("_version.py")), *sizes)


def translation_key(kernel: Kernel, gpu: Gpu, variant: Variant, backend: str, *more: str) -> str:
    versions = source_version(*TRANSLATOR, f"backends.{backend}"), _llvm_version()
    return cache_key(
        *versions, kernel.code_object.digest, kernel.name, repr(gpu), repr(variant), *more
    )


@contextmanager
def _collector_paused() -> Iterator[None]:
    """It would search the growing graph of nodes again and again, and find no garbage."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def _with_room(translate: Callable[[], bytes]) -> bytes:
    """Translates on a stack that is large enough for LLVM, whatever this thread was given."""
    if threading.current_thread() is threading.main_thread():
        return translate()
    outcome: list[bytes | BaseException] = []

    @ctypes.CFUNCTYPE(None, ctypes.c_void_p)  # type: ignore[untyped-decorator]
    def run(_: int) -> None:
        try:
            outcome.append(translate())
        except BaseException as error:  # which could not pass through C
            outcome.append(error)

    bridge().softwave_call_with_room(run)
    if isinstance(result := outcome.pop(), BaseException):
        raise result
    return result


def cached_translation(
    kind: str, key: str, kernel: Kernel, translate: Callable[[], bytes]
) -> bytes:
    def build() -> bytes:
        from softwave.progress import long_step

        with long_step(f"translating {kernel.display_name[:200]}"), _collector_paused():
            return _with_room(translate)

    return cached_bytes(kind, key, build)

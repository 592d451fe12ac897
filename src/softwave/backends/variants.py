"""Chooses what to specialise each launch for, and names the translation in the cache."""

from __future__ import annotations

import ctypes
import gc
import os
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import cache
from importlib.util import find_spec
from typing import TYPE_CHECKING
from weakref import WeakKeyDictionary

from softwave.cache import cache_key, cached_bytes, source_version
from softwave.lift.variant import Dim3, Variant, variant_for
from softwave.native import bridge
from softwave.settings import dumped_passes

if TYPE_CHECKING:
    from softwave.backends.interface import Dispatch
    from softwave.codeobject.code_object import Kernel
    from softwave.targets import Gpu

# All of our code that can change a translation, but for the observers, which add their own.
TRANSLATOR = (
    *("backends", "lift", "ir", "isa", "codeobject", "targets"),
    *("arithmetic", "errors", "native"),
)
# A program that tries every block size should not wait for a translation each time.
_MOST_BLOCK_SIZES = 8


class Variants:
    """Specialises each kernel for the first few workgroup sizes that it is launched with."""

    def __init__(self) -> None:
        self._blocks: WeakKeyDictionary[Kernel, set[Dim3]] = WeakKeyDictionary()

    def choose(self, dispatch: Dispatch, aligned: tuple[int, ...] = ()) -> Variant:
        blocks = self._blocks.setdefault(dispatch.kernel, set())
        whole = not any(map(int.__mod__, dispatch.grid, dispatch.block))
        if whole and len(blocks) < _MOST_BLOCK_SIZES:
            blocks.add(dispatch.block)
        block = dispatch.block if whole and dispatch.block in blocks else None
        return variant_for(dispatch.kernel, block, len(dispatch.arguments), aligned)


@cache
def _llvm_version() -> str:
    """Names llvmlite's build from its files, as importing it would slow every warm start."""
    spec = find_spec("llvmlite")
    if not (spec and spec.origin):
        return ""
    package = os.path.dirname(spec.origin)
    with open(f"{package}/_version.py", "rb") as file, os.scandir(f"{package}/binding") as entries:
        sizes = [each.stat().st_size for each in entries if each.name.startswith("libllvmlite")]
        return cache_key(file.read(), str(sorted(sizes)))


def translation_key(kernel: Kernel, gpu: Gpu, variant: Variant, backend: str, *more: str) -> str:
    """Returns a translation's key. `more` is whatever else the back end translates it for."""
    translator = source_version(*TRANSLATOR), _llvm_version(), backend
    code = kernel.code_object.digest, kernel.name
    return cache_key(*translator, *code, repr(gpu), repr(variant), *more)


@contextmanager
def _collector_paused() -> Iterator[None]:
    """Pauses the garbage collector, which would search the growing IR again and again in vain."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def _on_large_stack(translate: Callable[[], bytes]) -> bytes:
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


def announced(kernel: Kernel) -> AbstractContextManager[None]:
    """Explains a long wait for the kernel's translation."""
    from softwave.progress import long_step

    return long_step(f"translating {kernel.display_name[:200]}")


def cached_translation(
    kind: str, key: str, kernel: Kernel, translate: Callable[[], bytes]
) -> bytes:
    """Returns the translation from the cache. Asking for dumps of the IR makes it afresh."""

    def build() -> bytes:
        with announced(kernel), _collector_paused():
            return _on_large_stack(translate)

    return build() if dumped_passes() else cached_bytes(kind, key, build)

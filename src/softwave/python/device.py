"""The entry point of the Python API."""

from __future__ import annotations

import os
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from softwave.codeobject.bundle import find_code_objects
from softwave.codeobject.sections import read_code_file
from softwave.codeobject.source_texts import remember_source
from softwave.errors import CompileError, KernelFault, SetupError
from softwave.python import array as arrays
from softwave.python.array import Array, Shape
from softwave.python.context import Context
from softwave.python.module import Module
from softwave.python.parameter_types import needs_dwarf
from softwave.python.stream import Event, Stream
from softwave.runtime.clock import inside_softwave
from softwave.settings import split_flags
from softwave.toolchain import SOURCE_SUFFIXES, assemble, compile_code_object
from softwave.toolchain.cached import TEXT_NAME

if TYPE_CHECKING:
    from numpy.typing import DTypeLike

    from softwave.record.findings import Finding

_ASSEMBLY_SUFFIXES = (".s", ".asm", ".amdgcn")


@inside_softwave
class Device:
    """A simulated GPU. What is not given comes from SOFTWAVE_GPU, _BACKEND and _THREADS.

    Launches return at once. A kernel's fault is raised by the next call that waits; the launches
    queued behind it are dropped, and the device can be used again. With `check`, kernels run
    under the sanitizer: see `findings`.
    """

    def __init__(
        self,
        gpu: str | None = None,
        *,
        backend: str | None = None,
        threads: int | None = None,
        check: bool = False,
    ) -> None:
        self._context = Context(gpu, backend, threads, check)
        self._gpu = self._context.device.gpu

    @property
    def target(self) -> str:
        """Such as `gfx1151`."""
        return self._gpu.target

    @property
    def product(self) -> str:
        return self._gpu.product

    @property
    def wave_size(self) -> int:
        """The compiler's default."""
        return self._gpu.wave_size

    @property
    def backend(self) -> str:
        return self._context.device.backend_name

    @property
    def stack_bytes(self) -> int:
        """Each thread's stack, in kernels that recurse or call through pointers. May be set."""
        return self._context.device.stack_bytes

    @stack_bytes.setter
    def stack_bytes(self, size: int) -> None:
        most = self._gpu.max_scratch_bytes(self.wave_size)
        if not isinstance(size, int) or not 0 <= size <= most:
            raise SetupError(f"stack_bytes must be from 0 to {most}, not {size!r}")
        self._context.device.stack_bytes = size

    def __repr__(self) -> str:
        return f"softwave.Device({self.target!r}, backend={self.backend!r})"

    def compile(self, source: str | os.PathLike[str], flags: str | Sequence[str] = ()) -> Module:
        """Compiles HIP text, or the file at a path, at -O3. `flags` are hipcc's."""
        source = _text_or_path(source, SOURCE_SUFFIXES)
        words = ["-fhip-kernel-arg-name", *self._context.settings.cflags, *_words(flags)]
        code = compile_code_object(source, self._gpu, words)
        if isinstance(source, str) and self._context.device.observer:
            remember_source(code, TEXT_NAME, source)
        code_objects, described = list(find_code_objects(code, self._gpu)), None
        if any(needs_dwarf(kernel) for each in code_objects for kernel in each.kernels.values()):
            # A build of its own, because -g can change the order of the instructions.
            with suppress(CompileError):
                code = compile_code_object(source, self._gpu, [*words, "-g", "-w"])
                (described,) = find_code_objects(code, self._gpu)
        return Module(self._context, code_objects, described)

    def assemble(self, source: str | os.PathLike[str], flags: str | Sequence[str] = ()) -> Module:
        """Assembles AMDGPU text, or the file at a path, with its descriptors and metadata."""
        text = _text(_text_or_path(source, _ASSEMBLY_SUFFIXES))
        return self.load(assemble(text, self._gpu, _words(flags)))

    def load(self, code: str | os.PathLike[str] | bytes | bytearray | memoryview) -> Module:
        """Loads a code object, bundle, executable or library, from a path or from bytes."""
        if isinstance(code, str | os.PathLike):
            data, file = read_code_file(code), os.fspath(code)
        else:
            data, file = bytes(memoryview(code)), None
        return Module(self._context, list(find_code_objects(data, self._gpu, file)))

    def array(self, values: Any, dtype: DTypeLike | None = None, *, pinned: bool = False) -> Array:
        """A copy of a NumPy array, a DLPack tensor, a list or bytes."""
        host = np.asarray(arrays.host_values(values), dtype)
        result = self.empty(host.shape, host.dtype.newbyteorder("="), pinned=pinned)
        result.set(host)
        return result

    def empty(self, shape: Shape, dtype: DTypeLike = np.float32, *, pinned: bool = False) -> Array:
        """`pinned` memory is the host's, which it shares with running kernels."""
        return arrays.empty(self._context, shape, dtype, pinned)

    def zeros(self, shape: Shape, dtype: DTypeLike = np.float32, *, pinned: bool = False) -> Array:
        return arrays.zeros(self._context, shape, dtype, pinned)

    def from_dlpack(self, tensor: Any) -> Array:
        """Lets kernels use the memory of a contiguous host array or tensor, and none beside it."""
        if isinstance(tensor, Array) and tensor._memory.context is self._context:
            return tensor
        return arrays.borrow(self._context, tensor)

    def stream(self) -> Stream:
        return Stream(self._context)

    def record(self) -> Event:
        """Marks the end of all work queued so far."""
        return Event(self._context, self._context.stream)

    def synchronize(self) -> None:
        """Waits for all work. Raises `KernelFault` if a kernel was stopped."""
        self._context.synchronize()

    def findings(self) -> list[Finding]:
        """Waits for all work, and gives what the sanitizer has found since the last call."""
        if not self._context.device.memory_watcher:
            raise SetupError("this device does not check: make it with Device(check=True)")
        from softwave.observers.check.session import the_session

        try:
            self.synchronize()
        except KernelFault:
            if found := the_session().take_findings():
                return found  # they say more than the fault does
            raise
        return the_session().take_findings()


def shared_device(device: Device | str | None) -> Device:
    """PyTorch and Triton get the same one from the same words, and so share its memory."""
    return device if isinstance(device, Device) else _named_device(device)


_named_device = cache(Device)


def _text_or_path(source: str | os.PathLike[str], suffixes: tuple[str, ...]) -> str | Path:
    if not isinstance(source, str):
        return Path(source)
    is_name = source.lower().endswith(suffixes) and not any(mark in source for mark in "\n;{")
    return Path(source) if is_name else source


def _text(source: str | Path) -> str:
    try:
        return source if isinstance(source, str) else source.read_text("utf-8", "surrogateescape")
    except OSError as error:
        raise CompileError(f"cannot read {source}: {error.strerror}") from error


def _words(flags: str | Sequence[str]) -> list[str]:
    return split_flags(flags, "`flags`") if isinstance(flags, str) else list(map(os.fspath, flags))

"""The entry point of the Python API."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from ctypes import c_void_p
from pathlib import Path
from typing import TYPE_CHECKING, Any, SupportsInt, TypeVar

import numpy as np

from softwave.codeobject.bundle import find_code_objects
from softwave.codeobject.reading import read_code_file
from softwave.codeobject.source_texts import SourceText, remember_sources
from softwave.errors import CompileError, KernelFault, SetupError
from softwave.observers import with_checker
from softwave.python import array as arrays
from softwave.python import foreign
from softwave.python.array import Array, Shape
from softwave.python.context import context_for
from softwave.python.module import Module
from softwave.python.parameter_types import needs_dwarf
from softwave.python.stream import Event, Stream
from softwave.runtime.clock import inside_softwave
from softwave.runtime.device import observing
from softwave.runtime.platform import Platform, known_library_platform
from softwave.runtime.visibility import visible_devices
from softwave.settings import BACKENDS, MAX_THREADS, Settings, split_flags
from softwave.targets import DEFAULT_GPU
from softwave.toolchain import SOURCE_SUFFIXES, assemble, compile_code_object
from softwave.toolchain.cached import TEXT_NAME

if TYPE_CHECKING:
    from numpy.typing import DTypeLike

    from softwave.record.findings import Finding
    from softwave.runtime.device import Device as RuntimeDevice
    from softwave.runtime.observer import Observer

ObserverType = TypeVar("ObserverType", bound="Observer")

_ASSEMBLY_SUFFIXES = (".s", ".asm", ".amdgcn")


@inside_softwave
class Device:
    """A simulated GPU. What is not given comes from SOFTWAVE_GPU, _BACKEND and _THREADS.

    Devices that agree in all of that are one GPU, which HIP, PyTorch and Triton use too if their
    settings are the same. `index` chooses among those that SOFTWAVE_DEVICES asks for. With
    `shared=False` it is a GPU of its own.

    Launches return at once. A kernel's fault is raised by the next call that waits; the launches
    queued behind it are dropped, and the device can be used again. With `check`, kernels run
    under the sanitizer: see `findings`.
    """

    def __init__(
        self,
        gpu: str | None = None,
        *,
        index: int = 0,
        backend: str | None = None,
        threads: int | None = None,
        check: bool = False,
        shared: bool = True,
    ) -> None:
        settings = _settings(gpu, backend, threads, check)
        self._context = context_for(settings, index, shared=shared)
        self._gpu = self._context.device.gpu
        self._cflags = settings.cflags

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Device) and other._context.device is self._context.device

    def __hash__(self) -> int:
        return hash(self._context.device)

    @property
    def index(self) -> int:
        """The number that HIP has for this device."""
        return self._context.device.index

    @property
    def free_bytes(self) -> int:
        """The free memory, as hipMemGetInfo reports it."""
        return self._context.free_bytes()

    @property
    def target(self) -> str:
        """The name that the compiler has for the GPU."""
        return self._gpu.target

    @property
    def product(self) -> str:
        return self._gpu.product

    @property
    def wave_size(self) -> int:
        """The compiler's default number of lanes in a wave."""
        return self._gpu.wave_size

    @property
    def backend(self) -> str:
        return self._context.platform.settings.backend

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
        index = f", index={self.index}" if self.index else ""
        return f"softwave.Device({self.target!r}{index}, backend={self.backend!r})"

    def compile(self, source: str | os.PathLike[str], flags: str | Sequence[str] = ()) -> Module:
        """Compiles HIP text, or the file at a path, at -O3. `flags` are hipcc's."""
        source = _text_or_path(source, SOURCE_SUFFIXES)
        words = ["-fhip-kernel-arg-name", *self._cflags, *_words(flags)]
        code = compile_code_object(source, self._gpu, words)
        if isinstance(source, str) and self._context.device.observers:
            remember_sources(code, [SourceText(TEXT_NAME, source)])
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
        """Returns a copy of a NumPy array, a tensor, a list or bytes."""
        host = np.asarray(arrays.host_values(values), dtype)
        result = self.empty(host.shape, host.dtype.newbyteorder("="), pinned=pinned)
        result.set(host)
        return result

    def empty(self, shape: Shape, dtype: DTypeLike = np.float32, *, pinned: bool = False) -> Array:
        """Allocates an array. `pinned` memory is the host's, shared with running kernels."""
        return arrays.empty(self._context, shape, dtype, pinned)

    def zeros(self, shape: Shape, dtype: DTypeLike = np.float32, *, pinned: bool = False) -> Array:
        return arrays.zeros(self._context, shape, dtype, pinned)

    def from_dlpack(self, tensor: Any) -> Array:
        """Lets kernels use the memory of a contiguous array or tensor, and none beside it."""
        if isinstance(tensor, Array) and tensor._memory.context.device is self._context.device:
            return tensor
        if foreign.is_device_tensor(tensor):
            return arrays.over_device_tensor(self._context, tensor)
        return arrays.over_host_array(self._context, tensor)

    def from_address(
        self, address: SupportsInt | c_void_p, shape: Shape, dtype: DTypeLike = np.float32
    ) -> Array:
        """Returns an array over memory from hipMalloc or its kin, which stays HIP's to free."""
        number = address.value or 0 if isinstance(address, c_void_p) else int(address)
        return arrays.at_address(self._context, number, shape, dtype)

    def stream(self) -> Stream:
        return Stream(self._context)

    def record(self) -> Event:
        """Marks the end of all work queued so far."""
        return Event(self._context, self._context.stream)

    def synchronize(self) -> None:
        """Waits for all work. Raises `KernelFault` if a kernel was stopped."""
        self._context.synchronize()

    def observe(self, observer: ObserverType) -> AbstractContextManager[ObserverType]:
        """Attaches an observer to this device for the length of a `with` block."""
        return _observing(self._context.platform, [self._context.device], observer)

    def findings(self) -> list[Finding]:
        """Waits for all work, and gives what the sanitizer has found since the last call."""
        if not self._context.device.observers.find("check"):
            raise SetupError("this device does not check: make it with Device(check=True)")
        from softwave.observers.check import take_findings

        try:
            self.synchronize()
        except KernelFault:
            if found := take_findings():
                return found  # they say more than the fault does
            raise
        return take_findings()


def device_count() -> int:
    """Returns how many devices the program sees: SOFTWAVE_DEVICES, less any that are hidden."""
    settings = Settings.from_environment()
    selections = settings.rocr_visible_devices, settings.hip_visible_devices
    return len(visible_devices(settings.devices, *selections))


def observe(observer: ObserverType) -> AbstractContextManager[ObserverType]:
    """Attaches an observer to every device of HIP's and PyTorch's GPU, for a `with` block."""
    platform = known_library_platform() or Device()._context.platform
    return _observing(platform, platform.devices, observer)


@contextmanager
def _observing(
    platform: Platform, devices: Sequence[RuntimeDevice], observer: ObserverType
) -> Iterator[ObserverType]:
    """Collects garbage at both ends, so that the observer sees the frees of its own block."""
    for device in devices:
        platform.reclaim(device)
    with observing(devices, observer):
        yield observer
        for device in devices:
            platform.garbage[device].collect_after(device.drain)


def as_device(device: Device | str | None) -> Device:
    return device if isinstance(device, Device) else Device(device)


def _settings(gpu: str | None, backend: str | None, threads: int | None, check: bool) -> Settings:
    """Reads the environment, for what the arguments leave open."""
    if not isinstance(gpu, str | None):
        raise SetupError(f"name the GPU, as in Device({DEFAULT_GPU.target!r}); {gpu!r} is no name")
    if backend and backend not in BACKENDS:
        raise SetupError(f"unknown back end {backend!r}: choose {' or '.join(BACKENDS)}")
    if threads is not None and not (isinstance(threads, int) and 1 <= threads <= MAX_THREADS):
        raise SetupError(f"threads must be from 1 to {MAX_THREADS}, not {threads!r}")
    settings = Settings.from_environment()
    settings = settings._replace(
        gpu=gpu or settings.gpu,
        backend=backend or settings.backend,
        threads=threads or settings.threads,
    )
    return with_checker(settings) if check else settings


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

"""Turns a dispatch into launches of CUDA's: a translation, its shape and its one parameter."""

from __future__ import annotations

import ctypes
from collections.abc import Callable
from functools import lru_cache
from itertools import product
from threading import RLock
from typing import TYPE_CHECKING, Any, NamedTuple

from softwave.arithmetic import align_up, ceil_div
from softwave.backends.cuda.driver import card
from softwave.backends.cuda.native_library import NativePlan, Word, native
from softwave.backends.cuda.parameters import MAY_WAIT, TRAILER, trailer_offset
from softwave.backends.cuda.translation import effort, ptx_for, threads_per_wave
from softwave.backends.interface import LaunchTemplate
from softwave.backends.variants import Variants
from softwave.lift.variant import PACKET, Variant, packet
from softwave.progress import long_step

if TYPE_CHECKING:
    from softwave.backends.interface import Dispatch
    from softwave.codeobject.code_object import Kernel
    from softwave.targets import Gpu

_WIDEST_GRID = 65535  # in y and z
_MOST_GROUPS = 2**31 - 1, _WIDEST_GRID, _WIDEST_GRID
_MOST_ALIGNMENT_VARIANTS = 8
_REMEMBERED_PLANS = 1024


class Program:
    """One translation of a kernel."""

    def __init__(self, kernel: Kernel, number: int, ptx: bytes) -> None:
        self.kernel, self.number, self.ptx = kernel, number, ptx
        self.may_wait = ptx.startswith(MAY_WAIT)
        self.function: Any = None  # in the primary context
        # Whether it starts there beside other work. The driver first grows the stack, when idle.
        self.is_ready = False


class Part(NamedTuple):
    """One launch of CUDA's, of the several that a very wide grid needs."""

    shape: tuple[int, ...]
    before_arguments: bytes
    after_arguments: bytes


class CudaPlan(NamedTuple):
    program: Program
    parts: list[Part]


class Planner:
    """Translates and loads one device's kernels, and remembers how to launch each shape."""

    def __init__(self, gpu: Gpu, report: int, driver: Callable[..., Any]) -> None:
        """Takes the address of the device's `Report`, and what calls the driver."""
        self._gpu, self._report, self._driver = gpu, report, driver
        self._lock = RLock()
        self._variants = Variants()
        self._kernels: list[Kernel] = []  # a kernel's number is its position plus one
        self._programs: dict[tuple[Kernel, Variant, int, int], Program] = {}
        self._alignments: dict[Kernel, list[tuple[int, ...]]] = {}
        self._plans: dict[tuple[object, ...], CudaPlan] = {}
        self._words = lru_cache(_REMEMBERED_PLANS)(self._classify)
        self._wide_words = lru_cache(_REMEMBERED_PLANS)(_wide_words)

    def kernel(self, number: int) -> Kernel:
        return self._kernels[number - 1]

    def forget_programs(self) -> None:
        with self._lock:
            self._programs.clear()
            self._plans.clear()

    def _classify(self, kernel: Kernel, arguments: bytes) -> bytes:
        """Returns what each `Word` is. Knowing aligned pointers spares a test at each access."""
        count = len(arguments) // 8
        words = ctypes.create_string_buffer(self._wide_words(kernel, count), count)
        native().sw_classify_words(arguments, count, words)
        return words.raw

    def _alignment(self, dispatch: Dispatch) -> tuple[int, ...]:
        words = enumerate(self._words(dispatch.kernel, dispatch.arguments))
        found = tuple(PACKET.size + 8 * n for n, word in words if word == Word.ALIGNED_POINTER)
        seen = self._alignments.setdefault(dispatch.kernel, [])
        if found not in seen and len(seen) < _MOST_ALIGNMENT_VARIANTS:
            seen.append(found)
        return found if found in seen else ()

    def program(self, dispatch: Dispatch, guards: int = 0) -> Program:
        with self._lock:
            kernel, scratch_bytes = dispatch.kernel, dispatch.scratch_bytes
            variant = self._variants.choose(dispatch, self._alignment(dispatch))
            key = kernel, variant, scratch_bytes, guards
            if key not in self._programs:
                ptx = ptx_for(kernel, self._gpu, variant, card().capability, scratch_bytes, guards)
                self._kernels.append(kernel)
                self._programs[key] = Program(kernel, len(self._kernels), ptx)
            return self._programs[key]

    def load(self, program: Program) -> Any:
        """Loads a program into the thread's current context, once that is idle."""
        ptx, api, driver = program.ptx, card().api, self._driver
        option = api.CUjit_option.CU_JIT_OPTIMIZATION_LEVEL
        with long_step(f"loading {program.kernel.display_name[:200]}"):
            module = driver("cuModuleLoadDataEx", ptx + b"\0", 1, [option], [effort(ptx)])
        function = driver("cuModuleGetFunction", module, b"kernel")
        room = card().attribute("MAX_SHARED_MEMORY_PER_BLOCK_OPTIN")
        room -= self.attribute(function, "SHARED_SIZE_BYTES")
        which = api.CUfunction_attribute.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
        driver("cuFuncSetAttribute", function, which, min(self._gpu.max_lds_bytes, room))
        return function

    def attribute(self, function: Any, name: str) -> int:
        which = getattr(card().api.CUfunction_attribute, f"CU_FUNC_ATTRIBUTE_{name}")
        return int(self._driver("cuFuncGetAttribute", which, function))

    def block(self, program: Program, dispatch: Dispatch) -> tuple[int, int]:
        """Returns a CUDA block's threads and its bytes of shared memory."""
        threads = dispatch.waves_per_group * threads_per_wave(program.ptx)
        return threads, align_up(dispatch.lds_bytes, self._gpu.generation.lds_granule_bytes)

    def plan(self, dispatch: Dispatch, guards: int = 0) -> CudaPlan:
        arguments = dispatch.arguments
        key = dispatch.shape, len(arguments), guards, self._words(dispatch.kernel, arguments)
        if (plan := self._plans.get(key)) is None:
            if len(self._plans) >= _REMEMBERED_PLANS:
                self._plans.clear()
            plan = self._plans[key] = self._new_plan(dispatch, guards)
        return plan

    def _new_plan(self, dispatch: Dispatch, guards: int) -> CudaPlan:
        program = self.program(dispatch, guards)
        threads, lds_bytes = self.block(program, dispatch)
        start = packet(dispatch.grid, dispatch.block, dispatch.scratch_bytes, dispatch.lds_bytes)
        size = len(start) + len(dispatch.arguments)
        padding = bytes(trailer_offset(size) - size)
        fixed = dispatch.image, self._report, program.number, lds_bytes
        x, height, depth = dispatch.workgroups
        parts = []
        for z, y in product(range(0, depth, _WIDEST_GRID), range(0, height, _WIDEST_GRID)):
            groups = x, min(height - y, _WIDEST_GRID), min(depth - z, _WIDEST_GRID)
            shape = *groups, threads, 1, 1, lds_bytes
            parts.append(Part(shape, start, padding + TRAILER.pack(*fixed, y, z)))
        return CudaPlan(program, parts)

    def template(self, plan: CudaPlan, dispatch: Dispatch) -> LaunchTemplate:
        """Returns a loaded plan for other launches, as far as one part serves their grids."""
        program, (part, *_) = plan
        words = self._words(dispatch.kernel, dispatch.arguments)
        block = self.block(program, dispatch)
        native_plan = NativePlan(int(program.function), *block, PACKET.size, len(words))
        parameter = part.before_arguments + dispatch.arguments + part.after_arguments
        return LaunchTemplate(bytes(native_plan) + words, parameter, _MOST_GROUPS)


def _wide_words(kernel: Kernel, count: int) -> bytes:
    """Tells the words that may be pointers from those that two integers share.

    A counter, or the grid's size, would otherwise cost a translation whenever it looked like one.
    """
    words = bytearray([Word.OTHER]) * count
    for argument in kernel.arguments:
        if argument.size < 8:
            end = min(ceil_div(argument.offset + argument.size, 8), count)
            for index in range(argument.offset // 8, end):
                words[index] = Word.NARROW
    return bytes(words)

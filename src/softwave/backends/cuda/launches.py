"""Turns a dispatch into launches of CUDA's: a translation, its shape and its one parameter."""

from __future__ import annotations

import ctypes
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from itertools import product
from math import prod
from operator import add
from threading import RLock
from typing import TYPE_CHECKING, Any, NamedTuple

from softwave.arithmetic import align_up, ceil_div
from softwave.backends.cuda.driver import card
from softwave.backends.cuda.native_library import NativePlan, Word, native
from softwave.backends.cuda.parameters import BYTECODE, TRAILER, trailer_offset
from softwave.backends.cuda.tiers import Optimiser, first_tier
from softwave.backends.cuda.translation import Recipe, Translation, translate
from softwave.backends.interface import LaunchTemplate
from softwave.backends.tiers import FORCED_TIERS, Tier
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

    def __init__(self, kernel: Kernel, number: int, code: Translation) -> None:
        self.kernel, self.number, self.code = kernel, number, code
        self.may_wait = code.may_wait
        self.optimiser: Optimiser | None = None  # while it is to be replaced
        self.function: Any = None  # in the primary context
        # Whether it starts there beside other work. The driver first grows the stack, when idle.
        self.is_ready = False


class Part(NamedTuple):
    """One launch of CUDA's, of the several that a very wide grid or a change of tier needs."""

    shape: tuple[int, ...]
    before_arguments: bytes
    after_arguments: bytes


class CudaPlan(NamedTuple):
    program: Program
    parts: list[Part]


class Slice(NamedTuple):
    """A box of workgroups."""

    first: tuple[int, ...]
    counts: tuple[int, ...]


def slices(grid: Sequence[int], most: int | None = None) -> Iterator[Slice]:
    """Cuts a grid into boxes that CUDA can launch, in order, and of at most so many workgroups."""
    steps, room = [], most or prod(grid)
    for length, widest in zip(grid, _MOST_GROUPS, strict=True):
        steps.append(max(min(length, widest, room), 1))
        room //= steps[-1]
    starts = [range(0, length, step) for length, step in zip(grid, steps, strict=True)]
    for z, y, x in product(*reversed(starts)):
        sides = zip(grid, (x, y, z), steps, strict=True)
        yield Slice((x, y, z), tuple(min(length - at, step) for length, at, step in sides))


def remainder(grid: Sequence[int], first: Sequence[int]) -> Iterator[Slice]:
    """Covers the workgroups from one on: the rest of its row, of its plane, and of the grid."""
    at = [*first, 0]
    for axis, length in enumerate(grid):
        if at[axis] or axis == 2:
            for offsets, counts in slices((*grid[:axis], length - at[axis], 1, 1)[:3]):
                yield Slice(tuple(map(add, at, offsets)), counts)
            at[axis : axis + 2] = 0, at[axis + 1] + 1


def _needs_final_code(code: Translation, dispatch: Dispatch) -> bool:
    """Workgroups that wait for each other cannot go in slices, and must all be resident.

    Of the interpreter's, that is sure only for one on each multiprocessor.
    """
    may_stall = prod(dispatch.workgroups) > card().attribute("MULTIPROCESSOR_COUNT")
    return dispatch.cooperative or (code.needs_whole_grid and may_stall)


class Planner:
    """Translates and loads one device's kernels, and remembers how to launch each shape."""

    def __init__(self, gpu: Gpu, report: int, driver: Callable[..., Any], tier: str) -> None:
        """Takes the address of its `Report`, what calls the driver, and `Settings.host_tier`."""
        self._forced = FORCED_TIERS[tier]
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
        """Returns the best translation so far, or waits for a final one that it needs."""
        with self._lock:
            variant = self._variants.choose(dispatch, self._alignment(dispatch))
            key = dispatch.kernel, variant, dispatch.scratch_bytes, guards
            if (program := self._programs.get(key)) is None:
                recipe = Recipe(key[0], self._gpu, variant, card().capability, *key[2:])
                program = self._programs[key] = self._first_program(recipe, dispatch.cooperative)
            if program.optimiser and (
                _needs_final_code(program.code, dispatch) or program.optimiser.is_done()
            ):
                code = program.optimiser.result()
                program = self._programs[key] = Program(program.kernel, program.number, code)
            return program

    def _first_program(self, recipe: Recipe, is_cooperative: bool) -> Program:
        recipe, tier = first_tier(recipe, self._forced)
        tier = Tier.OPTIMISED if is_cooperative and not self._forced else tier
        optimiser = Optimiser(recipe) if tier is Tier.BASELINE and not self._forced else None
        program = Program(recipe.kernel, len(self._kernels) + 1, translate(recipe, tier))
        program.optimiser = optimiser
        self._kernels.append(recipe.kernel)
        return program

    def load(self, program: Program) -> Any:
        """Loads a program into the thread's current context, once that is idle."""
        code, api, driver = program.code, card().api, self._driver
        with long_step(f"loading {program.kernel.display_name[:200]}"):
            module = card().load_module(code.ptx, code.effort, driver)
        if code.bytecode:
            address = driver("cuModuleGetGlobal", module, BYTECODE.encode())
            driver("cuMemcpyHtoD", address, code.bytecode, len(code.bytecode))
            driver("cuStreamSynchronize", 0)  # the copy may only have been staged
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
        threads = dispatch.waves_per_group * program.code.threads
        return threads, align_up(dispatch.lds_bytes, self._gpu.generation.lds_granule_bytes)

    def plan(self, dispatch: Dispatch, guards: int = 0) -> CudaPlan:
        arguments = dispatch.arguments
        key = dispatch.shape, len(arguments), guards, self._words(dispatch.kernel, arguments)
        if (plan := self._plans.get(key)) is None:
            if len(self._plans) >= _REMEMBERED_PLANS:
                self._plans.clear()
            program = self.program(dispatch, guards)
            parts = [self.part(program, dispatch, x) for x in slices(dispatch.workgroups)]
            plan = CudaPlan(program, parts)
            if not program.optimiser:
                self._plans[key] = plan
        return plan

    def part(self, program: Program, dispatch: Dispatch, groups: Slice) -> Part:
        threads, lds_bytes = self.block(program, dispatch)
        start = packet(dispatch.grid, dispatch.block, dispatch.scratch_bytes, dispatch.lds_bytes)
        size = len(start) + len(dispatch.arguments)
        trailer = TRAILER.pack(
            dispatch.image, self._report, program.number, lds_bytes, *groups.first
        )
        padding = bytes(trailer_offset(size) - size)
        return Part((*groups.counts, threads, 1, 1, lds_bytes), start, padding + trailer)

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

"""Turns a dispatch into what the native scheduler needs: code, in a tier and with probes."""

from __future__ import annotations

import ctypes
from collections.abc import Sequence
from functools import cache
from math import prod
from threading import RLock
from typing import TYPE_CHECKING, NamedTuple, cast

from softwave.arithmetic import align_up
from softwave.backends.cpu.host import find_host
from softwave.backends.cpu.native_library import NativeLaunch, native
from softwave.backends.cpu.tiers import Tiers, is_spent
from softwave.backends.cpu.translation import Recipe, program_for
from softwave.backends.interface import MAX_WATCHERS, SLOTS_FOR_COUNTERS
from softwave.backends.variants import Variants
from softwave.errors import SetupError
from softwave.lift.variant import packet
from softwave.targets import occupancy

if TYPE_CHECKING:
    from softwave.backends.interface import Dispatch, ProbeSet
    from softwave.codeobject.code_object import Kernel
    from softwave.ir.graph import Function
    from softwave.isa.instruction import Instruction
    from softwave.lift.probes import Instrumenter
    from softwave.lift.wave import Wave
    from softwave.settings import Settings
    from softwave.targets import Gpu

_REMEMBERED_PLANS = 4096
_SCRATCH_ALIGNMENT = 16
_free_slots = list(range(SLOTS_FOR_COUNTERS, MAX_WATCHERS))


class CpuPlan(NamedTuple):
    launch: NativeLaunch
    packet: bytes
    may_spin: bool
    sites: Sequence[object]


class _Instrumenters(NamedTuple):
    """Lets each observer add its probes in turn."""

    each: list[Instrumenter]

    def before(self, wave: Wave, inst: Instruction) -> None:
        for instrumenter in self.each:
            instrumenter.before(wave, inst)

    def after(self, wave: Wave, inst: Instruction) -> None:
        for instrumenter in self.each:
            instrumenter.after(wave, inst)

    def finish(self, function: Function) -> list[object]:
        return [instrumenter.finish(function) for instrumenter in self.each]


class _Instrumentation(NamedTuple):
    """The probes of all the observers of a kernel."""

    probes: tuple[ProbeSet, ...]
    gpu: Gpu

    @property
    def libraries(self) -> tuple[ctypes.CDLL, ...]:
        return tuple(each.library for each in self.probes)

    def key(self, kernel: Kernel) -> str:
        return repr([each.key for each in self.probes])

    def instrumenter(self, kernel: Kernel) -> Instrumenter:
        return _Instrumenters([each.instrumenter(kernel, self.gpu) for each in self.probes])


@cache
def _assign_slot(library: ctypes.CDLL) -> None:
    """Gives an observer's library a place of its own for its state in each workgroup."""
    if library is not native():
        if not _free_slots:
            raise SetupError("this process has loaded too many observers with native libraries")
        ctypes.c_uint32.in_dll(library, "sw_watcher_slot").value = _free_slots.pop()


class Planner:
    """Plans one device's launches, and remembers the plans by shape and probes."""

    def __init__(self, gpu: Gpu, settings: Settings) -> None:
        self._gpu = gpu
        self._host = find_host(settings.host_isa)
        self._shuffle = 0 if settings.shuffle is None else settings.shuffle + 1
        self._lock = RLock()
        self._variants = Variants()
        self._tiers = Tiers(settings.host_tier)
        self._kernels: dict[Kernel, int] = {}  # with the number that a fault gives
        self._plans: dict[tuple[object, ...], CpuPlan] = {}

    def kernel(self, number: int) -> Kernel:
        return list(self._kernels)[number]

    def plan(self, dispatch: Dispatch, probes: tuple[ProbeSet, ...] = ()) -> CpuPlan:
        key = dispatch.shape + probes
        if not (plan := self._plans.get(key)) or is_spent(plan.launch.budget):
            with self._lock:
                if len(self._plans) >= _REMEMBERED_PLANS:
                    self._plans.clear()
                plan = self._plans[key] = self._new_plan(dispatch, probes)
        return plan

    def _instrumentation(self, probes: tuple[ProbeSet, ...]) -> _Instrumentation | None:
        return _Instrumentation(probes, self._gpu) if probes else None

    def _new_plan(self, dispatch: Dispatch, probes: tuple[ProbeSet, ...]) -> CpuPlan:
        kernel, image, grid, block, lds_bytes, scratch_bytes = dispatch[:6]
        for each in probes:
            _assign_slot(each.library)
        common = kernel, self._gpu, self._variants.choose(dispatch), self._host
        recipe = Recipe(*common, self._instrumentation(probes), bool(self._shuffle))
        program, tier, budget = self._tiers.choose(recipe, dispatch)
        launch = NativeLaunch(
            run=program.entry,
            kernel=self._kernels.setdefault(kernel, len(self._kernels)),
            wave_size=kernel.descriptor.wave_size,
            frame_bytes=program.frame_bytes,
            may_spin=program.may_spin,
            image=image,
            grid=grid,
            block=block,
            lds_bytes=align_up(lds_bytes, self._gpu.generation.lds_granule_bytes),
            scratch_bytes=align_up(scratch_bytes, _SCRATCH_ALIGNMENT),
            resident_limit=self._resident_limit(dispatch),
            shuffle=self._shuffle,
            budget=budget,
        )
        sites = cast("list[object]", program.sites) if probes else []
        pairs = zip(probes, sites, strict=True)
        unsampled = tuple(each for each, own in pairs if not each.samples(dispatch, own))
        if unsampled != probes:  # the workgroups that one leaves out still show the others all
            rest = program_for(Recipe(*common, self._instrumentation(unsampled)), tier)
            launch.run_unwatched = rest.entry
            launch.frame_bytes = max(rest.frame_bytes, program.frame_bytes)
            launch.may_spin |= rest.may_spin
        start = packet(grid, block, scratch_bytes, lds_bytes)
        return CpuPlan(launch, start, bool(launch.may_spin), sites)

    def _resident_limit(self, dispatch: Dispatch) -> int:
        descriptor = dispatch.kernel.descriptor
        resident = occupancy(
            self._gpu,
            vgprs=descriptor.vgprs,
            lds_bytes=dispatch.lds_bytes,
            workgroup_size=prod(dispatch.block),
            wave_size=descriptor.wave_size,
            wgp_mode=descriptor.wgp_mode,
        )
        return max(resident.workgroups_per_device, 1)

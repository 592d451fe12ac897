"""What Triton asks of a GPU's driver, answered without a C compiler or a HIP library."""

from __future__ import annotations

import time
from collections.abc import Callable, Sequence
from functools import cache, cached_property, partial
from itertools import count
from types import SimpleNamespace
from typing import Any

from triton.backends.amd.driver import ty_to_cpp
from triton.backends.compiler import GPUTarget
from triton.backends.driver import DriverBase

from softwave.integrations.triton.launcher import Launcher
from softwave.integrations.triton.versions import check_target
from softwave.python.device import Device, as_device
from softwave.python.kernel import Kernel
from softwave.runtime.clock import Clock

_TUNING_RUNS, _TUNING_MILLISECONDS = 5, 100
# `do_bench` fills 100 ms with clearings and launches. In modelled time it would launch thousands.
_CLEARING_NS = 20_000_000
_CLEARED_BYTES = 256 << 20  # as by Triton's own driver
_device_numbers = count()


class Driver(DriverBase):  # type: ignore[misc]
    launcher_cls = Launcher

    def __init__(self, device: Device | None) -> None:
        self._chosen = device
        # Triton keeps its loaded kernels by this number, so no two devices may share one.
        self._number = next(_device_numbers)
        self.utils = self

    @cached_property
    def _device(self) -> Device:
        """The device, opened late because a process that only imports Triton may go on to fork."""
        return as_device(self._chosen)

    @classmethod
    def is_active(cls) -> bool:
        return True

    def map_python_to_cpp_type(self, ty: str) -> str:
        return str(ty_to_cpp(ty))

    def get_current_target(self) -> Any:
        check_target(self._device._gpu)
        return GPUTarget("hip", self._device.target, self._device.wave_size)

    def get_current_device(self) -> int:
        return self._number

    def get_current_stream(self, device: object = None) -> int:
        return 0

    def get_active_torch_device(self) -> Any:
        import torch

        from softwave.integrations.torch.gpu import gpu

        return torch.device("cuda", 0) if gpu.answers_to_cuda else torch.device("cpu")

    def get_device_properties(self, device: object = None) -> dict[str, int | str]:
        gpu = self._device._gpu
        return {
            "arch": gpu.target_id,
            "cooperativeLaunch": 1,
            "max_num_regs": gpu.registers_per_multiprocessor,
            "max_shared_mem": gpu.max_lds_bytes,
            "max_threads_per_sm": gpu.threads_per_multiprocessor,
            "mem_bus_width": gpu.memory_bus_bits,
            "mem_clock_rate": gpu.memory_clock_mhz * 1000,
            "multiprocessor_count": gpu.multiprocessors,
            "sm_clock_rate": gpu.clock_mhz * 1000,
            "warpSize": gpu.wave_size,
        }

    def load_binary(
        self, name: str, code: bytes, shared: int, device: object
    ) -> tuple[object, Kernel, int, int, int]:
        """Returns the module, the kernel, and its registers, spilled dwords and largest block."""
        module = self._device.load(code)
        kernel = module[name]
        facts = kernel._function.kernel
        spills = facts.descriptor.scratch_bytes // 4
        return module, kernel, facts.vgprs_used, spills, facts.max_workgroup_size

    def unload_module(self, module: object) -> None:
        """Does nothing: Triton then drops the module, which unloads it."""

    def get_benchmarker(self) -> Callable[..., list[float]]:
        is_compared = self._device._context.platform.settings.tool == "compare"
        if self._clock.is_modelled:
            return self._model_for_autotuning
        return _try_without_timing if is_compared else partial(_time_for_autotuning, self._device)

    @property
    def _clock(self) -> Clock:
        return self._device._context.device.clock

    def _model_for_autotuning(
        self, launch: Callable[[], object], *, quantiles: Sequence[float], **_: object
    ) -> list[float]:
        """Returns the modelled milliseconds of one launch. A second would give the same."""
        self.clear_cache(None)
        start = self._device.record()
        launch()
        return [self._device.record().seconds_since(start) * 1e3] * len(quantiles)

    def get_device_interface(self) -> SimpleNamespace:
        ours = self._device
        return SimpleNamespace(
            Event=partial(_Event, ours), synchronize=lambda device=None: ours.synchronize()
        )

    def get_empty_cache_for_benchmark(self) -> None:
        """Returns no buffer, as `clear_cache` needs none."""

    def clear_cache(self, cache: None) -> None:
        self._clock.fill_caches(_CLEARED_BYTES)
        self._clock.spend(_CLEARING_NS)


@cache
def driver_for(device: Device | str | None) -> Driver:
    return Driver(None if device is None else as_device(device))


class _Event:
    def __init__(self, device: Device, enable_timing: bool = False) -> None:
        self._device = device

    def record(self, stream: object = None) -> None:
        self._event = self._device.record()

    def synchronize(self) -> None:
        self._event.synchronize()

    def elapsed_time(self, end: Any) -> float:
        return float(end._event.seconds_since(self._event) * 1e3)


def _try_without_timing(
    launch: Callable[[], object], *, quantiles: Sequence[float], **_: object
) -> list[float]:
    """Gives every configuration one time, as both runs of `compare` must tune alike."""
    launch()
    return [1.0] * len(quantiles)


def _time_for_autotuning(
    device: Device, launch: Callable[[], object], *, quantiles: Sequence[float], **_: object
) -> list[float]:
    """Returns milliseconds, from fewer launches than `do_bench` makes: one may take seconds."""
    launch()  # compiles and translates
    device.synchronize()
    times: list[float] = []
    while len(times) < _TUNING_RUNS and sum(times) < _TUNING_MILLISECONDS:
        start = time.perf_counter()
        launch()
        device.synchronize()
        times.append((time.perf_counter() - start) * 1e3)
    return [sorted(times)[round(quantile * (len(times) - 1))] for quantile in quantiles]

"""What Triton asks of a GPU's driver, answered without a C compiler or a HIP library."""

from __future__ import annotations

import time
from collections.abc import Callable, Sequence
from functools import cache, cached_property
from itertools import count
from types import SimpleNamespace
from typing import Any

from triton.backends.amd.driver import ty_to_cpp
from triton.backends.compiler import GPUTarget
from triton.backends.driver import DriverBase

from softwave.integrations.triton.launcher import Launcher
from softwave.integrations.triton.versions import check_target
from softwave.python.device import Device
from softwave.python.kernel import Kernel

_TUNING_RUNS, _TUNING_MILLISECONDS = 5, 100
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
        """Opened late, because a process that only imports Triton may go on to fork."""
        return self._chosen or Device()

    @classmethod
    def is_active(cls) -> bool:
        return True

    def map_python_to_cpp_type(self, ty: str) -> str:
        return str(ty_to_cpp(ty))

    def get_current_target(self) -> Any:
        check_target(self._device.target)
        return GPUTarget("hip", self._device.target, self._device.wave_size)

    def get_current_device(self) -> int:
        return self._number

    def get_current_stream(self, device: object = None) -> int:
        return 0

    def get_active_torch_device(self) -> Any:
        import torch

        return torch.device("cpu")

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
        """The module, the kernel, its registers, its spilled dwords and its largest block."""
        module = self._device.load(code)
        kernel = module[name]
        facts = kernel._function.kernel
        spills = facts.descriptor.scratch_bytes // 4
        return module, kernel, facts.vgprs_used, spills, facts.max_workgroup_size

    def unload_module(self, module: object) -> None:
        """Triton then drops the module, which unloads it."""

    def get_benchmarker(self) -> Callable[..., list[float]]:
        is_compared = self._device._context.settings.observer.startswith("compare:")
        return _try_without_timing if is_compared else _time_for_autotuning

    def get_device_interface(self) -> SimpleNamespace:
        return SimpleNamespace(Event=_Event, synchronize=lambda device=None: None)

    def get_empty_cache_for_benchmark(self) -> None:
        """A GPU's cache is not modelled, so `do_bench` has none to flush."""

    def clear_cache(self, cache: None) -> None:
        pass


@cache
def driver_for(device: Device | str | None) -> Driver:
    return Driver(device if isinstance(device, Device | None) else Device(device))


class _Event:
    """Launches end before they return, so an event is a reading of the clock."""

    def __init__(self, enable_timing: bool = False) -> None:
        self._seconds = 0.0

    def record(self, stream: object = None) -> None:
        self._seconds = time.perf_counter()

    def synchronize(self) -> None:
        pass

    def elapsed_time(self, end: _Event) -> float:
        return (end._seconds - self._seconds) * 1e3


def _try_without_timing(
    launch: Callable[[], object], *, quantiles: Sequence[float], **_: object
) -> list[float]:
    """Both runs of `softwave compare` must tune alike, so the first that works wins."""
    launch()
    return [1.0] * len(quantiles)


def _time_for_autotuning(
    launch: Callable[[], object], *, quantiles: Sequence[float], **_: object
) -> list[float]:
    """Milliseconds. `do_bench` would launch eight times at least, and a launch may take seconds."""
    launch()  # compiles and translates
    times: list[float] = []
    while len(times) < _TUNING_RUNS and sum(times) < _TUNING_MILLISECONDS:
        start = time.perf_counter()
        launch()
        times.append((time.perf_counter() - start) * 1e3)
    return [sorted(times)[round(quantile * (len(times) - 1))] for quantile in quantiles]

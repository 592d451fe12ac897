"""`torch.softwave`, which has the functions of `torch.cuda` that make sense here."""

from __future__ import annotations

from collections.abc import Iterable
from contextlib import nullcontext
from types import SimpleNamespace
from uuid import UUID

import torch
from torch import Tensor

from softwave.integrations.torch.fallback import cpu_fallbacks
from softwave.integrations.torch.generators import default_generator
from softwave.integrations.torch.gpu import NAME, gpu
from softwave.integrations.torch.memory import device_memory, pinned_memory
from softwave.integrations.torch.streams import (
    Event,
    Stream,
    current_stream,
    default_stream,
    set_stream,
    stream,
)
from softwave.runtime.visibility import device_uuid

__all__ = [
    "Event",
    "Stream",
    "cpu_fallbacks",
    "current_device",
    "current_stream",
    "default_stream",
    "device",
    "device_count",
    "empty_cache",
    "get_device_capability",
    "get_device_name",
    "get_device_properties",
    "get_rng_state",
    "get_rng_state_all",
    "init",
    "initial_seed",
    "is_available",
    "is_bf16_supported",
    "is_initialized",
    "manual_seed",
    "manual_seed_all",
    "max_memory_allocated",
    "max_memory_reserved",
    "mem_get_info",
    "memory_allocated",
    "memory_reserved",
    "memory_stats",
    "memory_summary",
    "reset_peak_memory_stats",
    "seed",
    "seed_all",
    "set_device",
    "set_per_process_memory_fraction",
    "set_rng_state",
    "set_rng_state_all",
    "set_stream",
    "stream",
    "synchronize",
]

_initialized = True  # or a checkpoint would not replay its dropout
manual_seed = manual_seed_all = default_generator.manual_seed
seed = seed_all = default_generator.seed
initial_seed = default_generator.initial_seed
get_rng_state, set_rng_state = default_generator.get_state, default_generator.set_state


def get_rng_state_all() -> list[Tensor]:
    return [get_rng_state()]


def set_rng_state_all(new_states: Iterable[Tensor]) -> None:
    for state in new_states:
        set_rng_state(state)


def is_available() -> bool:
    return True


def is_initialized() -> bool:
    return gpu.is_open


def init() -> None:
    synchronize()


def _is_in_bad_fork() -> bool:
    return False


def is_bf16_supported(including_emulation: bool = True) -> bool:
    return True


def get_amp_supported_dtype() -> list[torch.dtype]:
    return [torch.float16, torch.bfloat16]


def device_count() -> int:
    return 1


def current_device() -> int:
    return 0


def set_device(device: object) -> None:
    index = device if isinstance(device, int | None) else torch.device(device).index
    if index is not None and index > 0:
        raise RuntimeError(f"invalid device ordinal {index}: PyTorch has one {NAME} device")


class device(nullcontext[None]):
    def __init__(self, device: object) -> None:
        super().__init__()
        set_device(device)
        self.idx = 0


def synchronize(device: object = None) -> None:
    gpu.wait()


class DeviceProperties(SimpleNamespace):
    """A class of its own, which Dynamo can be told to take for a constant."""


def get_device_properties(device: object = None) -> DeviceProperties:
    set_device(device)
    chip = gpu.context.device.gpu
    major, minor = chip.compute_capability
    return DeviceProperties(
        name=chip.product,
        gcnArchName=chip.target_id,
        major=major,
        minor=minor,
        total_memory=chip.memory_bytes,
        multi_processor_count=chip.multiprocessors,
        max_threads_per_multi_processor=chip.threads_per_multiprocessor,
        regs_per_multiprocessor=chip.registers_per_multiprocessor,
        shared_memory_per_block=chip.max_lds_bytes,
        L2_cache_size=chip.l2_bytes,
        warp_size=chip.wave_size,
        max_threads_per_block=chip.max_workgroup_size,
        shared_memory_per_multiprocessor=chip.generation.lds_bytes_per_cu,
        clock_rate=chip.clock_mhz * 1000,
        memory_clock_rate=chip.memory_clock_mhz * 1000,
        memory_bus_width=chip.memory_bus_bits,
        is_integrated=int(chip.integrated),
        is_multi_gpu_board=0,
        uuid=UUID(
            bytes=device_uuid(gpu.context.platform.physical_index(gpu.context.device)).encode()
        ),
    )


def get_device_name(device: object = None) -> str:
    return str(get_device_properties(device).name)


def get_device_capability(device: object = None) -> tuple[int, int]:
    properties = get_device_properties(device)
    return properties.major, properties.minor


def empty_cache() -> None:
    device_memory.empty_cache()
    pinned_memory.empty_cache()


def mem_get_info(device: object = None) -> tuple[int, int]:
    """Returns the free bytes, and all of them."""
    return gpu.context.free_bytes(), gpu.context.device.gpu.memory_bytes


def set_per_process_memory_fraction(fraction: float, device: object = None) -> None:
    if not 0 <= fraction <= 1:
        raise ValueError(f"Invalid fraction value: {fraction}. Allowed range: 0~1")
    device_memory.limit = fraction * mem_get_info()[1]


def memory_stats(device: object = None) -> dict[str, int]:
    device_memory.collect()
    made, live = device_memory.allocations, device_memory.blocks_in_use
    stats = {"num_alloc_retries": device_memory.retries, "num_ooms": device_memory.failures}
    for name in ("allocation", "active"):
        counts = {"current": live, "allocated": made, "freed": made - live}
        stats |= {f"{name}.all.{which}": count for which, count in counts.items()}
    allocated, reserved = device_memory.allocated, device_memory.reserved
    for name, gauge in (("allocated", allocated), ("active", allocated), ("reserved", reserved)):
        stats[f"{name}_bytes.all.current"] = gauge.current
        stats[f"{name}_bytes.all.peak"] = gauge.highest
    return stats


def memory_summary(device: object = None, abbreviated: bool = False) -> str:
    return "\n".join(f"{name:30}{value:>18,}" for name, value in memory_stats().items())


def memory_allocated(device: object = None) -> int:
    return memory_stats()["allocated_bytes.all.current"]


def max_memory_allocated(device: object = None) -> int:
    return memory_stats()["allocated_bytes.all.peak"]


def memory_reserved(device: object = None) -> int:
    return memory_stats()["reserved_bytes.all.current"]


def max_memory_reserved(device: object = None) -> int:
    return memory_stats()["reserved_bytes.all.peak"]


def reset_peak_memory_stats(device: object = None) -> None:
    device_memory.collect()
    for gauge in (device_memory.allocated, device_memory.reserved):
        gauge.highest = gauge.current

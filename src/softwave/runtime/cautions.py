"""Explains, beforehand, two ends that would otherwise come without a word."""

from __future__ import annotations

import time
from typing import TYPE_CHECKING

from softwave.backends.blocking import blocked_until
from softwave.progress import say_once
from softwave.runtime.host_memory import host_bytes

if TYPE_CHECKING:
    from softwave.runtime.device import Device

_PATIENT_SECONDS = 5


def warn_if_overcommitted(device: Device) -> None:
    """Pages cost nothing until they are written, so such a program may well run."""
    if device.used_bytes > host_bytes() and device.backend.device_memory_is_host_visible:
        say_once(
            f"the program has allocated more GPU memory than this machine's "
            f"{host_bytes() / 2**30:.1f} GiB. If it fills that, the system will kill it"
        )


def warn_if_exit_is_held_up(device: Device) -> None:
    deadline, pause = time.monotonic() + _PATIENT_SECONDS, 1e-4
    with blocked_until(device.idle):
        while not device.idle():
            if time.monotonic() > deadline:
                return say_once(
                    "the program has ended, and softwave is waiting for kernels that still run. "
                    "Ctrl-C stops them"
                )
            time.sleep(pause := min(2 * pause, 0.02))

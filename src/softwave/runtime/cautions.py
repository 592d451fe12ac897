"""Explains why a program that has ended does not exit."""

from __future__ import annotations

import time
from typing import TYPE_CHECKING

from softwave.backends.blocking import blocked_until
from softwave.progress import say_once

if TYPE_CHECKING:
    from softwave.runtime.device import Device

_PATIENT_SECONDS = 5


def warn_if_exit_is_held_up(device: Device) -> None:
    deadline, pause = time.monotonic() + _PATIENT_SECONDS, 1e-4
    with blocked_until(device.streams.idle):
        while not device.streams.idle():
            if time.monotonic() > deadline:
                return say_once(
                    "the program has ended, and softwave is waiting for kernels that still run. "
                    "Ctrl-C stops them"
                )
            time.sleep(pause := min(2 * pause, 0.02))

"""The profiler.

In the profiled process, `recorder` counts through probes and writes a journal. Afterwards `record`
turns the journals of all processes into one run record, from which every report is made.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pathlib import Path

    from softwave.runtime.device import Device


def attach(device: Device, folder: Path) -> None:
    from softwave.observers.profile.queues import RecordedQueue
    from softwave.observers.profile.recorder import Recorder

    recorder = device.observer = Recorder(device, folder)
    device.wrap_queue = lambda stream: RecordedQueue(stream, recorder)

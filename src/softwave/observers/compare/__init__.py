"""Records what each dispatch does to memory, for `softwave compare`. It needs no probes, so it
serves both back ends.

buffers     the program's memory, and the part of it that a dispatch can reach
queues      runs commands one at a time, with a snapshot before and after each dispatch
store       the files that a run leaves, which `report.compare` reads
"""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pathlib import Path

    from softwave.runtime.device import Device


def attach(device: Device, folder: Path) -> None:
    from softwave.observers.compare.queues import RecordedQueue, recorder_in

    recorder = recorder_in(folder)
    device.memory_watcher = recorder.buffers
    device.describe_arguments = recorder.descriptions.__setitem__
    device.wrap_queue = lambda stream: RecordedQueue(stream, recorder)

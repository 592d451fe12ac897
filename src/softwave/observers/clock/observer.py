"""The model clock's hooks. The command line imports this too, so the model is loaded late."""

from __future__ import annotations

from typing import TYPE_CHECKING
from weakref import WeakKeyDictionary

from softwave.progress import say_once
from softwave.runtime.clock import is_preloaded
from softwave.runtime.observer import Around, Observer

if TYPE_CHECKING:
    from softwave.backends.interface import Marker, ProbeSet
    from softwave.codeobject.code_object import Kernel
    from softwave.observers.clock.model_clock import ModelClock
    from softwave.runtime.packets import DeviceView, LaunchPacket, Packet, StreamView


class Timekeeper(Observer):
    """The observer of `--clock model`, which gives each device a `ModelClock`."""

    name, title = "clock", "--clock model (SOFTWAVE_CLOCK)"
    excludes = ("check", "compare")
    needs_cpu_backend = is_built_in = True

    def __init__(self) -> None:
        self._clocks: WeakKeyDictionary[DeviceView, ModelClock] = WeakKeyDictionary()

    def attached(self, device: DeviceView) -> None:
        from softwave.observers.clock.model_clock import ModelClock

        self._clocks[device] = ModelClock(device)
        rest = "" if is_preloaded() else "; the host's clocks follow only under `softwave run`"
        product = device.gpu.product
        say_once(f"times are modelled for the {product}, not measured (--clock model){rest}")

    def clock_for(self, device: DeviceView) -> ModelClock:
        return self._clocks[device]

    def opened(self, stream: StreamView) -> None:
        self._clocks[stream.device].add_stream(stream)

    def submit(self, packet: Packet) -> Around:
        return self._clocks[packet.stream.device].submit(packet)

    def wait(self, device: DeviceView, target: Marker | StreamView) -> Around:
        return self._clocks[device].host_waits(target)

    def probes(self, kernel: Kernel, device: DeviceView) -> ProbeSet:
        return self._clocks[device].recorder.probes

    def watch(self, launch: LaunchPacket, sites: object) -> int:
        return self._clocks[launch.stream.device].watch(launch, sites)

"""HIP_LAUNCH_BLOCKING, AMD_SERIALIZE_KERNEL and AMD_SERIALIZE_COPY: waits after each packet."""

from contextlib import suppress

from softwave.errors import KernelFault
from softwave.runtime.observer import Around, Observer
from softwave.runtime.packets import CopyPacket, FillPacket, LaunchPacket, Packet


class Serialiser(Observer):
    """Its waits are hidden from the other observers, so `check` still finds a missing one."""

    name, is_built_in = "serialise", True

    def submit(self, packet: Packet) -> Around:
        yield
        settings = packet.stream.device.settings
        if (settings.serialises_kernels and isinstance(packet, LaunchPacket)) or (
            settings.serialises_copies and isinstance(packet, CopyPacket | FillPacket)
        ):
            with suppress(KernelFault):  # the call finds it as it ends
                packet.stream.queue.synchronize()

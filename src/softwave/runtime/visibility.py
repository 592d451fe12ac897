"""Which devices the environment lets a program see."""

import os
from collections.abc import Mapping


def device_uuid(index: int) -> str:
    """Sixteen hexadecimal digits."""
    return f"{0x50F7_3A7E_0000_0000 + index:016x}"


def visible_devices(count: int, environment: Mapping[str, str] = os.environ) -> list[int]:
    """The HSA runtime's variable selects first, and HIP's selects among what is left.

    A list ends at its first entry that names no device.
    """
    devices = list(range(count))
    for variable in ("ROCR_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES"):
        if variable not in environment:
            continue
        names = {str(position): device for position, device in enumerate(devices)}
        names |= {f"gpu-{device_uuid(device)}": device for device in devices}
        devices = []
        for word in environment[variable].lower().split(","):
            if (device := names.get(word.strip())) is None:
                break
            if device not in devices:
                devices.append(device)
    return devices

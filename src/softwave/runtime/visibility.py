"""Which devices the environment lets a program see."""

NO_DEVICE = "ROCR_VISIBLE_DEVICES, HIP_VISIBLE_DEVICES or CUDA_VISIBLE_DEVICES hides every device"


def device_uuid(index: int) -> str:
    """Returns sixteen hexadecimal digits."""
    return f"{0x50F7_3A7E_0000_0000 + index:016x}"


def visible_devices(count: int, of_rocr: str | None, of_hip: str | None = None) -> list[int]:
    """Returns the indices that remain after each selection in turn.

    A selection is the value of ROCR_VISIBLE_DEVICES or HIP_VISIBLE_DEVICES, or None if that is
    unset. It ends at its first entry that names no device. Only the first may have spaces.
    """
    devices = list(range(count))
    for selection in (of_rocr and of_rocr.replace(" ", ""), of_hip):
        if selection is None:
            continue
        names = {str(position): device for position, device in enumerate(devices)}
        names |= {f"gpu-{device_uuid(device)}": device for device in devices}
        devices = []
        for word in selection.lower().split(","):
            if (device := names.get(word)) is None:
                break
            if device not in devices:
                devices.append(device)
    return devices

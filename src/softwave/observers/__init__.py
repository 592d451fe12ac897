"""What watches kernels run. `check`, `profile` and `compare` each name one to a process.

An observer is a package here with a function `attach(device, folder)`. Every process of the run
leaves what it saw in files of its own in the folder, and the command reads them at the end.
"""

from __future__ import annotations

from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING

from softwave.errors import SetupError

if TYPE_CHECKING:
    from softwave.runtime.device import Device

_NAMES = ("check", "profile", "compare")


def observe(device: Device, setting: str) -> None:
    """Before the device is first used. `setting` is NAME:FOLDER, from SOFTWAVE_OBSERVER."""
    name, _, folder = setting.partition(":")
    if name not in _NAMES or not folder:
        raise SetupError("SOFTWAVE_OBSERVER is set by softwave itself: unset it")
    if device.backend_name != "cpu" and name != "compare":
        raise SetupError(f"`softwave {name}` needs the cpu back end, not {device.backend_name}")
    import_module(f"{__name__}.{name}").attach(device, Path(folder))

"""The sanitizer. docs/check.md says what it finds, and what it cannot see.

instrumenter, definedness, waiting, hazards   add probes to a kernel as it is translated
native/                                       what the probes call: shadows and orderings
allocations, queues                           follow the runtime's memory and streams
session, wording, failures                    turn what happened into findings
watchdog, host_threads                        tell a deadlock from a long wait
journal                                       carries findings to the command
"""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

from softwave.errors import SetupError

if TYPE_CHECKING:
    from softwave.runtime.device import Device


def attach(device: Device, folder: Path | None = None) -> None:
    """Without a folder, findings wait for the session's `take_findings`."""
    from softwave.observers.check.session import the_session

    if device.backend_name != "cpu" or device.wrap_queue:
        raise SetupError("checking needs the cpu back end, outside `profile` and `compare`")
    the_session().attach(device, folder)

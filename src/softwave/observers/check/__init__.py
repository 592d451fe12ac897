"""The sanitizer. docs/check.md says what it finds, and what it cannot see.

observer                      the hooks
probes/                       instruments a kernel as it is translated, with the help of
                              bounds/, races/, values/, waits/ and waves/
native/                       what the probes call: shadow memory, race detection
allocations, ordering         follow the runtime's memory, and its streams' order
handovers                     excuses what flags in memory have ordered
host/                         judges the host's own accesses, frees and copies
session, wording/, failures   turn what happened into findings
watchdog, host_threads        tell a deadlock from a long wait
journal                       carries findings to the command
"""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from softwave.record.findings import Finding


def take_findings() -> list[Finding]:
    """Returns what has been found in this process since the last call."""
    from softwave.observers.check.session import the_session

    return the_session().take_findings()

"""The sanitizer. docs/check.md says what it finds, and what it cannot see.

observer                                      the hooks
instrumenter, definedness, waiting, hazards   add probes to a kernel as it is translated
native/                                       what the probes call: shadow memory, race detection
allocations, ordering                         follow the runtime's memory, and its streams' order
guards, settling, host_accesses               make the host's own accesses fault, and judge them
calls, handovers                              check frees and copies; excuse what flags have ordered
session, wording, failures                    turn what happened into findings
watchdog, host_threads                        tell a deadlock from a long wait
journal                                       carries findings to the command
"""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from softwave.record.findings import Finding


def take_findings() -> list[Finding]:
    """Returns what has been found in this process since the last call."""
    from softwave.observers.check.session import the_session

    return the_session().take_findings()

"""Findings for what kept a kernel from running to its end, so that it was not checked."""

from __future__ import annotations

import re
from collections.abc import Iterable
from typing import TYPE_CHECKING

from softwave.backends.faults import Fault, FaultKind, records
from softwave.codeobject.reading import UnreadableFile
from softwave.errors import CodeObjectError, KernelFault, UnsupportedError
from softwave.observers.check.host_sites import current_site
from softwave.observers.check.library import NOBODY, Party
from softwave.observers.check.places import host_place, kernel_place, source_place
from softwave.observers.check.sites import CheckSite
from softwave.record.findings import Finding
from softwave.record.places import Place

if TYPE_CHECKING:
    from softwave.observers.check.work import CheckedWork
    from softwave.runtime.observer import Failure

_ASSERTION = re.compile(r"(.+?):(\d+): .*?Device-side assertion (.*) failed")
_EXPLAINING = ("out-of-bounds", "invalid-pointer", "use-after-free")


def of_call(failure: Failure) -> Finding | None:
    """Returns None for a failure that is the program's own business."""
    call, error = failure.call, failure.error
    message = str(error)
    if failure.is_missing:
        kind, message = "unsupported-call", f"{call} is not supported, and has done nothing"
        fix = "see that the program handles the error; the manual lists the calls that are there"
    elif isinstance(error, KernelFault | UnreadableFile):
        return None
    elif isinstance(error, CodeObjectError):
        kind, fix = "missing-code", "build for this GPU, or pass the --gpu that it was built for"
    elif isinstance(error, UnsupportedError):
        kind, fix = "unsupported", "leave that out, as nothing that depends on it was checked"
    elif failure.is_launch:
        kind, fix = "refused-launch", "mend the launch, and test hipGetLastError() after each"
        message = message if message.startswith("cannot") else f"{call} failed: {message}"
    else:
        return None
    site = current_site()
    place = host_place("launched" if failure.is_launch else "called", site)
    return Finding(kind, message, None, [place], fix, operation=site.operation)


def of_fault(
    error: KernelFault, assertion: bytes, works: Iterable[CheckedWork], known: Iterable[Finding]
) -> Finding | None:
    """Returns None if one of the known findings explains the fault."""
    fault = records[error]
    kernel = fault.kernel.display_name
    place = kernel, fault.pc - fault.kernel.entry
    sites = (site for each in known if each.kind in _EXPLAINING for site in each.sites)
    if fault.kind is FaultKind.DEADLOCKED or any((s.kernel, s.offset) == place for s in sites):
        return None
    work = next((w for w in works if w.dispatch and w.dispatch.kernel is fault.kernel), None)
    places = _places(fault, work) if work else [Place("stopped", kernel=kernel)]
    operation = work.site.operation if work else None
    if fault.kind is not FaultKind.TRAP:
        fix = "mend that first, as the kernels after it did not run"
        return Finding("fault", str(error), kernel, places, fix, operation=operation)
    message = "a kernel executed a trap (abort, or a failed assertion)"
    if said := _ASSERTION.search(assertion.decode(errors="replace")):
        message = f"the assertion {said[3]} failed"
        first = source_place("", [(said[1], int(said[2]))])
        places[0].file, places[0].line, places[0].source = first.file, first.line, first.source
    fix = "mend the condition that it guards; the kernels after it did not run"
    return Finding("trap", message, kernel, places, fix, operation=operation)


def _places(fault: Fault, work: CheckedWork) -> list[Place]:
    assert work.dispatch
    launched = host_place("launched", work.site)
    if fault.kind is FaultKind.NO_MEMORY:
        return [launched]
    (x, y, z), (width, height, _) = fault.group, work.dispatch.workgroups
    wave, lane = divmod(fault.workitem, fault.kernel.descriptor.wave_size)
    has_lane = fault.kind not in (FaultKind.TRAP, FaultKind.BAD_JUMP)
    party = Party(0, 0, (z * height + y) * width + x, wave, lane if has_lane else NOBODY)
    stopped = kernel_place("stopped", work, CheckSite(fault.pc, ""), party)
    # An operation's kernel is not the user's, so the call leads.
    return [launched, stopped] if work.site.operation else [stopped, launched]

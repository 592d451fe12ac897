"""One party to a finding, and the finding that it leads."""

from __future__ import annotations

from typing import TYPE_CHECKING

from softwave.observers.check.frameworks import is_frameworks
from softwave.observers.check.library import Party
from softwave.observers.check.places import (
    bytes_text,
    host_place,
    is_triton,
    kernel_place,
    own_files,
    subject_of,
)
from softwave.observers.check.sites import CheckSite, Flags
from softwave.record.findings import Finding
from softwave.record.places import Place

if TYPE_CHECKING:
    from softwave.observers.check.allocations import MemoryBlock
    from softwave.observers.check.work import CheckedWork


class Side:
    """One party to a finding."""

    def __init__(self, party: Party, work: CheckedWork) -> None:
        self.party, self.work = party, work
        sites = work.program.sites if work.program else []
        self.site = sites[party.site] if party.site < len(sites) else CheckSite(0, "")
        self.kernel = work.dispatch.kernel.display_name if work.dispatch else None
        self.writes = bool(self.site.flags & Flags.WRITES if work.program else party.site)

    @property
    def verb(self) -> str:
        if not self.work.program:
            return (
                "fill" if self.work.is_fill else "copy into it" if self.writes else "copy from it"
            )
        return (
            "atomic update"
            if self.site.flags & Flags.UPDATES
            else "write"
            if self.writes
            else "read"
        )

    @property
    def is_triton(self) -> bool:
        """Whether the user thinks in programs, warps and tensors, and has no HIP to write."""
        return bool(self.work.dispatch and is_triton(self.work.dispatch.kernel))

    @property
    def access(self) -> str:
        return f"{self.verb} of {bytes_text(self.site.size)}"

    def place(self, description: str = "") -> Place:
        if not self.work.program:
            return host_place(description or self.verb, self.work.site)
        return kernel_place(description or self.verb, self.work, self.site, self.party)

    def launch_place(self) -> Place:
        site = self.work.site
        what = f"{site.operation} is called" if site.operation else f"{self.kernel} is launched"
        return host_place(what, site)

    def _is_all_frameworks(self, places: list[Place]) -> bool:
        """Returns whether the launch has a line of the user's, and the kernel's places none."""
        assert self.work.dispatch
        own, files = (
            own_files(self.work.dispatch.kernel),
            [each.file for each in places if each.kernel],
        )
        if not files or not all(file and is_frameworks(file, own) for file in files):
            return False
        return bool((line := self.work.site.line()) and not is_frameworks(line[0], own))

    def finding(self, kind: str, message: str, fix: str, *sites: Place) -> Finding:
        places, operation = list(sites) or [self.place()], self.work.site.operation
        # The kernel's lines are not the user's, so the call leads.
        if self.kernel and (operation or self._is_all_frameworks(places)):
            if kind == "out-of-bounds":
                fix = "make the sizes, steps and types in the call agree with what was allocated"
            call = self.launch_place()
            places = [call, *(each for each in places if each != call)]
        return Finding(kind, message, self.kernel, places, fix, operation=operation)


def memory_name(address: int, block: MemoryBlock | None, in_lds: bool) -> str:
    if in_lds:
        return f"byte {address:,} of LDS"
    if block is None:
        return f"address {address:#x}"
    start, _, name = subject_of(block, address)
    return f"byte {address - start:,} of {name or 'an allocation'}"

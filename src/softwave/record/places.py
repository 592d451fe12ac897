"""Where a finding happened: source lines, threads and allocations, and their text."""

import os
from typing import Annotated

from msgspec import Struct

from softwave.record.fields import (
    File,
    Line,
    doc,
)


class _Part(Struct):
    def __getitem__(self, name: str) -> object:
        """Users' code may read the parts of a finding as it reads their JSON."""
        if name not in self.__struct_fields__:
            raise KeyError(name)
        return getattr(self, name)


def _shown(file: str) -> str:
    try:
        return os.path.relpath(file) if file.startswith(os.getcwd() + os.sep) else file
    except OSError:  # the working folder is gone
        return file


class Caller(_Part):
    """A call that a site's code was inlined at."""

    file: Annotated[str, doc("The call's source file")]
    line: Annotated[int, doc("The call's line")]


class Place(_Part):
    """One of a finding's sites. What is unknown is null, as the line is without debug data."""

    description: Annotated[str, doc("What happened here, such as `write` or `freed`")]
    file: File = None
    line: Line = None
    source: Annotated[str | None, doc("The text of the line")] = None
    callers: Annotated[list[Caller], doc("Where it was inlined, innermost first")] = []
    kernel: Annotated[str | None, doc("Null for a site in the host program")] = None
    instruction: Annotated[str | None, doc("Its disassembly")] = None
    offset: Annotated[int | None, doc("Bytes from the kernel's entry")] = None
    workgroup: Annotated[list[int] | None, doc("Its x, y and z in the grid")] = None
    wave: Annotated[int | None, doc("Its number in the workgroup")] = None
    lane: Annotated[int | None, doc("Its number in the wave")] = None
    thread: Annotated[list[int] | None, doc("Its x, y and z in the workgroup")] = None

    @property
    def identity(self) -> tuple[str, int]:
        return (self.file, self.line or 0) if self.file else (self.kernel or "", self.offset or 0)

    @property
    def location(self) -> str:
        if self.file:
            return f"{_shown(self.file)}:{self.line}"
        return f"{self.kernel}+{self.offset:#x}" if self.offset is not None else "the host program"

    def text_lines(self, kernel: str | None) -> list[str]:
        """Returns its part of a finding's text, which has already named `kernel`."""
        within = f" in {self.kernel}" if self.file and self.kernel not in (None, kernel) else ""
        lines = [f"  {self.description} at {self.location}{within}{self._thread_text()}"]
        if self.source:
            lines.append(f"    {self.line:5} | {self.source}")
        elif self.instruction:
            lines.append(f"          | {self.instruction}")
        return lines + [f"    inlined at {_shown(call.file)}:{call.line}" for call in self.callers]

    def _thread_text(self) -> str:
        levels = {
            "workgroup": self.workgroup and tuple(self.workgroup),
            "thread": self.thread and tuple(self.thread),
            "wave": self.wave,
            "lane": self.lane,
        }
        parts = [f"{name} {value}" for name, value in levels.items() if value is not None]
        return f" by {', '.join(parts)}" if parts else ""


class AllocationInfo(_Part):
    """The allocation, variable or tensor that a finding concerns."""

    description: Annotated[str, doc("Its kind or name, its size and its address")]
    address: Annotated[int, doc("The address of its first byte")]
    size: Annotated[int, doc("In bytes")]
    sites: Annotated[list[Place], doc("Where it was allocated and, if it has been, freed")]

    def text_lines(self) -> list[str]:
        known = (line for site in self.sites if site.file for line in site.text_lines(None))
        return [f"  memory: {self.description}", *known]

"""Where a finding happened: source lines, threads and allocations, and their text."""

import os
from typing import Annotated

from msgspec import Struct

from softwave.record.fields import (
    File,
    Line,
    doc,
)
from softwave.record.styles import Style, Styled, TextLine

_MOST_CALLS_SHOWN = 5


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
    program_id: Annotated[list[int] | None, doc("Triton's name for the workgroup")] = None
    within: Annotated[
        list[Caller], doc("A framework's lines that are inlined here, innermost first")
    ] = []

    @property
    def identity(self) -> tuple[str, int]:
        return (self.file, self.line or 0) if self.file else (self.kernel or "", self.offset or 0)

    @property
    def location(self) -> str:
        if self.file:
            return f"{_shown(self.file)}:{self.line}"
        return f"{self.kernel}+{self.offset:#x}" if self.offset is not None else "the host program"

    def text_lines(self, kernel: str | None) -> list[TextLine]:
        """Returns its part of a finding's text, which has already named `kernel`."""
        other = f" in {self.kernel}" if self.file and self.kernel not in (None, kernel) else ""
        lines = [
            [
                Styled(f"  {self.description} at "),
                Styled(self.location, Style.PLACE),
                Styled(other + self._thread_text()),
            ]
        ]
        if quoted := self.source or self.instruction:
            margin = f"    {self.line if self.source else '':5} | "
            lines.append([Styled(margin, Style.FAINT), Styled(quoted, Style.STRONG)])
        calls = [f"within {_shown(call.file)}:{call.line}" for call in self.within[:1]]
        calls += [f"inlined at {_shown(call.file)}:{call.line}" for call in self.callers]
        if len(calls) > _MOST_CALLS_SHOWN + 1:
            calls[_MOST_CALLS_SHOWN:] = [f"and in {len(calls) - _MOST_CALLS_SHOWN} more calls"]
        return lines + [[Styled(f"    {call}", Style.FAINT)] for call in calls]

    def _thread_text(self) -> str:
        levels = {
            "workgroup": self.workgroup and tuple(self.workgroup),
            "thread": self.thread and tuple(self.thread),
            "wave": self.wave,
            "lane": self.lane,
        }
        if self.program_id:
            levels = {"program id": tuple(self.program_id), "warp": self.wave, "lane": self.lane}
        parts = [f"{name} {value}" for name, value in levels.items() if value is not None]
        return f" by {', '.join(parts)}" if parts else ""


class AllocationInfo(_Part):
    """The allocation, variable or tensor that a finding concerns."""

    description: Annotated[str, doc("Its kind or name, its size and its address")]
    address: Annotated[int, doc("The address of its first byte")]
    size: Annotated[int, doc("In bytes")]
    sites: Annotated[list[Place], doc("Where it was allocated and, if it has been, freed")]

    def text_lines(self) -> list[TextLine]:
        known = (line for site in self.sites if site.file for line in site.text_lines(None))
        return [[Styled(f"  memory: {self.description}")], *known]

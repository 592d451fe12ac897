"""Where things happened: source lines, threads and allocations, as findings give them."""

from __future__ import annotations

import linecache
import os
from collections.abc import Sequence
from itertools import groupby
from typing import TYPE_CHECKING

from softwave.codeobject.source_texts import quoted_line
from softwave.observers.check.frameworks import is_frameworks
from softwave.observers.check.library import NOBODY, Party
from softwave.record.places import AllocationInfo, Caller, Place
from softwave.runtime.memory import MemoryKind

if TYPE_CHECKING:
    from softwave.codeobject.code_object import CodeObject, Kernel
    from softwave.observers.check.allocations import MemoryBlock
    from softwave.observers.check.host_sites import HostSite
    from softwave.observers.check.sites import CheckSite
    from softwave.observers.check.work import CheckedWork

_LONGEST_SOURCE_LINE = 200
_NEIGHBOURHOOD_BYTES = 64
_KINDS = {
    MemoryKind.DEVICE: "device memory",
    MemoryKind.PINNED: "pinned host memory",
    MemoryKind.MANAGED: "managed memory",
    MemoryKind.REGISTERED: "host memory lent to the GPU",
    MemoryKind.IMAGE: "a code object and its variables",
}


def bytes_text(count: int) -> str:
    return f"{count:,} byte{'' if count == 1 else 's'}"


def _absolute(file: str) -> str:
    return os.path.abspath(file) if os.path.exists(file) else file


def _source_text(file: str, line: int) -> str | None:
    try:
        with open(file, encoding="utf-8-sig", errors="replace") as lines:
            text = next((each for number, each in enumerate(lines, 1) if number == line), "")
    except OSError:
        text = linecache.getline(file, line)  # a notebook's cell, perhaps
    return text.strip()[:_LONGEST_SOURCE_LINE] or None


def source_place(
    description: str, lines: list[tuple[str, int]], own_files: Sequence[str] = ()
) -> Place:
    """Returns the place of the innermost line that is not a framework's, if there is one."""
    if not lines:
        return Place(description)
    # OpenMP outlines in layers, which repeat a line.
    calls = [Caller(_absolute(file), line) for (file, line), _ in groupby(lines)]
    own = next((n for n, call in enumerate(calls) if not is_frameworks(call.file, own_files)), 0)
    file, line = calls[own].file, calls[own].line
    text = _source_text(file, line)
    return Place(description, file, line, text, calls[own + 1 :], within=calls[:own])


def host_place(description: str, site: HostSite) -> Place:
    return source_place(description, [line] if (line := site.line()) else [])


def _lines_near(code_object: CodeObject, pc: int) -> list[tuple[str, int]]:
    """An instruction that stands for several lines has none of its own."""
    for distance in range(0, _NEIGHBOURHOOD_BYTES, 4):
        for address in (pc - distance, pc + distance):
            if lines := code_object.users_lines(address):
                return lines
    return [line] if (line := code_object.source_line(pc)) else []


def own_files(kernel: Kernel) -> list[str]:
    main = kernel.code_object.main_source(kernel.entry)
    return [main.file] if main else []


def is_triton(kernel: Kernel) -> bool:
    main = kernel.code_object.main_source(kernel.entry)
    return bool(main and main.producer == "triton")


def _coordinates(index: int, extents: list[int]) -> list[int]:
    return [index % extents[0], index // extents[0] % extents[1], index // extents[0] // extents[1]]


def kernel_place(
    description: str, work: CheckedWork, site: CheckSite, party: Party | None = None
) -> Place:
    from softwave.codeobject.lines import is_system_header
    from softwave.isa.disassembler import Disassembler

    assert work.dispatch and work.program
    kernel, _, grid, block = work.dispatch[:4]
    code_object, wave_size = kernel.code_object, kernel.descriptor.wave_size
    noted = [(file, line) for file, line in site.lines if not is_system_header(file)]
    callers = [line for call in site.calls for line in code_object.users_lines(call)]
    own_line = code_object.source_line(site.pc)
    if not noted and not (callers and own_line and is_system_header(own_line[0])):
        noted = _lines_near(code_object, site.pc)
    place = source_place(description, noted + callers, own_files(kernel))
    if place.file and place.line:
        text = quoted_line(code_object.data, place.file, place.line)
        if text is not None:
            place.source = text.strip()[:_LONGEST_SOURCE_LINE] or None
    place.kernel, place.offset = kernel.display_name, site.pc - kernel.entry
    code = code_object.read(site.pc, min(32, code_object.image_size - site.pc))
    place.instruction = next(
        iter(Disassembler(work.program.gpu, wave_size).lines(code, site.pc))
    ).text
    if party is None or party.group == NOBODY:
        return place
    place.workgroup, place.wave = _coordinates(party.group, work.dispatch.workgroups), party.wave
    place.program_id = place.workgroup if is_triton(kernel) else None
    if party.lane != NOBODY:
        place.lane = party.lane
        sizes = [
            min(size, items - index * size)
            for items, size, index in zip(grid, block, place.workgroup, strict=True)
        ]
        place.thread = _coordinates(party.wave * wave_size + party.lane, sizes)
    return place


def subject_of(block: MemoryBlock, address: int) -> tuple[int, int, str]:
    """The start, end and name of the allocation, or of its variable nearest to the address."""
    if not block.variables:
        name = f"the device's copy of {block.mapping.item}" if block.mapping else ""
        return block.start, block.end, name
    from softwave.codeobject.demangle import demangle

    start, end, name = min(
        block.variables,
        key=lambda each: (max(each[0] - address, address - each[1], 0), each[0] != address),
    )
    is_image = block.kind is MemoryKind.IMAGE
    return start, end, f"the variable {demangle(name)}" if is_image else f"the tensor {name}"


def allocation_of(block: MemoryBlock, address: int) -> AllocationInfo:
    start, end, name = subject_of(block, address)
    what = (
        f"{name}, {bytes_text(end - start)}"
        if name
        else f"{bytes_text(end - start)} of {_KINDS[block.kind]}"
    )
    made = "mapped" if block.shadow else "opened" if block.is_imported else "allocated"
    verb = ("passed" if block.variables else "lent") if block.registrations else made
    sites = [] if block.kind is MemoryKind.IMAGE else [host_place(verb, block.made_at)]
    if block.mapping:
        sites = [source_place("mapped", [(block.mapping.file, block.mapping.line)])]
    if block.freed_at:
        sites.append(host_place("unmapped" if block.shadow else "freed", block.freed_at))
    return AllocationInfo(f"{what} at {start:#x}", start, end - start, sites)

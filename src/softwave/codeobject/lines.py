"""Source lines from a code object's DWARF information."""

from __future__ import annotations

import os
import re
import threading
from bisect import bisect_right
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from itertools import pairwise
from typing import Any, NamedTuple

from softwave.codeobject.dwarf import read_dwarf

# Code inlined from these is charged to the line that called it.
_SYSTEM_HEADER = re.compile(
    r"/include/(hip|hsa|c\+\+)/|/(amd_detail|cuda_wrappers|libcxx|ziglang)/|/softwave/_built/"
    r"|/lib/clang/|__clang_(hip|cuda)_[^/]*$|^/usr/include/"
)


class _Span(NamedTuple):
    start: int
    end: int
    file: str
    line: int


class MainSource(NamedTuple):
    file: str
    producer: str  # the compiler's name for itself


class LineTable:
    def __init__(self, code_object: bytes) -> None:
        self._data = code_object
        self._lock = threading.Lock()  # pyelftools reads through one shared stream

    def find(self, address: int) -> tuple[str, int] | None:
        """Returns the file and line, or None if the DWARF is damaged: lines only adorn reports."""
        with self._lock:
            try:
                span = next(filter(None, (unit.find(address) for unit in self._units)), None)
            except Exception:  # pyelftools raises whatever the bad bytes lead to
                self._units = []
                return None
        return (span.file, span.line) if span else None

    def users_lines(self, address: int) -> list[tuple[str, int]]:
        """Returns the line, if it is in the user's files, then the calls that it is inlined in."""
        if self.find(address) is None:
            return []
        with self._lock, suppress(Exception):
            for unit in self._units:
                if spans := unit.users_spans(address):
                    return [(span.file, span.line) for span in spans]
        return []

    def innermost_line(self, address: int) -> tuple[str, int] | None:
        """Returns the line itself, though it be a system header's."""
        with self._lock, suppress(Exception):
            row = next(filter(None, (unit.row(address) for unit in self._units)))
            return row.file, row.line
        return None

    def main_source(self, address: int) -> MainSource | None:
        """Returns what the compiler was given, for the unit that holds an address."""
        with self._lock, suppress(Exception):
            return next(unit.main_source for unit in self._units if unit.holds(address))
        return None

    @cached_property
    def _units(self) -> list[_Unit]:
        dwarf = read_dwarf(self._data)
        return [_Unit(dwarf, unit) for unit in dwarf.iter_CUs()]


class _Unit:
    """One compilation unit."""

    def __init__(self, dwarf: Any, unit: Any) -> None:
        self._dwarf = dwarf
        self._unit = unit

    @cached_property
    def _program(self) -> Any:
        return self._dwarf.line_program_for_CU(self._unit)

    @property
    def main_source(self) -> MainSource:
        top = self._unit.get_top_DIE()
        folder, name, producer = (
            os.fsdecode(_value(top, each, b"")) for each in ("comp_dir", "name", "producer")
        )
        return MainSource(os.path.join(folder, name), producer)

    def row(self, address: int) -> _Span | None:
        """Rows are slow to decode, so a unit that lies elsewhere is spared that."""
        if self._extents and not any(start <= address < end for start, end in self._extents):
            return None
        return _innermost(self._rows, address, nested=False)

    @cached_property
    def _extents(self) -> list[tuple[int, int]]:
        return list(self._ranges(self._unit.get_top_DIE()))

    def holds(self, address: int) -> bool:
        """Returns whether an address is of this unit's code, though it may have no line."""
        is_within = any(start <= address < end for start, end in self._extents)
        return is_within or self.row(address) is not None

    def find(self, address: int) -> _Span | None:
        row = self.row(address)
        if row is None or _is_users(row):
            return row
        return _innermost(self._users_calls, address, nested=True) or (row if row.line else None)

    def users_spans(self, address: int) -> list[_Span]:
        row = self.row(address)
        if row is None or not (row.line or _SYSTEM_HEADER.search(row.file)):
            return []
        calls = [call for call in self._users_calls if call.start <= address < call.end]
        return [row, *calls[::-1]] if _is_users(row) else calls[::-1]

    @cached_property
    def _files(self) -> dict[int, str]:
        header = self._program.header
        directories = [os.fsdecode(directory) for directory in header["include_directory"]]
        first = 0
        if header["version"] < 5:  # these count from 1, and leave out the compiler's directory
            first = 1
            directories.insert(0, os.fsdecode(_value(self._unit.get_top_DIE(), "comp_dir", b"")))
        return {
            number: os.path.normpath(
                os.path.join(directories[0], directories[entry.dir_index], os.fsdecode(entry.name))
            )
            for number, entry in enumerate(header["file_entry"], first)
        }

    @cached_property
    def _rows(self) -> list[_Span]:
        if self._program is None:
            return []
        states = [entry.state for entry in self._program.get_entries() if entry.state]
        return sorted(
            _Span(state.address, following.address, self._files[state.file], state.line)
            for state, following in pairwise(states)
            if not state.end_sequence and state.address < following.address
        )

    @cached_property
    def _users_calls(self) -> list[_Span]:
        """The code of each call in the user's files that was inlined, outer calls first."""
        calls = [
            _Span(start, end, self._files[_value(die, "call_file", 0)], _value(die, "call_line", 0))
            for die in self._unit.iter_DIEs()
            if die.tag == "DW_TAG_inlined_subroutine" and "DW_AT_call_file" in die.attributes
            for start, end in self._ranges(die)
        ]
        return sorted(filter(_is_users, calls), key=lambda call: call.start)

    def _ranges(self, die: Any) -> Iterator[tuple[int, int]]:
        if high := die.attributes.get("DW_AT_high_pc"):
            low = _value(die, "low_pc", 0)
            yield low, high.value if high.form.startswith("DW_FORM_addr") else low + high.value
        elif ranges := die.attributes.get("DW_AT_ranges"):
            base = _value(self._unit.get_top_DIE(), "low_pc", 0)
            for entry in self._range_lists.get_range_list_at_offset(ranges.value, self._unit):
                if hasattr(entry, "base_address"):
                    base = entry.base_address
                else:
                    origin = 0 if entry.is_absolute else base
                    yield origin + entry.begin_offset, origin + entry.end_offset

    @cached_property
    def _range_lists(self) -> Any:
        return self._dwarf.range_lists()


def _value(die: Any, name: str, default: Any) -> Any:
    attribute = die.attributes.get(f"DW_AT_{name}")
    return attribute.value if attribute else default


def is_system_header(file: str) -> bool:
    return bool(_SYSTEM_HEADER.search(file))


def _is_users(span: _Span) -> bool:
    return span.line > 0 and not is_system_header(span.file)


def _innermost(spans: list[_Span], address: int, *, nested: bool) -> _Span | None:
    after = bisect_right(spans, address, key=lambda span: span.start)
    candidates = range(0 if nested else max(after - 1, 0), after)
    return next((spans[i] for i in reversed(candidates) if address < spans[i].end), None)

"""The text of the source lines that a report shows."""

from __future__ import annotations

import os
from collections.abc import Iterable
from contextlib import suppress
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from softwave.codeobject.source_texts import SourceText
    from softwave.record.kernels import ListingRow

_MOST_FILE_BYTES = 16 << 20
_LONGEST_LINE = 400
_CONTEXT = 4  # lines on each side


class Sources:
    """Gathers the lines that a run's listings refer to."""

    def __init__(self) -> None:
        self._names: dict[SourceText, str] = {}  # of what was compiled from strings
        self._folders: dict[str, str] = {}  # by file, for relative paths
        self._lines: dict[str, set[int]] = {}

    def add(self, listing: list[ListingRow], folder: str, text: SourceText | None) -> None:
        """Notes a listing's lines. Strings may share a name, so its rows get a unique one."""
        if text and text not in self._names:
            earlier = sum(other.name == text.name for other in self._names)
            self._names[text] = f"{text.name} ({earlier + 1})" if earlier else text.name
        for row in listing:
            if row.file is None or row.line is None:
                continue
            if text and text.stands_for(row.file):
                row.file = self._names[text]
            self._folders.setdefault(row.file, folder)
            self._lines.setdefault(row.file, set()).add(row.line)

    def excerpts(self) -> dict[str, dict[str, str]]:
        texts = {name: each.text.encode(errors="replace") for each, name in self._names.items()}

        def excerpt(file: str, lines: set[int]) -> dict[str, str]:
            if file in texts:
                return _lines_near(texts[file], lines)
            in_folder = os.path.join(self._folders[file], file)
            return read_lines(in_folder, lines) or read_lines(file, lines)

        return {file: excerpt(file, lines) for file, lines in self._lines.items()}


def read_lines(path: str, wanted: Iterable[int]) -> dict[str, str]:
    """Returns those lines and their context, by number; none if the file cannot be read."""
    with suppress(OSError, ValueError):
        if os.path.isfile(path) and os.path.getsize(path) <= _MOST_FILE_BYTES:
            with open(path, "rb") as file:
                return _lines_near(file.read(), wanted)
    return {}


def _lines_near(text: bytes, wanted: Iterable[int]) -> dict[str, str]:
    lines = text.removeprefix(b"\xef\xbb\xbf").splitlines()
    near = {line + offset for line in wanted for offset in range(-_CONTEXT, _CONTEXT + 1)}
    return {
        str(number): lines[number - 1].decode(errors="replace")[:_LONGEST_LINE].expandtabs(4)
        for number in sorted(near)
        if 1 <= number <= len(lines)
    }

"""The text of code that was compiled from strings, for observers to quote.

It is kept in the cache, as programs store hiprtc's output and load it in later runs.
"""

from __future__ import annotations

import hashlib
import json
import os
from collections.abc import Iterable
from typing import NamedTuple

from softwave.cache import Note


class SourceText(NamedTuple):
    name: str  # of the file that its line table gives
    text: str

    def stands_for(self, file: str) -> bool:
        return os.path.basename(file) == os.path.basename(self.name)


_unstored: dict[str, bytes] = {}  # by digest, where the cache cannot be written


def remember_sources(code: bytes, texts: Iterable[SourceText]) -> None:
    """Keeps the texts of a code object or of bitcode: the source, and then its headers."""
    digest, data = hashlib.sha256(code).hexdigest(), json.dumps(list(texts)).encode()
    note = Note("sources", digest)
    if note.read() != data:
        note.write(data)
        if note.read() != data:
            _unstored[digest] = data


def sources_of(code: bytes) -> list[SourceText]:
    digest = hashlib.sha256(code).hexdigest()
    data = _unstored.get(digest) or Note("sources", digest).read() or b"[]"
    return [SourceText(*each) for each in json.loads(data)]


def quoted_line(code: bytes, file: str, line: int) -> str | None:
    """Returns a line of a file, if that was one of the strings that the code was compiled from."""
    source = next((each for each in sources_of(code) if each.stands_for(file)), None)
    return source and "".join(source.text.split("\n")[line - 1 : line])

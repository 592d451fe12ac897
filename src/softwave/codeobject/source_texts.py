"""The text of code that this process compiled from a string, for observers to quote."""

from __future__ import annotations

import hashlib
import os
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from softwave.codeobject.image import Image


class SourceText(NamedTuple):
    name: str  # of the file that its line table gives
    text: str

    def stands_for(self, file: str) -> bool:
        return os.path.basename(file) == os.path.basename(self.name)


_by_digest: dict[str, SourceText] = {}


def remember_source(code: bytes, name: str, text: str) -> None:
    """Keeps the text for the life of the process, so call it only where there is an observer."""
    _by_digest[hashlib.sha256(code).hexdigest()] = SourceText(name, text)


def source_of(code_object: Image) -> SourceText | None:
    return _by_digest.get(code_object.digest)

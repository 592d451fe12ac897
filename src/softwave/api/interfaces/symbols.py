"""Reads the lists in `names/`, most of which scripts/list_interfaces.py writes.

A heading such as `[6 7] status ROCTX_4.1` gives the releases of ROCm that export the names below
it, their kind, and their symbol version if they have one. Braces expand as in a shell.
"""

import re
from collections.abc import Collection, Iterator
from enum import StrEnum, auto
from itertools import product
from pathlib import Path
from typing import NamedTuple

from softwave.api.interfaces.catalog import NEWEST_RELEASE

FOLDER = Path(__file__).with_name("names")


class Kind(StrEnum):
    STATUS = auto()  # a function that returns the library's status
    TEXT = auto()  # one that returns a C string
    PLAIN = auto()  # one that returns nothing, a number or a pointer
    OBJECT = auto()  # a C++ function that has no status to fail with, such as a constructor
    DESTRUCTOR = auto()
    DATA = auto()  # written NAME:BYTES


class Symbol(NamedTuple):
    name: str
    kind: Kind
    version: str = ""
    size: int = 0


def _expanded(pattern: str) -> Iterator[str]:
    return map("".join, product(*(part.split(",") for part in re.split("[{}]", pattern))))


def symbols_of(library: str, releases: Collection[int]) -> list[Symbol]:
    """Returns what a library exports in any of the releases, or the newest's if none is listed."""
    text = (FOLDER / f"{library}.txt").read_text()
    _, *parts = re.split(r"(?m)^\[([\d ]+)\] (\w+) ?(.*)$", text)
    found = []
    for listed, kind, version, names in zip(*[iter(parts)] * 4, strict=True):
        if any(int(release) in releases for release in listed.split()):
            for word in (word for pattern in names.split() for word in _expanded(pattern)):
                name, _, size = word.partition(":")
                found.append(Symbol(name, Kind(kind), version, int(size or 0)))
    return found or symbols_of(library, [NEWEST_RELEASE])


def qualified_name(symbol: str) -> str:
    """Returns a mangled C++ name's scopes and identifier, or a C name as it is."""
    start = re.match(r"_Z(NK?)?", symbol)
    if not start:
        return symbol
    rest = symbol[start.end() :]
    words: list[str] = []
    while (length := re.match(r"\d+", rest)) and (start[1] or not words):
        end = length.end() + int(length[0])
        words.append(rest[length.end() : end])
        rest = rest[end:]
    if words and start[1] and re.match(r"[CD]\d|aS", rest):
        words.append({"C": words[-1], "D": f"~{words[-1]}", "a": "operator="}[rest[0]])
    return "::".join(words)

"""Reads OpenMP's directives from preprocessed text, where macros and `_Pragma` are expanded."""

import re
from collections.abc import Iterator
from typing import NamedTuple

_LINE_MARKER = r'^# (?P<line>\d+) "(?P<file>(?:\\.|[^"\\])*)".*\n'
_PRAGMA = r"^[ \t]*#pragma omp (?P<pragma>.*)"
_ATTRIBUTE = r"\[\[\s*omp\s*::\s*directive\s*\((?P<attribute>(?s:.*?))\)\s*\]\](?:\s*;)?"
_MARKER_OR_DIRECTIVE = re.compile(f"{_LINE_MARKER}|{_PRAGMA}|{_ATTRIBUTE}", re.MULTILINE)
_TOKEN = re.compile(r"""(?s)"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])+'|::|\w+|\S""")
_OPENING, _CLOSING = ("(", "[", "{"), (")", "]", "}")


class Directive(NamedTuple):
    text: str
    """What follows `omp`."""
    file: str
    line: int
    start: int
    end: int

    @property
    def clauses(self) -> list[tuple[str, str]]:
        """Each word, with what stands in brackets after it. The construct's words come first."""
        found: list[tuple[str, str]] = []
        for part in outer_parts(self.text):
            if part.startswith("(") and found:
                found[-1] = (found[-1][0], part[1:-1])
            elif part != ",":
                found.append((part, ""))
        return found


def directives(text: str) -> Iterator[Directive]:
    file, line, counted = "", 1, 0
    for found in _MARKER_OR_DIRECTIVE.finditer(text):
        if found["line"]:
            file, line, counted = _unescaped(found["file"]), int(found["line"]), found.end()
        else:
            line, counted = line + text.count("\n", counted, found.start()), found.start()
            words = (found["pragma"] or found["attribute"] or "").replace("\n", " ")
            yield Directive(words, file, line, *found.span())


def outer_parts(text: str) -> list[str]:
    """Returns the tokens, with each bracketed stretch as one."""
    return [text[start:end] for start, end in _outer_spans(text)]


def split(text: str, separator: str) -> list[str]:
    """Splits at the separators that are outside brackets and conditional expressions."""
    parts, last, conditions = [], 0, 0
    for start, end in _outer_spans(text):
        token = text[start:end]
        if token == "?" or (token == ":" and conditions):
            conditions += 1 if token == "?" else -1
        elif token == separator and not conditions:
            parts.append(text[last:start].strip())
            last = end
    return [*parts, text[last:].strip()]


def _outer_spans(text: str) -> Iterator[tuple[int, int]]:
    depth = start = 0
    for token in _TOKEN.finditer(text):
        start = start if depth else token.start()
        depth += (token[0] in _OPENING) - (token[0] in _CLOSING)
        if not depth:
            yield start, token.end()


def _unescaped(name: str) -> str:
    return name.encode("latin-1").decode("unicode_escape")

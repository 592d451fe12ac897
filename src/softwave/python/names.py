"""Finding kernels and variables by name, and reading parameter types from a mangled name."""

from __future__ import annotations

import re
from collections.abc import Collection

from softwave.codeobject.demangle import demangle
from softwave.errors import SoftwaveError

_MOST_LISTED = 8
_ANONYMOUS = "(anonymous namespace)::"


class UnknownName(SoftwaveError, KeyError):
    """A module has no kernel or variable of that name, or several."""

    __str__ = SoftwaveError.__str__  # KeyError's would put the message in quotes


def find_name(name: str, mangled_names: Collection[str], what: str) -> str:
    """Returns the mangled name for one that is mangled, or demangled far enough to be unique."""
    if name in mangled_names:
        return name
    wanted = _squeezed(name)
    matches: dict[int, list[str]] = {}
    for mangled in mangled_names:
        spellings = _spellings(demangle(mangled))
        if wanted in spellings:
            matches.setdefault(spellings.index(wanted), []).append(mangled)
    if not matches:
        from difflib import get_close_matches

        by_plain = {_spellings(demangle(mangled))[-1]: mangled for mangled in mangled_names}
        close = [by_plain[plain] for plain in get_close_matches(wanted, by_plain)]
        hint = f"did you mean {_listed(close)}?" if close else f"it has {_listed(mangled_names)}"
        raise UnknownName(f"the module has no {what} {name!r}; {hint}")
    best = matches[min(matches)]
    if len(best) > 1:
        raise UnknownName(f"{name!r} names several {what}s; choose from {_listed(best)}")
    return best[0]


def parameter_types(mangled: str) -> list[str] | None:
    """Returns the parameters' types as C++ spells them, or None for an `extern "C"` name."""
    parameters = _split(demangle(mangled))[1]
    if parameters is None:
        return None
    return _outer_parts(parameters, ",") if parameters else []


def _spellings(demangled: str) -> list[str]:
    """Returns the ways to write a name, the most exact first."""
    qualified, parameters = _split(demangled)
    local = _outer_parts(qualified, "::")[-1]
    names = [qualified, re.sub("<.*>$", "", qualified), local, local.partition("<")[0]]
    suffix = "" if parameters is None else f"({parameters})"
    return [_squeezed(text) for text in (demangled, *(name + suffix for name in names), *names)]


def _split(demangled: str) -> tuple[str, str | None]:
    """Returns the qualified name without a return type, and the text of the parameters."""
    text = demangled.replace(_ANONYMOUS, "").partition(" [clone ")[0].removeprefix("void ")
    depth = 0
    for index in reversed(range(len(text) if text.endswith(")") else 0)):
        depth += (text[index] == ")") - (text[index] == "(")
        if depth == 0:
            return text[:index], text[index + 1 : -1]
    return text, None


def _outer_parts(text: str, separator: str) -> list[str]:
    """Splits at the separators that are not inside brackets."""
    parts: list[str] = []
    depth = 0
    for piece in text.split(separator):
        if depth > 0:
            parts[-1] += separator + piece
        else:
            parts.append(piece)
        depth += sum(map(piece.count, "<([{")) - sum(map(piece.count, ">)]}"))
    return [part.strip() for part in parts]


def _squeezed(text: str) -> str:
    return "".join(text.split())


def _listed(mangled_names: Collection[str]) -> str:
    names = [demangle(name) for name in list(mangled_names)[:_MOST_LISTED]]
    more = len(mangled_names) - len(names)
    return ("; ".join(names) or "none") + (f" and {more} more" if more else "")

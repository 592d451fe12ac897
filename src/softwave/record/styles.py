"""How the text of a finding looks on a terminal."""

import os
import re
from enum import Enum
from itertools import accumulate
from typing import NamedTuple, TextIO

_LONGEST_NAME = 200
_CONTROLS = re.compile(r"[\x00-\x08\x0a-\x1f\x7f-\x9f]")


class Style(Enum):
    """Parameters of ANSI's SGR sequence, in the colours that compilers use."""

    PLAIN = ""
    STRONG = "1"
    FAINT = "2"
    ERROR = "1;31"
    FIX = "1;32"
    WARNING = "1;35"
    PLACE = "36"


class Styled(NamedTuple):
    text: str
    style: Style = Style.PLAIN

    def shown(self, *, colour: bool) -> str:
        text = _CONTROLS.sub("?", self.text)  # a program's text must not steer the terminal
        return f"\x1b[{self.style.value}m{text}\x1b[m" if colour and self.style.value else text


TextLine = list[Styled]


def wants_colour(stream: TextIO) -> bool:
    if os.environ.get("NO_COLOR"):
        return False
    return bool(os.environ.get("FORCE_COLOR")) or (
        stream.isatty() and os.environ.get("TERM") != "dumb"
    )


def abridged(name: str) -> str:
    """Leaves out the most deeply nested arguments of a C++ name, until it fits a few lines."""
    depths = list(accumulate((each in "<(") - (each in ">)") for each in name))
    text = name
    for limit in range(max(depths, default=0), 0, -1):
        if len(text) <= _LONGEST_NAME:
            break
        text = "".join(
            f"{each}..." if depth == limit else each
            for each, depth in zip(name, depths, strict=True)
            if depth < limit or (depth == limit and each in "<(")
        )
    return text

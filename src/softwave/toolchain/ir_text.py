"""What the readers and menders of LLVM's textual IR have in common."""

import re
from collections.abc import Callable

NAME = r'(?:[-\w$.]+|"[^"]*")'  # after its % or @
_FUNCTION = re.compile(r"^define .*\n(?:.*\n)*?}\n", re.MULTILINE)


def rewrite_functions(module: str, rewrite: Callable[[str], str]) -> str:
    return _FUNCTION.sub(lambda function: rewrite(function[0]), module)

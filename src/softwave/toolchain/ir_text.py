"""What the readers and rewriters of LLVM's textual IR have in common."""

import os
import re
from collections.abc import Callable

NAME = r'(?:[-\w$.]+|"[^"]*")'  # after its % or @
_ESCAPE = re.compile(rb"\\([0-9A-F]{2})")
_KERNEL = re.compile(
    rf"^define (?!available_externally)[^\n@]*\bamdgpu_kernel [^\n@]*@({NAME})\(", re.MULTILINE
)
_FUNCTION = re.compile(r"^define .*\n(?:.*\n)*?}\n", re.MULTILINE)


def unquoted(name: str) -> str:
    """Returns the text that a name or string of the IR stands for."""
    escaped = name.strip('"').replace("\\\\", "\\5C").encode()
    return os.fsdecode(_ESCAPE.sub(lambda code: bytes.fromhex(code[1].decode()), escaped))


def kernels_in(module: str) -> set[str]:
    """Returns the names of the kernels for which a module's text will give code."""
    return set(map(unquoted, _KERNEL.findall(module)))


def rewrite_functions(module: str, rewrite: Callable[[str], str]) -> str:
    return _FUNCTION.sub(lambda function: rewrite(function[0]), module)

"""What the readers and rewriters of LLVM's textual IR have in common."""

import re
from collections.abc import Callable

NAME = r'(?:[-\w$.]+|"[^"]*")'  # after its % or @
OWN = "%.softwave."  # begins the name of a value that we add: LLVM makes `%x.1` and `%.1` itself
_ESCAPE = re.compile(rb"\\([0-9A-F]{2})")
_KERNEL = re.compile(
    rf"^define (?!available_externally)[^\n@]*\bamdgpu_kernel [^\n@]*@({NAME})\(", re.MULTILINE
)
_DEFINED = re.compile(rf"@({NAME})\(")
_PUNCTUATION = re.compile(r'"[^"]*"|[][(){}<>,]')
_FUNCTION = re.compile(r"^define .*\n(?:.*\n)*?}\n", re.MULTILINE)


def unquoted(text: str) -> bytes:
    """Returns the bytes that a name or a string of the IR stands for."""
    escaped = text.strip('"').replace("\\\\", "\\5C").encode()
    return _ESCAPE.sub(lambda code: bytes.fromhex(code[1].decode()), escaped)


def symbol_of(name: str) -> str:
    """Returns a global's name as the symbol table and the back end's messages give it."""
    return unquoted(name).decode(errors="replace")


def kernels_in(module: str) -> set[str]:
    """Returns the names of the kernels for which a module's text will give code."""
    return set(map(symbol_of, _KERNEL.findall(module)))


def functions_in(module: str) -> dict[str, str]:
    """Returns the text of each function that a module defines, by its name."""
    return {
        symbol_of(_DEFINED.findall(text, 0, text.index("\n"))[0]): text
        for text in _FUNCTION.findall(module)
    }


def rewrite_functions(module: str, rewrite: Callable[[str], str]) -> str:
    return _FUNCTION.sub(lambda function: rewrite(function[0]), module)


def split_operands(text: str) -> list[str]:
    """Splits at the commas outside brackets, up to the end or a bracket that was not opened."""
    operands, start, depth = list[str](), 0, 0
    for token in _PUNCTUATION.finditer(text):
        if token[0] in "([{<":
            depth += 1
        elif token[0] in ")]}>":
            if not depth:
                return [*operands, text[start : token.start()].strip()]
            depth -= 1
        elif token[0] == "," and not depth:
            operands.append(text[start : token.start()].strip())
            start = token.end()
    return [*operands, text[start:].strip()]

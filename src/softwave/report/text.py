"""Pieces of terminal output."""

from __future__ import annotations

from collections.abc import Sequence


def printable(text: str) -> str:
    """Replaces control characters, so that a program's text cannot steer the terminal."""
    return "".join(each if each.isprintable() else "?" for each in text)


def table(rows: Sequence[Sequence[str]], align: str) -> list[str]:
    """Lays rows out in columns. `align` has < or > for each column."""
    rows = [list(map(printable, row)) for row in rows]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    layout = "  ".join(f"{{:{side}{width}}}" for side, width in zip(align, widths, strict=True))
    return [layout.format(*row).rstrip() for row in rows]


def duration(nanoseconds: float) -> str:
    for unit, size in (("s", 1e9), ("ms", 1e6), ("us", 1e3)):
        if abs(nanoseconds) >= size * 0.9995:
            return f"{nanoseconds / size:,.{2 if abs(nanoseconds) < 100 * size else 0}f} {unit}"
    return f"{nanoseconds:.0f} ns"


def base_name(kernel: str) -> str:
    """Strips a name of its return type, namespaces, template arguments and parameters."""
    depth, outside = 0, ""
    for each in kernel.replace("(anonymous namespace)", ""):
        depth += (each in "<(") - (each in ">)")
        if not depth and each not in ">)":
            outside += each
    words = outside.replace("::", " ").split()
    return words[-1] if words else kernel


def without_parameters(kernel: str) -> str:
    """Strips a name of its parameters. Template arguments stay, to tell kernels apart."""
    name = kernel.partition(" [clone ")[0].removeprefix("void ")
    name = name.replace("(anonymous namespace)::", "")
    depth = 0
    for index in range(len(name) - 1, 0, -1) if name.endswith(")") else ():
        depth += (name[index] == ")") - (name[index] == "(")
        if not depth:
            return name[:index]
    return name


def short_name(kernel: str, width: int = 44) -> str:
    name = without_parameters(kernel)
    tail = width // 3  # which tells instances of a template, and OpenMP's regions, apart
    return name if len(name) <= width else f"{name[: width - 3 - tail]}...{name[-tail:]}"

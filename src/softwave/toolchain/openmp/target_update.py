"""Turns a `target update` of a section with gaps into a loop over its contiguous pieces.

LLVM 19 ignores strides, takes a row of unknown length for a whole one, and misplaces the pieces of
the sections that it knows to have gaps.
"""

from collections.abc import Callable, Sequence
from functools import partial

from softwave.toolchain.openmp.directives import Directive, directives, outer_parts, split

_Subscript = list[str]  # an index alone, or a section's lower bound, length and perhaps stride


def with_contiguous_updates(text: str) -> str:
    """Returns preprocessed text with each `target update` that may have gaps rewritten."""
    for directive in reversed(list(directives(text))):
        if block := _as_block(directive):
            next_line = directive.line + text.count("\n", directive.start, directive.end)
            text = f"{text[: directive.start]}{block}\n#line {next_line}\n{text[directive.end :]}"
    return text


def _as_block(directive: Directive) -> str:
    clauses = directive.clauses
    if clauses[:2] != [("target", ""), ("update", "")]:
        return ""
    motions = [clause for clause in clauses if clause[0] in ("to", "from")]
    others = [clause for clause in clauses if clause not in motions]
    common = " ".join(f"{name}({value})" if value else name for name, value in others)

    def update(opening: str, item: str) -> str:
        return f"\n#line {directive.line}\n#pragma omp {common} {opening}{item})\n"

    statements, has_gaps = [], False
    for direction, value in motions:
        *modifiers, items = split(value, ":")
        transfer = partial(update, f"{direction}({''.join(f'{each}: ' for each in modifiers)}")
        for item in split(items, ","):
            array, subscripts = _subscripted(item)
            has_gaps |= _may_have_gaps(subscripts)
            statements.append(_transfers(array, subscripts, transfer))
    return f"{{{''.join(statements)}}}" if has_gaps else ""


def _subscripted(item: str) -> tuple[str, list[_Subscript]]:
    subscripts: list[_Subscript] = []
    while (parts := outer_parts(item)) and parts[-1].startswith("["):
        subscripts.insert(0, split(parts[-1][1:-1], ":"))
        item = item.removesuffix(parts[-1]).rstrip()
    return item, subscripts


def _bounds(section: _Subscript) -> tuple[str, str, str]:
    lower, length, stride = [*section, ""][:3]
    return lower or "0", length, stride or "1"


def _may_have_gaps(subscripts: Sequence[_Subscript]) -> bool:
    sections = [place for place, each in enumerate(subscripts) if len(each) > 1]
    is_strided = any(_bounds(subscripts[place])[2] != "1" for place in sections)
    return is_strided or (bool(sections) and sections[0] < len(subscripts) - 1)


def _transfers(array: str, subscripts: Sequence[_Subscript], transfer: Callable[[str], str]) -> str:
    if not subscripts:
        return transfer(array)
    first, *rest = subscripts
    if len(first) == 1:
        return _transfers(f"{array}[{first[0]}]", rest, transfer)
    lower, length, stride = _bounds(first)
    length = length or f"({_extent(array)} - ({lower}) + ({stride}) - 1) / ({stride})"
    at_once = transfer(f"{array}[{lower} : {length}]")
    if not _may_have_gaps(subscripts):
        return at_once
    tests, row = [f"({stride}) == 1", f"({length}) > 0"], f"{array}[{lower}]"
    for inner in rest:
        tests.append(_is_whole(row, inner))
        row += "[0]"
    index = f"__softwave_{len(rest)}"
    piece = _transfers(f"{array}[({lower}) + {index} * ({stride})]", rest, transfer)
    return (
        f"if ({' && '.join(tests)}) {{{at_once}}} else "
        f"{{long {index}; for ({index} = 0; {index} < (long)({length}); {index}++) {{{piece}}}}}"
    )


def _extent(array: str) -> str:
    return f"(long)(sizeof({array}) / (sizeof({array}[0])))"


def _is_whole(row: str, subscript: _Subscript) -> str:
    """Returns a C test that the row is an array, not a pointer, and the subscript is all of it."""
    if len(subscript) == 1:
        return "(0)"
    lower, length, stride = _bounds(subscript)
    tests = [f"({lower}) == 0", f"({stride}) == 1"]
    tests += [f"(long)({length}) == {_extent(row)}"] if length else []
    return " && ".join([*tests, f"(const volatile void *)&{row} == &{row}[0]"])

"""Shrinks a failing program, by steps that keep it free of races and undefined behaviour."""

import re
from collections.abc import Callable, Iterator

from tests.programs.syntax import STATEMENT, Node, Program, node


def reduce(program: Program, fails: Callable[[Program], bool]) -> Program:
    """Changes the program's tree in place. `fails` must be false for one that does not compile."""
    for launch in program.launches if len(program.launches) > 1 else ():
        if fails(single := program._replace(launches=[launch])):
            program = single
            break
    # Statements go first: each takes many expressions with it.
    for statements in (True, False):
        while _shrink(program, fails, statements):
            pass
    return program


def _shrink(program: Program, fails: Callable[[Program], bool], statements: bool) -> bool:
    def visit(at: Node) -> bool:
        before, changed = (at.template, at.children), False
        if statements == (at.kind == STATEMENT) or (not statements and at.declares):
            for simpler in _simpler(at, str(program.tree)):
                at.template, at.children = simpler.template, simpler.children
                if changed := fails(program):
                    break
                at.template, at.children = before
        # Later statements go before the declarations that they use.
        return sum(map(visit, reversed(at.children)), changed) > 0

    return visit(program.tree)


def _simpler(at: Node, source: str) -> Iterator[Node]:
    if at.kind == STATEMENT:
        name = re.compile(rf"\b{at.declares}\b")
        in_use = at.declares and len(name.findall(source)) > len(name.findall(str(at)))
        if at.template != ";" and not in_use:
            yield node(STATEMENT, ";")
        if at.template.startswith("if (@) @"):
            yield from at.children[1:]
    elif at.kind:
        if at.template != (one := f"({at.kind})1"):
            yield node(at.kind, one)
        yield from (child for child in at.children if child.kind == at.kind)

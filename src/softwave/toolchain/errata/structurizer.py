"""Keeps LLVM 22's structurizer from giving one path's value to another.

The pass hoists an instruction that costs nothing, such as a truncation, out of a block that hands
it to a phi. That is right for a plain if and else. Where more paths meet, as after a `switch`, they
can get the value too, or lose it. An instruction with an operand from its own block is never
hoisted, so a `freeze`, which costs nothing either, stands in for each one at risk.

Earlier passes make such instructions and would remove the `freeze`, so this reads and edits the IR
as it is shortly before the structurizer.
"""

import re
import textwrap
from collections import defaultdict
from collections.abc import Iterator

from softwave.errors import SetupError
from softwave.toolchain.ir_text import NAME, OWN, kernels_in, rewrite_functions

# The last pass before the structurizer that clang knows by name.
_PASS = "amdgpu-unify-divergent-exit-nodes"
DUMP, STOP, RESUME = (f"-{verb}-after={_PASS}" for verb in ("print", "stop", "start"))

_FAST_MATH = "fast|nnan|ninf|nsz|arcp|contract|afn|reassoc"
_DUMPED = re.compile(rf"^\*\*\* IR Dump After .*\({_PASS}\) .*\n(?:.*\n)*?}}\n", re.MULTILINE)
_LABEL = re.compile(rf"^({NAME}):", re.MULTILINE)
_DEFINITION = re.compile(rf"^  (%{NAME}) = (.*)", re.MULTILINE)
_PHI = re.compile(rf"^  %{NAME} = phi (?:(?:{_FAST_MATH}) )*(.+?) (\[ .*)", re.MULTILINE)
_INCOMING = re.compile(rf"\[ (%{NAME}), %({NAME}) \]")
_BRANCH = re.compile(rf"^  br (?:i1 .*?, )?label %({NAME})(?:, label %({NAME}))?", re.MULTILINE)
_MAY_BE_FREE = re.compile(
    r"trunc|[sz]ext|fpext|fptrunc|bitcast|addrspacecast|ptrto|inttoptr|freeze|fneg|getelementptr"
    r"|extract|insert|shufflevector|.*call .*@llvm\.(fabs|amdgcn\.work(item|group)\.id)"
)


def take_dumps(output: str) -> tuple[str, list[str]]:
    """Returns the back end's output without the dumps, and the dump of each function."""
    return _DUMPED.sub("", output), _DUMPED.findall(output)


def is_at_risk(module: str, dumps: list[str]) -> bool:
    """Whether the dumps that the back end printed for a module show a value at risk."""
    if not dumps and kernels_in(module):
        raise SetupError(
            f"clang printed nothing known for {DUMP}, which softwave needs to keep it from making "
            "wrong code. Remove any -mllvm flag that changes LLVM's passes, or reinstall softwave."
        )
    return any(dict(_values_at_risk(function)) for function in dumps)


def pinned(stopped: str) -> str:
    """Returns the module to resume with, from the MIR file that a stopped back end wrote."""
    module = textwrap.dedent(stopped.partition("--- |\n")[2].partition("\n...\n")[0])
    return rewrite_functions(module + "\n", _pinned)


def _pinned(function: str) -> str:
    types = dict(_values_at_risk(function))

    def pin(definition: re.Match[str]) -> str:
        value, instruction = definition.groups()
        if value not in types:
            return definition[0]
        inner = f"{OWN}pinned.{definition.start()}"
        return f"  {inner} = {instruction}\n  {value} = freeze {types[value]} {inner}"

    return _DEFINITION.sub(pin, function)


def _values_at_risk(function: str) -> Iterator[tuple[str, str]]:
    """Yields each value that the pass may wrongly hoist, with its type."""
    if " = phi " not in function:
        return
    entry, *labelled = _LABEL.split(function)
    blocks = {"": entry, **dict(zip(labelled[::2], labelled[1::2], strict=True))}
    successors: dict[str, tuple[str, ...]] = defaultdict(tuple)
    siblings = defaultdict(set)
    for label, block in blocks.items():
        for taken, other in _BRANCH.findall(block):
            successors[label] = (taken, other) if other else (taken,)
            if other:
                siblings[taken].add(other)
                siblings[other].add(taken)
    definitions = {label: dict(_DEFINITION.findall(block)) for label, block in blocks.items()}
    for merge, block in blocks.items():
        for kind, incoming in _PHI.findall(block):
            is_pair = incoming.count("[ ") == 2
            for value, source in _INCOMING.findall(incoming):
                others = siblings[source] - {merge}
                is_plain = is_pair and all(successors[each] == (merge,) for each in others)
                if is_plain or not others or successors[source] != (merge,):
                    continue
                local = definitions[source]
                instruction = local.get(value, "")
                operands = re.findall(f"%{NAME}", instruction)
                if _MAY_BE_FREE.match(instruction) and local.keys().isdisjoint(operands):
                    yield value, kind

"""Random statements, functions and kernels. Some tests rely on what certain seeds give."""

from collections.abc import Callable
from math import prod
from random import Random
from typing import NamedTuple

from tests.programs.expressions import Expressions
from tests.programs.syntax import (
    FLOATS,
    INTEGERS,
    STATEMENT,
    Array,
    Launch,
    Node,
    Program,
    Scope,
    Variable,
    node,
    sequence,
    statement,
    width,
)

_BLOCKS = (
    *((size, 1, 1) for size in (1, 31, 32, 33, 64, 64, 96, 100, 128, 256, 1024)),
    *((16, 16, 1), (8, 8, 4), (7, 3, 1), (32, 4, 1), (64, 2, 1), (48, 3, 1), (1, 40, 1), (5, 3, 7)),
)
_GRIDS = ((2, 1, 1), (3, 1, 1), (2, 2, 1), (1, 2, 2))
_MAX_THREADS = 2048
_MAX_DEPTH = 4
MAX_EXCHANGES = 4
# Each gives a thread four elements of a region that no other thread has.
_OWN_ELEMENTS = (
    "gid + @ % 4 * total",
    "gid * 4 + @ % 4",
    "gid",
    "total - 1 - gid",
    "gid * 3",
    "gid ^ 1",
    "gid - lid + (tx * ny + ty) * nz + tz",
)
_LDS_PLACES = ("lid", "lid", "n - 1 - lid", "(tx * ny + ty) * nz + tz", "(lid + few) % n")
_ATOMICS = ("add", "xor", "or", "min", "max")


class _Function(NamedTuple):
    name: str
    result: str
    parameters: tuple[str, ...]
    has_barriers: bool


Choice = Callable[[Scope], Node | tuple[Scope, Node]]


class Generator:
    def __init__(self, seed: int) -> None:
        self.name = f"program_{seed}"
        self.random = Random(seed)
        self.make = Expressions(self.random)
        self.launches = [self._launch() for _ in range(1 + (self.random.random() < 0.1))]
        self.most_threads = max(prod(launch.block) for launch in self.launches)
        self.regions = [
            (self.random.choice(INTEGERS), self.random.choice(_OWN_ELEMENTS)) for _ in range(3)
        ]
        self.atomic = (self.random.choice(INTEGERS[4:]), self.random.choice(_ATOMICS))
        self.functions: list[_Function] = []
        self.names = 0
        self.exchanges = 0
        self.budget = 0

    def program(self) -> Program:
        helpers = [self._helper() for _ in range(self.random.choice((0, 0, 0, 0, 0, 1, 1, 2)))]
        return self._kernel(helpers, together=True)

    def _kernel(self, declarations: list[Node], together: bool) -> Program:
        scope, start = self._locals(Scope(together=together), 4)
        scope, first = self._statements(scope, self.random.randrange(3, 10))
        # No barrier follows from here on, so threads may leave.
        leave = ("{ RESULT = hash; return; }", "goto done;")
        _, second = self._statements(scope._replace(together=False, exits=leave), 4)
        calls = [self._call(scope, function) for function in self.functions[-1:]]
        kernel = node(
            "",
            f"KERNEL void {self.name}(PARAMETERS) {{\nIDENTIFIERS\n"
            "u32 hash = 0, words[4] = {1, 2, 3, (u32)gid}, *lent = words;\n"
            "@@@{\n@}\ndone:;\n@RESULT = hash;\n}\n",
            *(start, first, sequence(calls), second, self._observe_all(scope)),
        )
        return Program(self.name, sequence([*declarations, kernel]), self.launches)

    def _launch(self) -> Launch:
        random = self.random
        block, grid = random.choice(_BLOCKS), random.choice(_GRIDS)
        if prod(block) * prod(grid) > _MAX_THREADS:
            grid = (2, 1, 1)
        real = random.randrange(-4000, 4000) / 64
        few = random.randrange(1, 9)
        return Launch(grid, block, (random.getrandbits(32), random.getrandbits(64), real, few))

    def _fresh(self, prefix: str) -> str:
        self.names += 1
        return f"{prefix}{self.names}"

    def _helper(self) -> Node:
        random = self.random
        name, result = self._fresh(f"{self.name}_f"), self.make.kind()
        kinds = tuple(self.make.kind() for _ in range(random.randrange(1, 4)))
        parameters = tuple(Variable(self._fresh("p"), kind) for kind in kinds)
        listed = ", ".join(f"{each.kind} {each.name}" for each in parameters)
        signature = f"(PARAMETERS, u32 &hash, u32 *lent, int level, {listed})"
        style = random.choice(("plain", "plain", "inline", "barriers", "recursive", "pointer"))
        scope = Scope(parameters, (Array("lent", "u32", 4),), depth=1, together=style == "barriers")
        if not scope.together:
            scope = scope._replace(exits=(f"return ({result})level;",))

        def define(name: str, ending: Callable[[Scope], Node]) -> Node:
            inner, body = self._statements(scope, random.randrange(2, 5), self._exchange)
            head = f"{'INLINE' if style == 'inline' else 'CALLED'} {result} {name}{signature}"
            text = f"{head} {{\nIDENTIFIERS\n@return @;\n}}"
            return statement(text, body, ending(inner), declares=name)

        def value(inner: Scope) -> Node:
            return self.make.value(result, inner)

        def recursion(inner: Scope) -> Node:
            again = f"{name}(ARGUMENTS, hash, lent, level - 1{', @' * len(kinds)})"
            operands = (self.make.value(kind, inner, 1) for kind in kinds)
            text = f"(level > 0 ? least<{result}>({again}, @) : @)"
            return node(result, text, *operands, value(inner), value(inner))

        if style == "pointer":
            table = f"DEVICE {result} (*{name}[2]){signature} = {{{name}_a, {name}_b}};"
            targets = [define(f"{name}_{letter}", value) for letter in "ab"]
            definition = sequence([*targets, statement(table, declares=name)])
            name += "[hash >> 3 & 1]"
        else:
            definition = define(name, recursion if style == "recursive" else value)
        self.functions.append(_Function(name, result, kinds, scope.together))
        return definition

    def _locals(self, scope: Scope, count: int) -> tuple[Scope, Node]:
        lines = []
        for _ in range(count):
            variable = Variable(self._fresh("v"), self.make.kind())
            start = self.make.input(variable.kind, scope, False)
            lines.append(self._declare(variable, start))
            scope = scope.adding(variable)
        return scope, sequence(lines)

    def _declare(self, variable: Variable, start: Node) -> Node:
        return statement(f"{variable.kind} {variable.name} = @;", start, declares=variable.name)

    def _statements(
        self, scope: Scope, budget: int, first: Callable[[Scope], Node] | None = None
    ) -> tuple[Scope, Node]:
        self.budget = budget
        lines = [first(scope)] if first and scope.together else []
        while self.budget > 0:
            scope, line = self._statement(scope)
            lines.append(line)
        return scope, sequence(lines)

    def _block(self, scope: Scope, **changes: object) -> Node:
        inner, lines = scope._replace(depth=scope.depth + 1, **changes), []
        for _ in range(self.random.choice((1, 2, 2, 3)) if self.budget > 0 else 1):
            inner, line = self._statement(inner)
            lines.append(line)
        lines += map(self._observe, inner.variables[len(scope.variables) :])
        return node(STATEMENT, "{\n@}\n", sequence(lines))

    def _statement(self, scope: Scope) -> tuple[Scope, Node]:
        self.budget -= 1
        weights = self._weights(scope, nests=self.budget > 0 and scope.depth < _MAX_DEPTH)
        made = self.random.choices(list(weights), list(weights.values()))[0](scope)
        return (scope, made) if isinstance(made, Node) else made

    def _weights(self, scope: Scope, nests: bool) -> dict[Choice, int]:
        callable_here = [each for each in self.functions if scope.together or not each.has_barriers]
        return {
            self._assignment: 8,
            self._store: 3,
            self._jump: 5 * bool(scope.exits and scope.depth),
            self._variable: 2,
            self._array: 1 * (len(scope.private) < 2),
            self._branch: 5 * nests,
            self._loop: 7 * nests,
            self._switch: 1 * nests,
            self._exchange: 3 * (scope.together and nests),
            self._across_lanes: 1 * scope.together,
            lambda at: self._call(at, self.random.choice(callable_here)): 2 * bool(callable_here),
        }

    def _variable(self, scope: Scope) -> tuple[Scope, Node]:
        variable = Variable(self._fresh("v"), self.make.kind(), self.random.random() < 0.35)
        start = self.make.value(variable.kind, scope, 2, variable.uniform)
        return scope.adding(variable), self._declare(variable, start)

    def _array(self, scope: Scope) -> tuple[Scope, Node]:
        array = Array(self._fresh("a"), self.make.kind(), self.random.choice((2, 4, 7, 16, 40)))
        each = self._fresh("k")
        element = self.make.value(array.kind, scope.adding(Variable(each, "i32")), 1)
        line = statement(
            f"{array.kind} {array.name}[{array.length}];\n"
            f"for (i32 {each} = 0; {each} < {array.length}; ++{each}) {array.name}[{each}] = @;",
            element,
            declares=array.name,
        )
        return scope._replace(private=(*scope.private, array)), line

    def _target(self, scope: Scope, uniform: bool = False) -> Variable:
        options = [each for each in scope.variables if not each.counter]
        return self.random.choice([each for each in options if uniform or not each.uniform])

    def _assignment(self, scope: Scope) -> Node:
        target = self._target(scope, uniform=scope.together)
        # A uniform value that only some lanes take must not be mistaken for a uniform variable.
        uniform = target.uniform or self.random.random() < 0.15
        value = self.make.value(target.kind, scope, self.random.choice((1, 2, 2)), uniform)
        operator = self.random.choice(("=", "+=" if target.kind in FLOATS else "^="))
        return statement(f"{target.name} {operator} @;", value)

    def _store(self, scope: Scope) -> Node:
        roll, make = self.random.random(), self.make
        if scope.private and roll < 0.6:
            array = self.random.choice(scope.private)
            text, kinds = f"{array.name}[@ % {array.length}] = @;", ["u32", array.kind]
        elif roll > 0.85:
            kind, operation = self.atomic
            text, kinds = f"ATOMIC({operation}, TALLIES({kind}) + @ % 8, @);", ["u32", kind]
        else:
            number = self.random.randrange(len(self.regions))
            kind, element = self.regions[number]
            operator = self.random.choice(("=", "=", "^="))
            text = f"OUT({kind}, {number})[{element}] {operator} @;"
            kinds = ["u32"] * element.count("@") + [kind]
        return statement(text, *(make.value(kind, scope, 1) for kind in kinds))

    def _jump(self, scope: Scope) -> Node:
        test = self.make.condition(scope, 1, self.random.random() < 0.1)
        last_word = [self._assignment(scope)] if self.random.random() < 0.5 else []
        jump = self.random.choice(scope.exits)
        return statement(f"if (@) {{\n@{jump}\n}}", test, sequence(last_word))

    def _branch(self, scope: Scope) -> Node:
        uniform = self.random.random() < 0.2
        test = self.make.condition(scope, 1, uniform)
        arms = [
            self._block(scope, together=scope.together and uniform)
            for _ in range(self.random.choice((1, 2)))
        ]
        return node(STATEMENT, "if (@) @" + "else @" * (len(arms) - 1), test, *arms)

    def _loop(self, scope: Scope) -> tuple[Scope, Node]:
        uniform = self.random.random() < 0.4
        together = scope.together and uniform and self.random.random() < 0.6
        counter = Variable(self._fresh("j"), "i32", together, counter=True)
        i, trips = counter.name, self.make.value("u32", scope, 1, uniform)
        exits = () if together else (*scope.exits, *("break;", "continue;") * 2)
        body = self._block(scope.adding(counter), together=together, exits=exits)
        start = f"i32 {i} = 0;\nconst i32 {i}_end = @ % {7 if scope.depth < 2 else 4};\n"
        forms = (
            f"for (; {i} < {i}_end; ++{i}) @",
            f"for ({i} = {i}_end; {i} > 0; --{i}) @",
            f"do @while (++{i} < {i}_end);",
            f"while ({i}++ < {i}_end) @",
        )
        loop = node(STATEMENT, "#pragma nounroll\n" + self.random.choice(forms), body)
        # The counter outlives the loop: each lane keeps the value that it left with.
        return scope.adding(counter), statement(start + "@", trips, loop, declares=i)

    def _switch(self, scope: Scope) -> Node:
        labels = [
            f"case {each}" for each in self.random.sample(range(6), self.random.randint(2, 4))
        ]
        endings = ("break;\n", "break;\n", "")
        arms = "".join(f"{each}: @{self.random.choice(endings)}" for each in (*labels, "default"))
        chooser = self.make.value("u32", scope, 1, self.random.random() < 0.2)
        blocks = [self._block(scope, together=False) for _ in range(len(labels) + 1)]
        return statement(f"switch (@ % 6) {{\n{arms};\n}}", chooser, *blocks)

    def _exchange(self, scope: Scope) -> Node:
        if self.exchanges == MAX_EXCHANGES:
            return statement("barrier();")
        self.exchanges += 1
        array = Array(self._fresh("s"), self.make.kind(), self.most_threads)
        text = f"{{\nSHARED {array.kind} {array.name}[{array.length}];\n"
        text += f"{array.name}[{self.random.choice(_LDS_PLACES)}] = @;\nbarrier();\n"
        parts = [self.make.value(array.kind, scope, 1)]
        if array.kind in INTEGERS and width(array.kind) >= 32 and self.random.random() < 0.5:
            operation = self.random.choice(_ATOMICS)
            text += f"if (@) ATOMIC({operation}, &{array.name}[@ % n], @);\nbarrier();\n"
            parts += [self.make.condition(scope), self.make.value("u32", scope, 0)]
            parts.append(self.make.value(array.kind, scope, 1))
        inner, target = scope._replace(shared=(*scope.shared, array)), self._target(scope)
        read = self.make.convert(target.kind, self.make.shared_read(inner))
        parts += [statement(f"{target.name} = @;", read), self._block(inner)]
        return statement(text + "@@barrier();\n}", *parts)

    def _across_lanes(self, scope: Scope) -> Node:
        target = self._target(scope)
        if self.random.random() < 0.5:
            result = node("u32", "vote(@, lid, n)", self.make.condition(scope))
        else:
            operands = (self.make.value("u32", scope, 1) for _ in range(2))
            result = node("u32", "shuffle(@, @, lid, n)", *operands)
        return statement(f"{target.name} = @;", self.make.convert(target.kind, result))

    def _call(self, scope: Scope, function: _Function) -> Node:
        target = self._target(scope)
        lent = self.random.choice(("lent", "lent", "OWN_WORDS", "(@ ? lent : OWN_WORDS)"))
        parts = [self.make.condition(scope, 0)] * lent.count("@")
        parts += [self.make.value(kind, scope, 1) for kind in ("u32", *function.parameters)]
        text = f"{function.name}(ARGUMENTS, hash, {lent}, @ % 3{', @' * len(function.parameters)})"
        result = self.make.convert(target.kind, node(function.result, text, *parts))
        return statement(f"{target.name} = @;", result)

    def _observe(self, variable: Variable) -> Node:
        return statement(f"hash = hash * 33 + digest({variable.name});")

    def _observe_all(self, scope: Scope) -> Node:
        lines = [self._observe(each) for each in scope.variables if self.random.random() < 0.85]
        for array in (*scope.private, *[Array("words", "u32", 4)] * bool(self.functions)):
            lines.append(self._observe(Variable(f"{array.name}[hash % {array.length}]", "")))
        return sequence(lines)

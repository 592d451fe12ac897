"""Random programs with the shapes of real kernels, for which the translator has fast paths.

They add to the general statements: workgroups smaller than a wave, a lane that works alone, loops
that end on what they load, records, reductions across lanes, small callees and assertions.
"""

from math import prod
from random import Random
from string import Template
from typing import NamedTuple

from tests.programs.expressions import Expressions
from tests.programs.statements import MAX_EXCHANGES, Choice, Generator
from tests.programs.syntax import (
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

_SMALL_BLOCKS = (
    *((size, 1, 1) for size in (1, 2, 3, 4, 8, 8, 12, 16, 16, 32)),
    *((4, 4, 1), (4, 4, 1), (2, 2, 2), (3, 5, 1), (8, 2, 1), (1, 8, 1)),
)
_LARGE_BLOCKS = (
    *((size, 1, 1) for size in (33, 48, 64, 64, 70, 100, 128, 128, 256)),
    *((32, 4, 1), (16, 8, 1), (64, 2, 1), (9, 9, 1)),
)
# Keeps an affine index of the largest record inside its table.
_MAX_THREADS = 640
_FEW_LANES = ("lid == 0", "tx == 0", "lid == n - 1", "lid == few", "lid < 3", "(lid & 31) == 0")
_PERMUTATIONS = ("gid", "gid", "gid", "total - 1 - gid", "gid * 7919 % total", "(u64)gid")
RECORD_REGION, _OWN_BYTES, _MAX_RECORD_BYTES = 2, 32, 48
_UPDATES = {
    "add": "(u64)old + operand",
    "xor": "old ^ operand",
    "or": "old | operand",
    "min": "least(old, operand)",
    "max": "greatest(old, operand)",
}
_INDICES = (
    "gid / few",
    "gid % few * 9 + gid / few",
    "gid / nx % ny",
    "(u32)X % (u32)total",
    "(X + 9 * total) % total",
    "X / (i32)(tx % 5 + 1)",
    "clamp(X, 0, total - 1)",
    "clamp(X, -few, 50)",
    "(u64)(u32)gid * few",
    "(i64)X * 3",
)
# T is the type. W is a value of any exponent, which may be denormal.
_DIVISIONS = (
    *("@ / @", "(T)1 / @", "W / W", "W / @", "@ / W", "(T)1 / W"),
    *("__builtin_elementwise_sqrt(@)", "__builtin_elementwise_sqrt(W)"),
    "@ / __builtin_elementwise_sqrt(__builtin_elementwise_abs(W))",
)
# Each defines $F, which returns a $T. $P is its parameters: a u32 k, and then those named in $A.
_CALLEES = (
    "CALLED $T $F($P) { return @; }",
    """CALLED $T $F($P) {
    for (; k & 3; k >>= 2) if (digest(@) & 4) return @;
    return @;
    }""",
    """CALLED $T $F($P) {
    if (k % 4 == 0) return @;
    const $T first = $F(k - 1, $A);
    return digest(first) & 1 ? greatest<$T>(first, @) : least<$T>($F(k % 4 / 2, $A), @);
    }""",
    """CALLED $T ${F}_0($P) { return @; }
    CALLED $T ${F}_1($P) { return @; }
    CALLED $T ${F}_2($P) { return @; }
    DEVICE $T (*${F}_table[3])($P) = {${F}_0, ${F}_1, ${F}_2};
    INLINE $T $F($P) { return ${F}_table[k % 3](k, $A); }""",
    """struct ${F}_base { $T own; DEVICE virtual $T f($P) const { return @; } };
    struct ${F}_derived : ${F}_base { DEVICE $T f($P) const { return least<$T>(own, @); } };
    CALLED $T ${F}_on(const ${F}_base &object, $P) { return object.f(k, $A); }
    INLINE $T $F($P) {
    ${F}_base base;
    ${F}_derived derived;
    derived.own = @;
    return ${F}_on(k & 1 ? base : derived, k, $A);
    }""",
    """CALLED $R ${F}_next($R r, $P) { r.m1 = r.m0; r.m0 ^= digest(@); return r; }
    INLINE $T $F($P) {
    $R r = {};
    r.m0 = k;
    r = ${F}_next(r, k, $A);
    k = r.m0 ^ r.m1 >> 1;
    return @;
    }""",
)


class _Record(NamedTuple):
    name: str
    fields: list[str]  # their types; there is no padding, so a whole copy is defined


class _Callee(NamedTuple):
    """A function with no side effects, so expressions may call it."""

    name: str
    result: str
    parameters: tuple[str, ...]


class _Arithmetic(Expressions):
    """Expressions of variables alone, for functions that lack the kernel's parameters."""

    def _leaf(self, kind: str, scope: Scope, uniform: bool) -> Node:
        if self.random.random() < 0.15:
            return self._literal(kind)
        chosen = self.random.choice(scope.variables)
        return self.convert(kind, node(chosen.kind, chosen.name))

    def _load(self, kind: str, scope: Scope, depth: int, uniform: bool) -> Node:
        return self._leaf(kind, scope, uniform)

    def condition(self, scope: Scope, depth: int = 1, uniform: bool = False) -> Node:
        return super().condition(scope, depth, uniform=True)  # which names no thread's index


class _ShapedExpressions(Expressions):
    def __init__(self, random: Random) -> None:
        super().__init__(random)
        self.callees: list[_Callee] = []

    def value(self, kind: str, scope: Scope, depth: int = 2, uniform: bool = False) -> Node:
        roll = self.random.random() if depth > 0 else 1
        if roll < 0.06:
            return self.convert(kind, self.division(self.real(), scope, depth, uniform))
        if roll < 0.16 and self.callees:
            callee = self.random.choice(self.callees)
            operands = (self.value(each, scope, depth - 1, uniform) for each in callee.parameters)
            call = f"{callee.name}({', '.join('@' * len(callee.parameters))})"
            return self.convert(kind, node(callee.result, call, *operands))
        if 0.16 < roll < 0.17:
            return self.convert(kind, node("u32", f"first_lane({self.affine(Scope(), True)})"))
        return super().value(kind, scope, depth, uniform)

    def real(self) -> str:
        return self.random.choice(("f32", "f64", "f64"))

    def division(self, kind: str, scope: Scope, depth: int, uniform: bool = False) -> Node:
        form, word = self.random.choice(_DIVISIONS), f"u{width(kind)}"
        operands = [
            self.value(kind, scope, depth - 1, uniform)
            if mark == "@"
            else node(kind, f"from_bits<{kind}>(@)", self.input(word, scope, uniform))
            for mark in form
            if mark in "@W"
        ]
        return node(kind, f"({form.replace('W', '@').replace('T', kind)})", *operands)

    def index(self, scope: Scope) -> str:
        return self.random.choice(_INDICES).replace("X", self.affine(scope))

    def input(self, kind: str, scope: Scope, uniform: bool, anywhere: Node | None = None) -> Node:
        if uniform or self.random.random() < 0.75:
            return super().input(kind, scope, uniform, anywhere)
        return node(kind, f"IN({kind})[{self.index(scope)}]")


class ShapeGenerator(Generator):
    make: _ShapedExpressions

    def __init__(self, seed: int) -> None:
        super().__init__(seed)
        self.make = _ShapedExpressions(self.random)
        self.arithmetic = _Arithmetic(self.random)
        del self.regions[RECORD_REGION:]
        self.regions[0] = (self.regions[0][0], self.random.choice(_PERMUTATIONS))
        self.records = [self._record(_OWN_BYTES), self._record(_MAX_RECORD_BYTES)]
        self.own_record = self.random.choice(_PERMUTATIONS)
        # Several fast paths need a kernel with none of these, so each is left out of many.
        self.has_barriers, self.has_calls, self.has_assertions = (
            self.random.random() < share for share in (0.5, 0.4, 0.25)
        )

    def program(self) -> Program:
        declarations = []
        for record in self.records:
            fields = "".join(f"{kind} m{i}; " for i, kind in enumerate(record.fields))
            declarations.append(node("", f"struct {record.name} {{ {fields}}};\n"))
        if self.has_calls:
            declarations += [self._callee() for _ in range(self.random.choice((1, 2, 3)))]
            declarations += [self._helper() for _ in range(self.random.choice((0, 0, 1)))]
        if not self.has_barriers:
            self.functions = [each for each in self.functions if not each.has_barriers]
        return self._kernel(declarations, together=self.has_barriers)

    def _launch(self) -> Launch:
        block = self.random.choice(self.random.choice((_SMALL_BLOCKS, _LARGE_BLOCKS)))
        groups = self.random.randint(2, min(70, _MAX_THREADS // prod(block)))
        grids = [(groups, 1, 1)] * 3 + [(groups // 2, 2, 1), (max(groups // 6, 1), 3, 2)]
        grid = self.random.choice([g for g in grids if prod(g) * prod(block) <= _MAX_THREADS])
        return super()._launch()._replace(grid=grid, block=block)

    def _weights(self, scope: Scope, nests: bool) -> dict[Choice, int]:
        has_lds = scope.together and self.exchanges < MAX_EXCHANGES
        return super()._weights(scope, nests) | {
            self._loop: 3 * nests,
            self._array: 2 * (len(scope.private) < 2),
            self._few_lanes: 3 * (nests and scope.depth < 2),
            self._walk: 4 * nests,
            self._bisection: 1 * nests,
            self._bytes: 3 * (nests and scope.depth < 3),
            self._row: 2 * nests,
            self._load_record: 4,
            self._store_record: 3,
            self._divisions: 2,
            self._atomic: 2,
            self._assertion: 20 * (self.has_assertions and scope.depth > 0),
            self._exchange: 9 * (scope.together and nests),
            self._serial_scan: 9 * has_lds,
            self._butterfly: 12 * scope.together,
            self._divergent_vote: 7 * scope.together,
        }

    def _record(self, most_bytes: int) -> _Record:
        kinds = self.random.choice((INTEGERS, INTEGERS, ("u32",), ("u64",), ("u8", "i8", "u16")))
        fields, size = [], 0
        for _ in range(self.random.randint(2, 10)):
            kind = self.random.choice(kinds)
            padding = -size % (width(kind) // 8)
            if size + padding + width(kind) // 8 <= most_bytes:
                fields += ["u8"] * padding + [kind]
                size += padding + width(kind) // 8
        fields += ["u8"] * (-size % (max(map(width, fields)) // 8))
        return _Record(self._fresh(f"{self.name}_R"), fields)

    def _callee(self) -> Node:
        name, result = self._fresh(f"{self.name}_g"), self.make.kind()
        kinds = tuple(self.make.kind() for _ in range(self.random.randint(1, 4)))
        parameters = (Variable("k", "u32"), *(Variable(self._fresh("p"), each) for each in kinds))
        words = {
            "F": name,
            "T": result,
            "P": ", ".join(f"{each.kind} {each.name}" for each in parameters),
            "A": ", ".join(each.name for each in parameters[1:]),
            "R": self.random.choice(self.records).name,
        }
        text = Template(self.random.choice(_CALLEES)).substitute(words)
        self.make.callees.append(_Callee(name, result, ("u32", *kinds)))
        values = (self.arithmetic.value(result, Scope(parameters)) for _ in range(text.count("@")))
        return statement(text, *values, declares=name)

    def _most_trips(self, scope: Scope) -> int:
        return self.random.choice(((9, 24, 60), (5, 12, 20), (3, 5, 5))[min(scope.depth, 2)])

    def _body(self, scope: Scope, *variables: Variable) -> Node:
        """The body of a loop that lanes leave at different times."""
        inner = scope._replace(variables=(*scope.variables, *variables))
        return self._block(inner, together=False, exits=(*scope.exits, "break;", "continue;"))

    def _few_lanes(self, scope: Scope) -> Node:
        counter = Variable(self._fresh("j"), "i32", counter=True)
        j, limit = counter.name, self._most_trips(scope)
        trips = self.random.choice((str(limit), f"n % {limit}", f"few * 7 % {limit}"))
        text = f"if ({self.random.choice(_FEW_LANES)}) for (i32 {j} = 0; {j} < {trips}; ++{j}) @"
        return statement(text, self._body(scope, counter))

    def _walk(self, scope: Scope) -> tuple[Scope, Node]:
        """Follows links. A flag, and a value that is uniform inside the loop, outlive it."""
        counter = Variable(self._fresh("j"), "i32", counter=True)
        link, flag = Variable(self._fresh("v"), "u32"), Variable(self._fresh("v"), "u8")
        carried = Variable(self._fresh("v"), self.make.kind())
        j, at, limit = counter.name, link.name, self._most_trips(scope)
        in_step = Scope(tuple(each._replace(uniform=True) for each in (counter, carried)))
        follow = self.random.choice(
            (
                f"IN(u32)[({at} + {j}) & 0x3fff]",
                f"IN(u16)[(i16){at} + {j}]",
                f"in[{at} % 999 + {j}]",
            )
        )
        text = (
            f"i32 {j} = 0;\nu32 {at} = @;\nbool {flag.name} = false;\n"
            f"{carried.kind} {carried.name} = @;\n"
            f"for (; {j} < {limit} && ({at} & {self.random.choice((1, 3, 7, 15))});\n"
            f"++{j}, {at} = {follow}, {carried.name} = @) {{\n{flag.name} = @;\n@}}"
        )
        parts = (
            self.make.input("u32", scope, False),
            self.make.value(carried.kind, scope, 1, uniform=True),
            self.make.value(carried.kind, in_step, 2, uniform=True),
            self.make.condition(scope.adding(link), 0),
            self._body(scope, counter, link),
        )
        after = scope._replace(variables=(*scope.variables, counter, link, carried))
        seen = self._observe(flag)
        return after, sequence([statement(text, *parts, declares=j), seen])

    def _bisection(self, scope: Scope) -> tuple[Scope, Node]:
        found, kind = Variable(self._fresh("v"), "i32"), self.make.kind()
        low, high, middle = found.name, self._fresh("high"), self._fresh("middle")
        text = (
            f"i32 {low} = 0;\nfor (i32 {high} = @ % 3000; {high} - {low} > 1;) {{\n"
            f"const i32 {middle} = ({low} + {high}) / 2;\n"
            f"if (IN({kind})[{middle}] < @) {low} = {middle}; else {high} = {middle};\n}}"
        )
        size = self.make.value("u32", scope, 1, uniform=self.random.random() < 0.5)
        loop = statement(text, size, self.make.value(kind, scope, 0), declares=low)
        return scope.adding(found), loop

    def _bytes(self, scope: Scope) -> Node:
        """Scans a string, with an inner loop over the run of bytes that each begins."""
        random, byte = self.random, Variable(self._fresh("c"), self.random.choice(("u8", "i8")))
        counter = Variable(self._fresh("j"), "i32", counter=True)
        at, end, c, k = self._fresh("at"), self._fresh("end"), byte.name, counter.name
        inner, limit = scope._replace(depth=scope.depth + 1), self._most_trips(scope)
        leave = random.choice((*scope.exits, "break;", "break;"))
        goes_on = random.choice(
            (f"{at}[{k}] & 3", f"({at}[{k}] ^ {c}) & 6", f"{at}[{k}] > in[{k}]")
        )
        text = (
            f"for (const u8 *{at} = in + (@ & 0x3fff), *{end} = {at} + @ % {limit};"
            f" {at} < {end};) {{\n{byte.kind} {c} = *{at}++;\n"
            f"if ({c} % 8 == 1) continue;\nif ({c} % 32 == 2) {leave}\ni32 {k} = 0;\n"
            f"for (; {at} + {k} < {end} && ({goes_on}); ++{k}) @"
            f"hash = hash * 31 + {k};\n{random.choice(('', f'{at} += {k};'))}\n}}"
        )
        start, length = (self.make.input("u32", scope, False) for _ in range(2))
        return statement(text, start, length, self._body(inner, byte, counter))

    def _row(self, scope: Scope) -> Node:
        """Each run of 32 threads strides along a row, and gathers by its 64-bit indices."""
        element, i = Variable(self._fresh("v"), self.make.kind()), self._fresh("entry")
        row = self.random.choice(("bx", "gid >> 5", "bx * 8 + (lid >> 5)"))
        text = (
            f"for (i64 {i} = (IN(u64)[{row}] & 0xfff) + (lid & 31),"
            f" {i}_end = (IN(u64)[{row}] & 0xfff) + IN(u8)[{row}] % 140;"
            f" {i} < {i}_end; {i} += 32) {{\n"
            f"{element.kind} {element.name} = IN({element.kind})[IN(i64)[{i}] >> 50];\n@@}}"
        )
        return statement(text, self._observe(element), self._body(scope, element))

    def _load_record(self, scope: Scope) -> tuple[Scope, Node]:
        record, name = self.random.choice(self.records), self._fresh("r")
        places = ("gid", "gid", self.make.affine(scope), self.make.affine(scope), "@ & 0xfff")
        place = self.random.choice(places)
        whole = f"const {record.name} {self.random.choice(('', '&'))}{name}"
        index = [self.make.value("u32", scope, 1)] * place.count("@")
        lines = [statement(f"{whole} = IN({record.name})[{place}];", *index, declares=name)]
        for number in self._some_fields(record):
            field = Variable(f"{name}.m{number}", record.fields[number])
            lines.append(self._observe(field))
        copy = Variable(self._fresh("v"), field.kind)
        lines.append(self._declare(copy, node(field.kind, field.name)))
        return scope.adding(copy), sequence(lines)

    def _store_record(self, scope: Scope) -> Node:
        record = self.records[0]
        own = f"OUT({record.name}, {RECORD_REGION})[{self.own_record}]"
        lines = [
            statement(
                f"r.m{number} {self.random.choice(('=', '=', '^='))} @;",
                self.make.value(record.fields[number], scope, self.random.choice((0, 0, 1))),
            )
            for number in self._some_fields(record)
        ]
        source = self.random.choice((own, f"IN({record.name})[{self.make.affine(scope)}]"))
        forms = (f"auto &r = {own};\n@", f"auto r = {source};\n@{own} = r;\n")
        return statement(f"{{\n{self.random.choice(forms)}}}", sequence(lines))

    def _some_fields(self, record: _Record) -> list[int]:
        count = len(record.fields)
        chosen = self.random.choice((min(count, 12), self.random.randint(1, min(count, 4))))
        return sorted(self.random.sample(range(count), chosen))

    def _divisions(self, scope: Scope) -> tuple[Scope, Node]:
        kind, lines = self.make.real(), []
        for _ in range(self.random.randint(1, 4)):
            variable = Variable(self._fresh("v"), kind)
            quotient = self.make.division(kind, scope, 2)
            lines += [self._declare(variable, quotient), self._observe(variable)]
            scope = scope.adding(variable)
        return scope, sequence(lines)

    def _atomic(self, scope: Scope) -> Node:
        kind, operation = self.atomic
        if self.random.random() < 0.5:
            own = f"hash += ATOMIC({operation}, OWN_WORDS + @ % 4, @);"
            return statement(own, *(self.make.value("u32", scope, 1) for _ in range(2)))
        text = f"BY_COMPARE_AND_SWAP({kind}, TALLIES({kind}) + @ % 8, (@), {_UPDATES[operation]})"
        place = node("u32", "(@)", self.make.value("u32", scope, 0))
        return statement(text, place, self.make.value(kind, scope, 1))

    def _assertion(self, scope: Scope) -> Node:
        """It always holds, which the compiler cannot know."""
        ending = self.random.choice(('fail("assertion", out);', "__builtin_trap();"))
        return statement(f"if ((@ >> 1) + few == 0) {ending}", self.make.value("u32", scope, 1))

    def _serial_scan(self, scope: Scope) -> Node:
        """One thread scans an array in LDS while the rest wait."""
        self.exchanges += 1
        array = Array(self._fresh("s"), self.make.kind(), self.most_threads)
        total, element = (Variable(self._fresh("v"), array.kind) for _ in range(2))
        s, target = array.name, self._target(scope)
        text = (
            f"{{\nSHARED {array.kind} {s}[{array.length}];\n{s}[lid] = @;\nbarrier();\n"
            f"if (lid == {self.random.choice(('0', '0', 'n - 1', 'few % n'))}) {{\n"
            f"{array.kind} {total.name} = @;\nfor (i32 k = 0; k < n; ++k) {{\n"
            f"const {array.kind} {element.name} = {s}[k];\n{s}[k] = {total.name};\n"
            f"{total.name} = @;\n}}\n}}\nbarrier();\n{target.name} = @;\nbarrier();\n}}"
        )
        read = self.make.shared_read(scope._replace(shared=(array,)))
        return statement(
            text,
            *(self.make.value(array.kind, scope, depth) for depth in (1, 0)),
            self.arithmetic.value(array.kind, Scope((total, element))),
            self.make.convert(target.kind, read),
        )

    def _butterfly(self, scope: Scope) -> Node:
        """A reduction by shuffles, whose result one lane in 32 may add to a tally."""
        kind, operation = self.atomic
        partner = self.random.choice(("lid ^ m", "lid + m", "lid - m"))
        text = (
            f"{{\nu32 x = @;\nfor (i32 m = {self.random.choice((16, 16, 4))}; m; m >>= 1) "
            f"x {self.random.choice('+^')}= shuffle(x, {partner}, lid, n);\n@@}}"
        )
        tally = f"if ((lid & 31) == 0) ATOMIC({operation}, TALLIES({kind}), ({kind})x);"
        endings = (statement(tally), statement("hash += x;"), node(STATEMENT, ";"))
        return statement(text, self.make.value("u32", scope, 1), *self.random.sample(endings, 2))

    def _divergent_vote(self, scope: Scope) -> Node:
        tests = (self.make.condition(scope) for _ in range(2))
        return statement("hash += vote_among(@, @, lid, n);", *tests)

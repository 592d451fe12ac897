"""Random programs whose threads work along rows: of private arrays, and of their own in memory.

Compilers keep arrays of these sizes in registers, and the loops over them are nested, ragged and
left early. A thread's row in memory is as long as every other's, or ragged, or a column.
"""

from tests.programs.shapes import RECORD_REGION, ShapeGenerator
from tests.programs.statements import Choice
from tests.programs.syntax import (
    INTEGERS,
    Array,
    Node,
    Scope,
    Variable,
    node,
    sequence,
    statement,
    width,
)

_ELEMENTS = ("u8", "u8", "i8", "i16", "u16", "i32", "i32", "u32", "f32", "f32", "f64", "u64")
_LENGTHS = (8, 9, 12, 16, 16, 17, 20, 24, 32, 32, 33, 48)
_ROW_BYTES = 32
# The first element, the length and the step. L is the most that a row may have.
_ROWS = (
    ("gid * L", "L", "1"),
    ("(i64)(total - 1 - gid) * L", "IN(u8)[gid] % (L + 1)", "1"),
    ("gid * (L / 2) + in[gid] % (L / 2)", "L / 2 + in[gid + 1] % (L / 2) - in[gid] % (L / 2)", "1"),
    ("gid", "L - few % 3", "total"),
)
# R(k) is an element of the row, and x is the one at j. Each hole is a value, but a `?` a condition.
_ROW_LOOPS = (
    "R(j) = @;",
    "if (?) R(j) = @;",
    "if (?) R(kept++) = @;",
    "R(j) = @;\nif (?) break;",
    "if (j > 0 && R(j - 1) > x) R(j) = R(j - 1), R(j - 1) = @;",
    "while (j + 1 < length && (R(j + 1) ^ x) & 1) ++j;\nR(kept++) = @;",
)


class RowGenerator(ShapeGenerator):
    def __init__(self, seed: int) -> None:
        super().__init__(seed)
        self.has_barriers &= self.random.random() < 0.3
        self.has_calls = False
        self.row_kind, self.row = self.random.choice(INTEGERS), self.random.choice(_ROWS)

    def _locals(self, scope: Scope, count: int) -> tuple[Scope, Node]:
        scope, variables = super()._locals(scope, count)
        lines = [variables]
        for _ in range(self.random.choice((0, 1, 1, 1, 2, 2))):
            scope, line = self._array(scope)
            lines.append(line)
        return scope, sequence(lines)

    def _weights(self, scope: Scope, nests: bool) -> dict[Choice, int]:
        has_array = bool(scope.private)
        return super()._weights(scope, nests) | {
            self._store_record: 0,  # the rows have its region
            self._array: 0,
            self._store: 8,
            self._recurrence: 30 * has_array,
            self._histogram: 12 * has_array,
            self._insertion: 12 * has_array,
            self._along_row: 25,
            self._neighbours: 12,
        }

    def _observe_all(self, scope: Scope) -> Node:
        lines = [super()._observe_all(scope)]
        for array in (each for each in scope.private if self.random.random() < 0.7):
            pragma = self.random.choice(("nounroll", "unroll"))
            head = f"#pragma {pragma}\nfor (i32 k = 0; k < {array.length}; ++k) @"
            lines.append(statement(head, self._observe(Variable(f"{array.name}[k]", ""))))
        return sequence(lines)

    def _array(self, scope: Scope) -> tuple[Scope, Node]:
        array = Array(self._fresh("a"), self.random.choice(_ELEMENTS), self.random.choice(_LENGTHS))
        head = f"{array.kind} {array.name}[{array.length}]"
        if self.random.random() < 0.3:
            line = statement(f"{head} = {{}};", declares=array.name)
        else:
            loop = f"for (i32 k = 0; k < {array.length}; ++k) {array.name}[k] = @;"
            element = self.make.value(array.kind, scope.adding(Variable("k", "i32")), 1)
            line = statement(f"{head};\n#pragma nounroll\n{loop}", element, declares=array.name)
        return scope._replace(private=(*scope.private, array)), line

    def _count(self, scope: Scope, most: int) -> Node:
        """Returns a number up to `most`, which may be uniform."""
        value = self.make.value("u32", scope, 0, uniform=self.random.random() < 0.4)
        return node("", f"(i32)(@ % {most + 1})", value)

    def _mixed(self, kind: str, scope: Scope, *variables: Variable) -> Node:
        """Returns a value that these variables are likely to have a part in."""
        others = self.random.sample(scope.variables, 1)
        return self.arithmetic.value(kind, Scope((*variables, *others)))

    def _recurrence(self, scope: Scope) -> Node:
        """Dynamic programming: each element depends on its neighbour and on its own last value."""
        arrays = self.random.sample(scope.private, self.random.randint(1, len(scope.private)))
        byte, lines = Variable("letter", "u8"), []
        for array in arrays:
            a, kind = array.name, array.kind
            names = [Variable(name, kind) for name in (f"{a}[j]", f"{a}[j - 1]", f"{a}[0]")]
            guard = self.random.choice(("", "", "if (letter & 3) "))
            value = self._mixed(kind, scope, *names, byte, Variable("last", arrays[0].kind))
            lines.append(statement(f"{guard}{a}[j] = @;", value))
        first, length = arrays[0], min(each.length for each in arrays)
        leave = self.random.choice(("", "", "if (letter == 7) break;"))
        text = (
            f"for (i32 round = 0, rounds = @, end = @; round < rounds; ++round) {{\n"
            f"{first.kind} last = {first.name}[0];\n{first.name}[0] = round;\n"
            f"#pragma nounroll\nfor (i32 j = 1; j < end; ++j) {{\n"
            f"const u8 letter = in[gid + round + j];\nconst auto old = {first.name}[j];\n"
            f"@last = old;\n{leave}\n}}\n}}"
        )
        return statement(text, self._count(scope, 4), self._count(scope, length), sequence(lines))

    def _histogram(self, scope: Scope) -> Node:
        array = self.random.choice(scope.private)
        bin = f"{array.name}[IN(u16)[gid + j * 5] % {array.length}]"
        fixed = Variable(f"{array.name}[{self.random.randrange(array.length)}]", array.kind)
        guard = self.random.choice(("", "if (in[gid - j] & 1) "))
        text = f"#pragma nounroll\nfor (i32 j = 0, end = @; j < end; ++j) {guard}{bin} = @;"
        value = self._mixed(array.kind, scope, Variable(bin, array.kind), fixed)
        return statement(text, self._count(scope, 20), value)

    def _insertion(self, scope: Scope) -> Node:
        """Keeps one array in order, and moves the others along with it."""
        key, *others = self.random.sample(scope.private, self.random.randint(1, len(scope.private)))
        a, length = key.name, min(each.length for each in (key, *others))
        moves = "".join(f"{each.name}[j] = {each.name}[j - 1];" for each in (key, *others))
        start = self.random.choice((f"round % {length}", f"few * 5 % {length}"))
        text = (
            f"#pragma nounroll\nfor (i32 round = 0, rounds = @; round < rounds; ++round) {{\n"
            f"const {key.kind} x = IN({key.kind})[gid + round * 3];\ni32 j = {start};\n"
            f"for (; j > 0 && {a}[j - 1] > x; --j) {{ {moves} }}\n{a}[j] = x;\n}}"
        )
        return statement(text, self._count(scope, 12))

    def _along_row(self, scope: Scope) -> Node:
        kind, most = self.row_kind, str(8 * _ROW_BYTES // width(self.row_kind))
        first, length, step = (each.replace("L", most) for each in self.row)
        body = self.random.choice(_ROW_LOOPS)
        inner = scope.adding(Variable("x", kind))
        holes = [
            self.make.condition(inner, 0)
            if mark == "?"
            else self._mixed(kind, scope, inner.variables[-1])
            for mark in body
            if mark in "?@"
        ]
        old = self.random.choice(("R(j)", f"IN({kind})[{first} + j]"))
        text = (
            f"{{\n{kind} *row = OUT({kind}, {RECORD_REGION}) + ({first});\n"
            f"auto R = [&](i32 k) -> {kind} & {{ return row[k * {step}]; }};\ni32 kept = 0;\n"
            f"for (i32 j = 0, length = {length}; j < length; ++j) {{\n"
            f"const {kind} x = {old};\n{body.replace('?', '@')}\n}}\nhash += kept;\n}}"
        )
        return statement(text, *holes)

    def _neighbours(self, scope: Scope) -> Node:
        """A few lanes follow ragged lists, and now and then store or update a tally."""
        kind, operation = self.atomic
        effect = self.random.choice(
            (
                "OWN_WORDS[other % 4] ^= e;",
                f"ATOMIC({operation}, TALLIES({kind}) + other % 8, ({kind})e);",
            )
        )
        text = (
            "if (in[gid] % @ == 0) for (i32 e = IN(u8)[gid], end = e + @; e < end; ++e) {\n"
            f"const u32 other = IN(u16)[e] & 0x3fff;\nif (in[other] & 1) {effect}\n}}"
        )
        share = node("", str(self.random.choice((1, 2, 5, 16))))
        return statement(text, share, self._count(scope, 14))

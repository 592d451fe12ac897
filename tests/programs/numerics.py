"""Random programs like numerical kernels: long formulas in f64, and small private arrays."""

from tests.programs.shapes import ShapeGenerator
from tests.programs.statements import Choice
from tests.programs.syntax import Array, Node, Scope, Variable, node, statement

# They seldom overflow, as a NaN would hide a wrong operand.
_TERMS = (
    *("@ + @", "@ - @", "@ * 0.375 + @", "__builtin_elementwise_fma(@, -0.6, @)"),
    "least<f64>(@ * @, 99.0)",
    "@ / (1.5 + __builtin_elementwise_abs(@))",
    "__builtin_elementwise_sqrt(__builtin_elementwise_abs(@ + @))",
)


class NumericalGenerator(ShapeGenerator):
    def _weights(self, scope: Scope, nests: bool) -> dict[Choice, int]:
        return super()._weights(scope, nests) | {
            self._formula: 45,
            self._branch: 12 * nests,
            self._loop: 9 * nests,
            self._jump: 14 * bool(scope.exits and scope.depth),
            self._small_array: 9 * (len(scope.private) < 2),
            self._sweep: 16 * bool(scope.private),
            self._insertion: 8 * bool(scope.private),
            self._private_records: 3,
        }

    def _locals(self, scope: Scope, count: int) -> tuple[Scope, Node]:
        scope, others = super()._locals(scope, count - 2)
        reals = [Variable(self._fresh("v"), "f64") for _ in range(3)]
        lines = (self._declare(each, self.make.input("f64", scope, False)) for each in reals)
        return scope._replace(variables=(*scope.variables, *reals)), node(
            "", "@@@@", others, *lines
        )

    def _formula(self, scope: Scope) -> Node:
        reals = [each for each in scope.variables if each.kind == "f64" and not each.uniform]

        def term(depth: int) -> Node:
            if depth:
                form = self.random.choice(_TERMS)
                return node("f64", f"({form})", term(depth - 1), term(depth - 1))
            if reals and self.random.random() < 0.85:
                return node("f64", self.random.choice(reals).name)
            return self.make.value("f64", scope, self.random.choice((0, 0, 1)))

        target = self.random.choice(reals) if reals else self._target(scope)
        value = self.make.convert(target.kind, term(self.random.choice((3, 4, 4))))
        return statement(f"{target.name} = @;", value)

    def _small_array(self, scope: Scope) -> tuple[Scope, Node]:
        """Of a size that compilers keep in registers."""
        kind = self.random.choice(("u32", "u32", "f32", "f64", "u64", "u16", "u8"))
        array = Array(self._fresh("a"), kind, self.random.choice((5, 9, 12, 16, 32)))
        a, length = array.name, array.length
        fill = f"#pragma unroll\nfor (i32 k = 0; k < {length}; ++k) {a}[k] = @;"
        text = f"{kind} {a}[{length}];\n{fill}"
        element = self.make.input(kind, scope.adding(Variable("k", "i32", counter=True)), False)
        return scope._replace(private=(*scope.private, array)), statement(text, element, declares=a)

    def _sweep(self, scope: Scope) -> Node:
        """A recurrence along an array. The index is uniform, though lanes may stop apart."""
        a, kind, length = self.random.choice(scope.private)
        operands = Scope(
            (Variable(f"{a}[k]", kind), Variable(f"{a}[k - 1]", kind), *scope.variables)
        )
        text = (
            f"#pragma nounroll\nfor (i32 k = 1, end = @ % {length}; k <= end; ++k) {{\n"
            f"if (@) {a}[k] = @;\nhash += digest({a}[k]);\n}}"
        )
        return statement(
            text,
            self.make.value("u32", scope, 1, uniform=self.random.random() < 0.6),
            self.make.condition(operands, 0),
            self.arithmetic.value(kind, operands),
        )

    def _insertion(self, scope: Scope) -> Node:
        a, kind, length = self.random.choice(scope.private)
        text = (
            f"{{\nconst {kind} key = @;\ni32 k = few * 5 % {length};\n"
            f"for (; k > 0 && {a}[k - 1] > key; --k) {a}[k] = {a}[k - 1];\n"
            f"{a}[k] = key;\nhash += digest({a}[k / 2]);\n}}"
        )
        return statement(text, self.make.value(kind, scope, 1))

    def _private_records(self, scope: Scope) -> Node:
        """Whole records move to and from scratch, at each lane's own index."""
        name, fields = self.random.choice(self.records)
        text = (
            f"{{\n{name} own[9] = {{}};\nown[@ % 9] = IN({name})[gid];\n"
            f"own[@ % 9].m0 ^= hash;\nconst {name} r = own[@ % 9];\n"
            f"hash += digest(r.m0) + 3 * digest(r.m{len(fields) - 1});\n}}"
        )
        return statement(text, *(self.make.value("u32", scope, 1) for _ in range(3)))

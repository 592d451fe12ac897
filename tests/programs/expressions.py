"""Random expressions. None has a side effect or undefined behaviour."""

from random import Random

from tests.programs.syntax import FLOATS, INTEGERS, Node, Scope, node, width

_KINDS = (*INTEGERS, *FLOATS, *("u32", "i32") * 3, "u64", "i64", "f32", "f32")
_UNIFORM_TERMS = ("bx", "by", "bz", "nx", "n", "few")
_LANE_TERMS = ("tx", "tx", "ty", "tz", "lid", "lid", "gid", "gid", "(bx * nx + tx)")
_FLOAT_LITERALS = ("0.0", "-0.0", "0.5", "1.0", "-1.0", "2.0", "4.0", "0.15915494", "3.7", "-100.3")

# T is the type, U its unsigned twin, W the unsigned type it is computed in, and M its width less 1.
_INTEGER_FORMS = (
    *(f"(W)@ {operator} (W)@" for operator in "+++--**&|^^"),
    "(W)@ * (W)@ + (W)@",
    "(W)@ << (@ & M)",
    "@ >> (@ & M)",
    "(W)@ << K",
    "@ >> K",
    "((W)@ << K) + (W)@",
    "(@ >> K) & 0x7f",
    "(W)@ & ~(W)@",
    "-(W)@",
    "@ / (K + 3)",
    "@ % (K + 3)",
    "quotient<T, K>(@, @)",
    "modulo<T, K>(@, @)",
    "high_product<T>(@, @)",
    "distance<T>(@, @)",
    "carry<U>(@, @)",
    "__builtin_elementwise_min(@, @)",
    "__builtin_elementwise_max(@, @)",
    "__builtin_elementwise_add_sat(@, @)",
    "__builtin_elementwise_sub_sat(@, @)",
    "__builtin_elementwise_bitreverse(@)",
    "__builtin_popcountg((U)@)",
    "__builtin_clzg((U)@, M + 1)",
    "__builtin_ctzg((U)@, M + 1)",
    "rotate<U>(@, @)",
    "__builtin_bswap32(@)",
    "((W)@ & 0xffffff) * ((W)@ & 0xffffff)",
)
_FLOAT_FORMS = (
    *(f"@ {operator} @" for operator in "+++--***/"),
    "-@",
    "__builtin_elementwise_abs(@)",
    "__builtin_elementwise_sqrt(__builtin_elementwise_abs(@))",
    *(f"__builtin_elementwise_{name}(@)" for name in ("floor", "ceil", "trunc", "rint")),
    "least<T>(@, @)",
    "greatest<T>(@, @)",
    "with_sign<T>(@, @)",
)
_HALVES = (
    ("u64", "(u64)@ << 32 | @", "u32", "u32"),
    ("u64", "(u64)@ * @ + @", "u32", "u32", "u64"),
    ("u64", "(@ & ~0xffffffffull) | @", "u64", "u32"),
    ("u64", "@ + ((u64)@ << 32)", "u64", "u32"),
    ("u64", "rotate<u64>(@, 32)", "u64"),
    ("i64", "(i64)@ * @", "i32", "i32"),
    ("i64", "(u64)@ + (u64)(i64)@", "i64", "i32"),
    ("u32", "@ >> 32", "u64"),
    ("i32", "@ >> 32", "i64"),
    ("u32", "(u32)@ << 16 | @", "u16", "u16"),
    ("u16", "@ >> 16", "u32"),
)


class Expressions:
    def __init__(self, random: Random) -> None:
        self.random = random

    def kind(self) -> str:
        return self.random.choice(_KINDS)

    def value(self, kind: str, scope: Scope, depth: int = 2, uniform: bool = False) -> Node:
        def child(of: str = kind) -> Node:
            return self.value(of, scope, depth - self.random.choice((1, 1, 2)), uniform)

        if depth <= 0:
            return self._leaf(kind, scope, uniform)
        roll = self.random.random()
        if roll < 0.1:
            test = self.condition(scope, depth - 1, uniform)
            return node(kind, "(@ ? @ : @)", test, child(), child())
        if roll < 0.2:
            return self.convert(kind, child(self.kind()))
        if roll < 0.32:
            return self.convert(kind, self._load(kind, scope, depth - 1, uniform))
        if roll < 0.35:
            return node(kind, f"({kind})@", self.condition(scope, depth - 1, uniform))
        if roll < 0.48 and (halves := [each for each in _HALVES if each[0] == kind]):
            _, form, *operands = self.random.choice(halves)
            return node(kind, f"({kind})({form})", *map(child, operands))
        form = self._form(kind)
        return node(kind, f"({kind})({form})", *(child() for _ in range(form.count("@"))))

    def condition(self, scope: Scope, depth: int = 1, uniform: bool = False) -> Node:
        roll = self.random.random()
        if roll < 0.2 and depth > 0:
            operator = self.random.choice(("&&", "||", "!=", "&& !"))
            parts = (self.condition(scope, depth - 1, uniform) for _ in range(2))
            return node("bool", f"(@ {operator} @)", *parts)
        if roll < 0.35 and not uniform:
            term, bound = self.random.choice(_LANE_TERMS), self.random.choice((1, 3, 16, 32, 40))
            return node("bool", f"({term} {self.random.choice(('<', '>=', '!='))} {bound})")
        if roll < 0.6:
            bits = self.value(self.random.choice(INTEGERS), scope, depth, uniform)
            mask = self.random.choice((1, 2, 3, 4, 7))
            return node("bool", f"((@ & {mask}) {self.random.choice(('==', '!='))} 0)", bits)
        kind, operator = self.kind(), self.random.choice(("<", "<", ">", "<=", ">=", "==", "!="))
        sides = (self.value(kind, scope, each, uniform) for each in (depth, 0))
        return node("bool", f"(@ {operator} @)", *sides)

    def convert(self, kind: str, source: Node) -> Node:
        if source.kind == kind:
            return source
        if source.kind in FLOATS and kind in INTEGERS:
            form = self.random.choice((f"({kind})bits(@)", f"to_integer<{kind}>(@)"))
        elif kind == "f16":
            form = (
                "(f16)opaque((f32)@)"  # the host would need a library to round a double only once
            )
        elif source.kind == f"u{width(kind)}" and kind in FLOATS and self.random.random() < 0.3:
            form = f"from_bits<{kind}>(@)"
        else:
            form = f"({kind})@"
        return node(kind, form, source)

    def affine(self, scope: Scope, uniform: bool = False) -> str:
        """An int, linear in the identifiers and counters, whose size is below 2**15."""
        terms = [*_UNIFORM_TERMS]
        for each in scope.variables:
            terms += [each.name] * 3 * (each.counter and (each.uniform or not uniform))
        text = str(self.random.choice((0, 0, 1, -1, 5, -33, 100)))
        if not uniform and self.random.random() < 0.85:
            scale = self.random.choice((1, 1, 1, 1, -1, -1, 2, 3, 4, -2))
            text += f" + {scale} * {self.random.choice(_LANE_TERMS)}"
            terms += ["ty", "ty * nx", "ty * few", "tz", "(lid >> 4)", "(lid & 7)"]
        for _ in range(self.random.randrange(3)):
            text += f" + {self.random.choice((1, 1, -1, 2, 4))} * {self.random.choice(terms)}"
        return f"({text})"

    def _form(self, kind: str) -> str:
        if kind in FLOATS:
            # The host has no fused operation on halves.
            fused = ("__builtin_elementwise_fma(@, @, @)",) * 2 * (kind != "f16")
            return self.random.choice(_FLOAT_FORMS + fused).replace("T", kind)
        bits = width(kind)
        names = {"T": kind, "U": f"u{bits}", "W": f"u{max(bits, 32)}", "M": str(bits - 1)}
        names["K"] = str(self.random.randrange(1, bits))
        return self.random.choice(_INTEGER_FORMS).translate(str.maketrans(names))

    def _leaf(self, kind: str, scope: Scope, uniform: bool) -> Node:
        usable = [each for each in scope.variables if each.uniform or not uniform]
        alike = [each for each in usable if each.kind == kind]
        roll = self.random.random()
        if roll < 0.12:
            return self._literal(kind)
        if roll < 0.2 or not usable:
            source = self.random.choice(("u32", "u64", "f32", "i32"))
            text = self.affine(scope, uniform) if source == "i32" else f"given_{source}"
            return self.convert(kind, node(source, text))
        chosen = self.random.choice(alike if alike and roll < 0.7 else usable)
        return self.convert(kind, node(chosen.kind, chosen.name))

    def _literal(self, kind: str) -> Node:
        if kind in FLOATS:
            return node(kind, f"({kind})({self.random.choice(_FLOAT_LITERALS)})")
        top = 1 << width(kind)
        edges = (1, 2, 64, 65, top - 1, top - 16, top // 2, top // 2 - 1)
        number = self.random.choice((*edges, *(self.random.randrange(top) for _ in range(4))))
        return node(kind, f"({kind}){number:#x}ull")

    def _load(self, kind: str, scope: Scope, depth: int, uniform: bool) -> Node:
        def anywhere() -> Node:
            return self.value("u32", scope, depth, uniform)

        roll = self.random.random()
        if scope.shared and roll < 0.6 and not uniform:
            return self.shared_read(scope)
        if scope.private and roll > 0.6 and not uniform:
            array = self.random.choice(scope.private)
            return node(array.kind, f"{array.name}[@ % {array.length}]", anywhere())
        return self.input(kind, scope, uniform, anywhere())

    def shared_read(self, scope: Scope) -> Node:
        array, index = self.random.choice(scope.shared), self.affine(scope)
        forms = (
            "A[n - 1 - lid]",
            "A[few % n]",
            "A[ty * nx]",
            "A[tx]",
            "A[(tx * ny + ty) * nz + tz]",
            "A[@ % n]",
            f"A[(u32){index} % n]",
            f"((u32){index} < (u32)n ? A[{index}] : A[lid])",
        )
        form = self.random.choice(forms).replace("A", array.name)
        return node(array.kind, form, *[self.value("u32", scope, 0)] * form.count("@"))

    def input(self, kind: str, scope: Scope, uniform: bool, anywhere: Node | None = None) -> Node:
        """A load from the read-only tables, which reach 2**15 elements to either side."""
        forms = (
            *["IN(T)[X]"] * 5,
            "IN(T)[(i64)X]",
            "IN(T)[(i8)X]",
            "IN(T)[(u8)X]",
            "IN(T)[X & 63]",
            "IN(T)[X / 2]",
            # Lanes that are switched off hold addresses that have wrapped.
            "((u32)X < 500u ? IN(T)[(u32)X] : (T)1)",
            "((u32)X < 500u ? AT(T, in, (u32)X) : (T)1)",
            # Byte offsets on both sides of 2**31, and sums that pass 2**32.
            "AT(T, far, middle / sizeof(T) + X)",
            "IN(T)[(i32)((middle + X) + middle)]",
            *["IN(T)[@ & 0x3fff]", "IN(T)[(i16)@]", "IN(T)[X + (i32)(@ & 1)]"] * bool(anywhere),
            *["unaligned<T>(in + X)", "(T)four_words(IN(u32) + X)"] * (kind in INTEGERS),
        )
        form = self.random.choice(forms).replace("X", self.affine(scope, uniform))
        form = form.replace("(T", f"({kind}").replace("<T>", f"<{kind}>")
        return node(kind, form, *([anywhere] if anywhere and "@" in form else []))

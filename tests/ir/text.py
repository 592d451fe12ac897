"""A textual form of the IR for tests, with Python's syntax for expressions.

    entry:
      use(n)
    loop:
      i = phi.i32.varying(entry=lane(), loop=i + 4)
      store(N + zext.i64(i), p, load.i32.lds(i, true))
      branch(any(ult(i, n)), loop, done)
    done:

A call makes the op of that name, and an operator its integer op (`>>` is `lshr`). The words after
dots give a result's type, an address space, or `varying`, `coherent` or `rare`. `attr=` gives an
attribute. A number takes its neighbour's type, or says its own as in `i64(4)`.

`load` gives the one part of what it loads. `atomic` adds. `use` keeps a value alive in all lanes.
A block ends with `jump`, `branch`, `barrier` or `end`, or else falls through. UNKNOWNS lists the
names that stand for values about which nothing is known.
"""

import ast
import struct
from collections.abc import Sequence

from softwave.ir.attributes import Fence, FloatTest, Probe, Rmw, Space
from softwave.ir.builder import Builder
from softwave.ir.graph import Access, Atomic, Block, Exit, Function, Node
from softwave.ir.inputs import GROUP_ID, LAUNCH, WAVE
from softwave.ir.launch import PRIVATE_BASE, SHARED_BASE, LaunchFacts
from softwave.ir.ops import EFFECTS, Accepts, Op
from softwave.ir.routine import define_routine
from softwave.ir.types import DOUBLE, FLOAT, HALF, INT1, INT8, INT16, INT32, INT64, VOID, Type
from softwave.ir.verifier import verify

UNKNOWNS = {
    name: (type, varying)
    for names, type, varying in [
        ("n m k", INT32, False),
        ("x y z", INT32, True),
        ("N M", INT64, False),
        ("X Y", INT64, True),
        ("c d", INT1, False),
        ("p q r", INT1, True),
        ("f g h", FLOAT, True),
    ]
    for name in names.split()
}

_TYPES = {each.name: each for each in (INT1, INT8, INT16, INT32, INT64)}
_TYPES |= {"f16": HALF, "f32": FLOAT, "f64": DOUBLE}
_FIXED_TYPES = {Accepts.VOID: VOID, Accepts.BOOL: INT1, Accepts.I32: INT32, Accepts.I64: INT64}
_OPERATORS = {
    ast.Add: Op.ADD,
    ast.Sub: Op.SUB,
    ast.Mult: Op.MUL,
    ast.FloorDiv: Op.UDIV,
    ast.BitAnd: Op.AND,
    ast.BitOr: Op.OR,
    ast.BitXor: Op.XOR,
    ast.LShift: Op.SHL,
    ast.RShift: Op.LSHR,
}
_EXITS = {"jump": Exit.JUMP, "branch": Exit.BRANCH, "barrier": Exit.BARRIER, "end": Exit.END}
_CONSTANTS = {
    "Fence": Fence,
    "FloatTest": FloatTest,
    "Probe": Probe,
    "GROUP_ID": GROUP_ID,
    "LAUNCH": LAUNCH,
    "WAVE": WAVE,
    "SHARED_BASE": SHARED_BASE,
    "PRIVATE_BASE": PRIVATE_BASE,
}
_SUM = define_routine("sum", (INT32, INT32), lambda b, args: [b.binary(Op.ADD, *args)])
_USED = len(UNKNOWNS)  # the register that `use` sets


def _words(call: ast.expr) -> list[str]:
    return ast.unparse(call.func).split(".") if isinstance(call, ast.Call) else [""]


def _type_among(words: Sequence[str]) -> Type | None:
    return next((_TYPES[word] for word in words if word in _TYPES), None)


class _Parser:
    def __init__(self, text: str, function: Function, builder: type[Builder], constants) -> None:
        self.function, self.constants = function, _CONSTANTS | constants
        self.statements: dict[str, list[ast.stmt]] = {}
        for line in filter(None, map(str.strip, text.splitlines())):
            if line.endswith(":"):
                self.statements[line[:-1]] = []
            else:
                label = next(reversed(self.statements), "entry")
                self.statements.setdefault(label, []).extend(ast.parse(line).body)
        self.blocks = {label: Block(0) for label in self.statements}
        function.set_blocks(list(self.blocks.values()))
        self.b = builder(function, function.blocks[0])
        self.names: dict[str, Node] = {}

    def parse(self) -> None:
        inputs = {}  # of each phi, by the predecessor's label
        for label, statements in self.statements.items():
            for statement in [each for each in statements if _words(each.value)[0] == "phi"]:
                statements.remove(statement)
                words = _words(statement.value)
                phi = self.function.new_node(
                    Op.PHI, _type_among(words), (), None, "varying" in words
                )
                self.blocks[label].phis.append(phi)
                self.names[statement.targets[0].id] = phi
                inputs[phi] = {each.arg: each.value for each in statement.value.keywords}
        for label in self.statements:
            self._fill(label)
            for phi, by_label in inputs.items():
                if label in by_label:  # predecessors are linked in this order too
                    phi.args += (self._node(self._value(by_label[label]), phi.type),)

    def _fill(self, label: str) -> None:
        block = self.b.block = self.blocks[label]
        for statement in self.statements[label]:
            if block_exit := _EXITS.get(_words(statement.value)[0]):
                block.exit, targets = block_exit, statement.value.args
                if block_exit is Exit.BRANCH:
                    block.condition = self._node(self._value(targets.pop(0)), INT1)
                for target in targets:
                    block.link(self.blocks[target.id])
                return
            value = self._value(statement.value)
            if isinstance(statement, ast.Assign):
                self.names[statement.targets[0].id] = value
        if block is self.function.blocks[-1]:
            block.exit = Exit.END
        else:
            block.link(self.function.blocks[block.index + 1])

    def _node(self, value: Node | float, type: Type) -> Node:
        if isinstance(value, float):
            packed = struct.pack({HALF: "<e", FLOAT: "<f", DOUBLE: "<d"}[type], value)
            value = int.from_bytes(packed, "little")
        return value if isinstance(value, Node) else self.b.const(type, value)

    def _named(self, name: str):
        if name in ("true", "false"):
            return self.b.const(INT1, name == "true")
        if name in UNKNOWNS and name not in self.names:
            (type, varying), register = UNKNOWNS[name], list(UNKNOWNS).index(name)
            self.names[name] = self.function.new_node(Op.GET, type, (), register, varying)
            self.function.blocks[0].nodes.insert(0, self.names[name])
        return self.names[name] if name in self.names else self.constants[name]

    def _value(self, tree: ast.expr) -> Node | float:
        match tree:
            case ast.Name(name):
                return self._named(name)
            case ast.UnaryOp(ast.Invert(), operand):
                return self.b.invert(self._value(operand))
            case ast.BinOp(left, operator, right):
                return self._make(
                    _OPERATORS[type(operator)], [], [*map(self._value, (left, right))]
                )
            case ast.Call(args=args, keywords=keywords):
                (name, *words), operands = _words(tree), [*map(self._value, args)]
                attr = eval(ast.unparse(keywords[0].value), self.constants) if keywords else None
                return self._call(name, words, operands, attr)
        return ast.literal_eval(tree)

    def _call(self, name: str, words: list[str], operands: list, attr) -> Node:
        if name in _TYPES:
            return self._node(*operands, _TYPES[name])
        if name == "use":
            [node] = operands
            return self.b.effect(Op.SET, node.type, node, attr=_USED, varying=True)
        if name in ("load", "store", "atomic"):
            return self._access(Op[name.upper()], words, *operands)
        if name == "lanes":
            return self.b.lanes(_type_among(words) or INT32, attr)
        return self._make(Op[name.upper()], words, operands, attr)

    def _access(self, op: Op, words: list[str], address, active: Node, *data) -> Node:
        space = next((each for each in Space if each.name.lower() in words), Space.GLOBAL)
        address = self._node(address, INT32 if space.is_local else INT64)
        data = [self._node(each, INT32) for each in data]
        bits = sum(each.type.bits for each in data) or _type_among(words).bits
        update = Atomic(_SUM, Rmw.ADD) if op is Op.ATOMIC else None
        access = Access(space, bits // 8, 0, "coherent" in words, "rare" in words, update)
        varying = op is not Op.STORE and (
            "varying" in words or address.varying or bool(update) or space is Space.SCRATCH
        )
        result = INT32 if update else VOID
        node = self.b.effect(op, result, address, active, *data, attr=access, varying=varying)
        return self.b.make(Op.PART, _type_among(words), node, attr=0) if op is Op.LOAD else node

    def _make(self, op: Op, words: list[str], operands: list, attr=None) -> Node:
        signature = op.signature
        fixed = _FIXED_TYPES | {Accepts.MASK: self.function.mask_type}
        wanted = [*signature.operands, *[signature.rest] * len(operands)][: len(operands)]
        pairs = list(zip(operands, wanted, strict=True))
        free = [each.type for each, kind in pairs if isinstance(each, Node) and kind not in fixed]
        shared = free[0] if free else _type_among(words) or INT32
        args = [self._node(each, fixed.get(kind, shared)) for each, kind in pairs]
        result = _type_among(words) or fixed.get(signature.result, shared)
        if op in EFFECTS:
            result = VOID if op is Op.PROBE and not _type_among(words) else result
            return self.b.effect(op, result, *args, attr=attr, varying="varying" in words)
        return self.b.make(op, result, *args, attr=attr)


def parse(
    text: str,
    *,
    builder: type[Builder] = Builder,
    wave_size: int = 32,
    facts: LaunchFacts | None = None,
    **constants: object,
) -> Function:
    """Returns the function, verified. `constants` are further names that the text may use."""
    function = Function(wave_size, facts or LaunchFacts(), "test")
    function.may_synchronise = lambda pc: False
    _Parser(text, function, builder, constants).parse()
    verify(function)
    return function


def _conjuncts(node: Node) -> list[Node]:
    return [*_conjuncts(node.lhs), *_conjuncts(node.rhs)] if node.op is Op.AND else [node]


def _expression(node: Node, names: dict[Node, str]) -> str:
    args = _conjuncts(node) if node.op is Op.AND else node.args
    operands = [names.get(arg) or _expression(arg, names) for arg in args]
    if node.op is Op.AND:
        operands.sort()
    elif node.op.signature.commutes:
        operands[:2] = sorted(operands[:2])
    if node.op is Op.CONST:
        return f"{node.type}({node.value:#x})"
    if node.attr is not None and node.op is not Op.SET:
        operands.append(f"attr={node.attr!r}")
    return f"{node.op.value}.{node.type}{'.varying' if node.varying else ''}({', '.join(operands)})"


def canonical(function: Function) -> list[str]:
    """Returns lines that depend on no node's number, nor on where floating nodes are listed."""
    nodes, phis = list(function.nodes()), function.phis()
    names = {
        node: list(UNKNOWNS)[node.register]
        for node in nodes
        if node.op is Op.GET and 0 <= node.register < _USED
    }
    effects = [node for node in nodes if node.op in EFFECTS and node not in names]
    names |= {node: f"effect{number}" for number, node in enumerate(effects)}
    # Phis are told apart by colour refinement: each round ranks them by their last round's text.
    names |= dict.fromkeys(phis, "phi")
    for _ in phis:
        texts = {phi: (block.index, _expression(phi, names)) for phi, block in phis.items()}
        names |= {phi: f"phi{sorted(texts.values()).index(text)}" for phi, text in texts.items()}
    lines = []
    for block in function.blocks:
        lines.append(f"block {block.index}:")
        pinned = [*sorted(block.phis, key=names.get), *filter(effects.__contains__, block.nodes)]
        lines += [f"{names[node]} = {_expression(node, names)}" for node in pinned]
        condition = block.condition
        tested = names.get(condition) or _expression(condition, names) if condition else ""
        lines.append(f"{block.exit.name} {tested} {[each.index for each in block.successors]}")
    return lines


def assert_becomes(transform, before: str, after: str, **options) -> None:
    function = parse(before, **options)
    transform(function)
    verify(function)
    got, expected = canonical(function), canonical(parse(after, **options))
    assert got == expected, "\n".join(["got:", *got, "expected:", *expected])


def assert_unchanged(transform, text: str, **options) -> None:
    assert_becomes(transform, text, text, **options)

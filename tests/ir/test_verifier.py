"""The verifier refuses each kind of broken IR. Every case damages one valid function."""

from types import SimpleNamespace

import pytest

from softwave.ir.attributes import Affine, Space
from softwave.ir.graph import Block, Exit
from softwave.ir.ops import Op
from softwave.ir.types import FLOAT, INT32, INT64
from softwave.ir.verifier import InvalidIr, verify
from tests.ir.text import parse

VALID = """
      use(lanes(attr=range(32)))
      branch(c, left, right)
    left:
      loaded = load.i32(X, p) * n
      jump(join)
    right:
      atomic(X, p, y)
    join:
      merged = phi.i32.varying(left=loaded, right=7)
      store(X, p, read_lane(merged, m))
      use(zext.i64(x))
"""
AFFINE = Affine(1, tuple(range(32)))


def valid() -> SimpleNamespace:
    """Returns the function, its blocks, and its first node of each op under that op's name."""
    function = parse(VALID)
    nodes = {node.op.value: node for node in reversed(list(function.nodes()))}
    blocks = dict(zip(("entry", "left", "right", "join"), function.blocks, strict=True))
    return SimpleNamespace(function=function, **blocks, **nodes)


def change(target, **fields) -> None:
    for name, value in fields.items():
        setattr(target, name, value)


def move(node, source: list, target: list) -> None:
    source.remove(node)
    target.append(node)


DAMAGE = {
    # Control flow
    "known at one end only": lambda f: f.join.predecessors.pop(),
    "an edge twice": lambda f: f.left.link(f.join),
    "it is at position 1": lambda f: change(f.left, index=2),
    "no earlier block leads to it": lambda f: f.function.set_blocks([*f.function.blocks, Block(0)]),
    "the entry cannot have predecessors": lambda f: f.join.link(f.entry),
    "a jump needs 1 successors": lambda f: change(f.entry, exit=Exit.JUMP),
    "a switch needs 1 successors": lambda f: change(f.entry, exit=Exit.SWITCH),
    "and each has one": lambda f: change(f.entry, condition=None),
    "its condition must be uniform": lambda f: change(f.entry, condition=f.load.active),
    "its condition cannot be i32": lambda f: change(f.entry, condition=f.mul.rhs),
    # Signatures
    "it needs 2 operands": lambda f: change(f.mul, args=f.mul.args[:1]),
    "it needs 1 operands": lambda f: change(f.zext, args=f.zext.args * 2),
    "its result cannot be float": lambda f: change(f.mul, type=FLOAT),
    "operand 1 cannot be i64": lambda f: change(f.mul, args=(f.part, f.load.address)),
    "operand 0 cannot be i32": lambda f: change(f.zext, type=INT32),
    "of the kind NONE": lambda f: change(f.mul, attr=3),
    "of the kind ACCESS": lambda f: change(f.load, attr=None),
    "outside its type or its known bits": lambda f: change(f.const, attr=1 << 32),
    "a value for each lane": lambda f: change(f.lanes, attr=(1, 2)),
    "a get has no parts": lambda f: change(f.part, args=(f.load.address,)),
    "outside what is loaded": lambda f: change(f.part, type=INT64),
    "an address in LDS cannot be i64": lambda f: change(
        f.load, attr=f.load.access._replace(space=Space.LDS)
    ),
    "an atomic has an update": lambda f: change(f.atomic, attr=f.load.access),
    "its data do not fit": lambda f: change(f.load, args=(*f.load.args, f.mul.rhs)),
    "needs a guard, a base for each run": lambda f: f.load.set_affine(AFFINE),
    "a guard or a base of the wrong type": lambda f: f.load.set_affine(
        AFFINE, f.entry.condition, f.mul.rhs
    ),
    # SSA
    "it is listed twice": lambda f: f.left.nodes.append(f.mul),
    "is not listed before it": lambda f: move(f.part, f.left.nodes, f.left.nodes),
    "it is among the phis": lambda f: move(f.zext, f.join.nodes, f.join.phis),
    "it is not among the phis": lambda f: f.join.nodes.insert(0, f.join.phis.pop()),
    "its block has 2 predecessors": lambda f: change(f.phi, args=f.phi.args[:1]),
    "the function not rebuilt": lambda f: f.function.edit(f.mul, Op.ADD, *f.mul.args),
    "it should have been removed": lambda f: change(f.mul, op=Op.COPY, args=(f.part,)),
    # Dominance, of an effect through a floating node and of a phi's operand
    "store.* needs block 1, which does not dominate": lambda f: change(
        f.read_lane, args=(f.mul, f.read_lane.rhs)
    ),
    "phi.* needs block 1, which does not dominate": lambda f: change(f.phi, args=f.phi.args[::-1]),
    # Uniformity
    "mul.* must be varying": lambda f: change(f.mul, varying=False),
    "phi.* must be varying": lambda f: change(f.phi, varying=False),
    "load.* must be varying": lambda f: change(f.load, varying=False),
    "set.* must be varying": lambda f: change(f.set, varying=False),
    "read_lane.* must be uniform": lambda f: change(f.read_lane, varying=True),
    "operand 1 must be uniform": lambda f: change(f.read_lane, args=(f.phi, f.phi)),
    "bases of an affine address must be uniform": lambda f: f.load.set_affine(
        AFFINE, f.entry.condition, f.load.address
    ),
}


@pytest.mark.parametrize("message", DAMAGE)
def test_damage_is_refused(message):
    pieces = valid()
    DAMAGE[message](pieces)
    with pytest.raises(InvalidIr, match=message):
        verify(pieces.function)


def test_an_affine_address_leaves_the_other_operands_as_they_were():
    pieces = valid()
    store, guard = pieces.store, pieces.entry.condition
    base = pieces.function.new_node(Op.CONST, INT64, (), 0)
    pieces.entry.nodes.append(base)
    before = store.args
    store.set_affine(AFFINE, guard, base)
    verify(pieces.function)
    assert (store.data, store.guard, store.bases) == ((pieces.read_lane,), guard, (base,))
    store.set_affine(None)
    assert (store.args, store.affine) == (before, None)

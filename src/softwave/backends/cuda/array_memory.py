"""Moves the private arrays that compilers keep in registers to a thread's memory, as nvcc has them.

An access at a varying index is a select for each element, and one at a uniform index a select for
every register that it could reach. In memory either is one load or store. Which values are the
array's is only a guess, and array_plans.py makes any guess right. An element that ordinary code
uses too much keeps its register and its selects, and an array that would not gain is left alone.

This works on one thread's code, after the mapping to threads, where the masks of a thread's own
branches are gone. A move is a `get` or a `set` whose register is an `Area`, and whose last operand
is a byte offset. No other thread touches those cells, and every offset lies among them.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from enum import IntEnum

from softwave.arithmetic import align_up
from softwave.backends.cuda.array_plans import ArrayAccess, Load, Plan, Step, Store, is_join
from softwave.backends.cuda.register_arrays import Indexed, indexed_accesses
from softwave.ir.flow import loops
from softwave.ir.graph import Block, Function, Node
from softwave.ir.ops import Op
from softwave.ir.types import INT1, INT32, Type

_FEWEST_CELLS = 8
_MOST_CASES = 256
_LONGEST_TUPLE = 32  # of registers that a compiler indexes; those beyond only happen to be in reach
_MOST_ARRAYS = 8
_MOST_ROUNDS = 3
_FEWEST_SHARED_CELLS = 4  # for two accesses to count as one array's
_ITERATIONS, _FEW_ITERATIONS, _COLD = 8, 2, 1 / 64  # guesses, for every loop and every cold block
# In instructions: a varying index's case, a uniform index's jump, a move, and an access in memory.
_SELECT, _JUMP, _MOVE, _ACCESS = 2, 26, 4, 8


class Area(IntEnum):
    """Where an array lies."""

    LOCAL = -1
    # Each cell is a row with an element for each thread. It spares the traffic to L2 that every
    # local store makes, and lanes with different indices do not wait for each other.
    SHARED = -2


_Array = dict[Indexed, int]  # its accesses, each with the cell of its case 0
_Placed = dict[Block, list[Node]]


def _substitute(placed: _Placed, equal: dict[Node, Node]) -> None:
    def final(node: Node) -> Node:
        while node in equal:
            node = equal[node]
        return node

    for block, nodes in placed.items():
        nodes[:] = [node for node in nodes if node not in equal]
        block.condition = block.condition and final(block.condition)
        for node in filter(None, (*block.phis, *nodes, block.condition)):
            node.args = tuple(map(final, node.args))


def _drop_masks(placed: _Placed, constants: dict[Block, dict[Node, bool]]) -> None:
    """Removes the selects that the way to their block decides."""
    equal = {
        node: node.if_true if known[node.condition] else node.if_false
        for block, known in constants.items()
        for node in placed[block]
        if node.op is Op.SELECT and node.condition in known and node.type is not INT1
    }
    _substitute(placed, equal)


def _split_edges(
    function: Function, placed: _Placed, constants: dict[Block, dict[Node, bool]]
) -> None:
    """Gives each edge from a branch to a join a block of its own."""
    blocks = []
    for block in function.blocks:
        blocks.append(block)
        for position, target in enumerate(block.successors):
            if block.successors[1:] and is_join(target):
                blocks.append(edge := Block(block.pc))
                edge.predecessors, edge.successors = [block], [target]
                edge.is_cold = block.is_cold or target.is_cold
                block.successors[position] = edge
                target.predecessors[target.predecessors.index(block)] = edge
                constants[edge] = constants.get(block, {})
    function.set_blocks(blocks)
    for block in blocks:
        placed[block] = placed.pop(block, [])


def _candidates(placed: _Placed) -> dict[Indexed, Block]:
    return {
        access: block
        for block, access in indexed_accesses(placed, _FEWEST_CELLS, varying=True)
        if (length := max(access.cases) + 1) <= _MOST_CASES
        and 2 * len(access.cases) >= len(access.possible_cases(length))
    }


def _arrays(placed: _Placed, accesses: list[Indexed]) -> list[_Array]:
    """Groups accesses whose elements are versions of the same variables, by union-find."""
    links = [pair for x in accesses if x.is_write for pair in x.otherwise.items()]
    links += ((phi, arg) for block in placed for phi in block.phis for arg in phi.args)
    parent = {version: version for version, _ in links}

    def variable(node: Node) -> Node:
        while parent.get(node, node) is not node:
            parent[node] = node = parent[parent[node]]
        return node

    for version, earlier in links:
        if earlier in parent:
            parent[variable(version)] = variable(earlier)
    arrays: list[_Array] = []
    cells: dict[Node, tuple[int, int]] = {}  # of each variable: its array's number, and its cell
    for access in sorted(accesses, key=lambda each: -len(each.cases)):
        versions = {k: x if access.is_write else y for k, (x, y) in access.cases.items()}
        variables = {variable(x): case for case, x in versions.items()}
        votes = Counter((cells[x][0], cells[x][1] - k) for x, k in variables.items() if x in cells)
        (number, base), count = votes.most_common(1)[0] if votes else ((0, 0), 0)
        if count < _FEWEST_SHARED_CELLS:
            number, base = len(arrays), 0
            arrays.append({})
        arrays[number][access] = base
        for each, case in variables.items():
            cells.setdefault(each, (number, base + case))
    return arrays


def _weights(placed: _Placed, iterations: int, outside_loops: float) -> dict[Block, float]:
    """Guesses how often each block runs."""
    depth = Counter(block for body in loops(list(placed)).values() for block in body)
    return {
        block: (iterations ** depth[block] if depth[block] else outside_loops)
        * (_COLD if block.is_cold else 1)
        for block in placed
    }


def _gain(plan: Plan, homes: dict[Indexed, Block], weights: dict[Block, float]) -> float:
    saved = 0.0
    for access in plan.accesses:
        cost = _SELECT * len(access.needs) if access.indexed.index.varying else _JUMP
        saved += (cost - _ACCESS) * weights[homes[access.indexed]]
    return saved - _MOVE * sum(plan.costs(weights).values())


def _plan(placed: _Placed, array: _Array, homes: dict[Indexed, Block]) -> Plan | None:
    """Returns a plan for the cells that gain by it, if the array as a whole does."""
    weights = _weights(placed, _ITERATIONS, 1)
    selects: dict[int, float] = defaultdict(float)  # what each cell saves at varying indices
    hottest: dict[int, float] = {}  # of the accesses that jump to it
    for access, base in array.items():
        weight = weights[homes[access]]
        for case in access.elements():
            if access.index.varying:
                selects[base + case] += _SELECT * weight
            elif case < _LONGEST_TUPLE:
                hottest[base + case] = max(hottest.get(base + case, 0), weight)
    # Nearly every cell is stored at least once.
    kept = {x for x in (*selects, *hottest) if _MOVE * (1 - hottest.get(x, 0)) < selects[x]}
    for _ in range(_MOST_ROUNDS):
        if len(kept) < _FEWEST_CELLS:
            break
        accesses = [ArrayAccess(access, base, kept) for access, base in array.items()]
        plan = Plan(placed, [each for each in accesses if each.needs])
        moves = plan.costs(weights)
        if not (busy := {x for x in kept if _MOVE * (moves[x] - hottest.get(x, 0)) >= selects[x]}):
            # Moves inside a loop must pay even if the loops within that are short.
            within_loops = _gain(plan, homes, _weights(placed, _FEW_ITERATIONS, 0))
            return plan if _gain(plan, homes, weights) > 0 and within_loops >= 0 else None
        kept -= busy
    return None


class _Rewriter:
    """Carries out a plan."""

    def __init__(self, function: Function, plan: Plan) -> None:
        self.function, self.plan, accesses = function, plan, plan.accesses
        self.type = type = next(iter(accesses[0].needs.values())).type
        self._first = min(each.base for each in accesses)
        # An index counts registers, so an array of 64-bit elements has only every other cell.
        is_odd = any((x.indexed.index.bits | x.base - self._first) & 1 for x in accesses)
        self._stride = 2 if type.bits == 64 and not is_odd else 1
        self._spare = max(x.base + x.length - 1 for x in accesses) + self._stride  # for no cell
        self.bytes = ((self._spare - self._first) // self._stride + 1) * type.bits // 8
        self._area, self._start, self._pitch = Area.LOCAL, 0, 0
        self._reads = {x.result: x for x in accesses if not x.indexed.is_write}
        self._read: dict[ArrayAccess, Node] = {}
        self._equal: dict[Node, Node] = {}
        self._nodes: list[Node] = []  # of the block
        self._loaded: dict[Node, Node] = {}  # likewise

    def _add(self, op: Op, type: Type, *args: Node | int, attr: int | None = None) -> Node:
        operands = tuple(
            self._add(Op.CONST, INT32, attr=x) if isinstance(x, int) else self._loaded.get(x, x)
            for x in args
        )
        varying = op is Op.GET or any(each.varying for each in operands)
        self._nodes.append(self.function.new_node(op, type, operands, attr, varying))
        return self._nodes[-1]

    def _offset(self, cell: int) -> int:
        return self._start + (cell - self._first) * self._pitch

    def _load(self, cell: int, value: Node) -> Node:
        load = self._add(Op.GET, self.type, self._offset(cell), attr=self._area)
        load.bits, load.varying = value.bits, value.varying
        return load

    def _access(self, access: ArrayAccess) -> None:
        index, lanes = access.indexed.index, access.indexed.lanes
        hits = self._add(Op.ULT, INT1, index, access.length)
        hits = self._add(Op.AND, INT1, hits, lanes) if lanes else hits
        missed = self._spare - access.base if access.indexed.is_write else access.default_case
        missed = access.length - 1 if missed is None else missed  # which makes a minimum of it
        case = self._add(Op.SELECT, INT32, hits, index, missed)
        distance = self._add(Op.MUL, INT32, case, self._pitch)
        offset = self._add(Op.ADD, INT32, distance, self._offset(access.base))
        if access.indexed.is_write:
            self._add(Op.SET, self.type, access.new, offset, attr=self._area)
        else:
            self._read[access] = self._add(Op.GET, self.type, offset, attr=self._area)

    def _is_among(self, index: Node, first: int, mask: int) -> Node:
        """Tests for the cases from `first` on whose bits the mask has."""
        bits = self._add(Op.LSHR, INT32, mask, self._add(Op.AND, INT32, index, 31))
        is_near = self._add(Op.EQ, INT1, self._add(Op.AND, INT32, index, INT32.mask - 31), first)
        return self._add(Op.AND, INT1, is_near, self._add(Op.TRUNC, INT1, bits))

    def _finish_read(self, access: ArrayAccess) -> Node:
        index, value = access.indexed.index, self._read[access]
        if access.default_case is None:
            hits = self._add(Op.ULT, INT1, index, access.length)
            value = self._add(Op.SELECT, self.type, hits, value, access.default)
        common, masks = access.indexed.common_values(), Counter[tuple[Node, int]]()
        for case, other in access.others.items():
            if other in common:
                masks[other, case & -32] |= 1 << case % 32
            else:
                is_case = self._add(Op.EQ, INT1, index, case)
                value = self._add(Op.SELECT, self.type, is_case, other, value)
        for (other, first), mask in masks.items():
            is_case = self._is_among(index, first, mask)
            value = self._add(Op.SELECT, self.type, is_case, other, value)
        value.bits = access.result.bits
        return value

    def _step(self, step: Step) -> None:
        if isinstance(step, Load):
            self._loaded[step.value] = self._load(*step)
        elif isinstance(step, Store):
            self._add(Op.SET, self.type, step.value, self._offset(step.cell), attr=self._area)
        elif isinstance(step, ArrayAccess):
            self._access(step)
        elif step in self._reads:
            self._equal[step] = self._finish_read(self._reads[step])
        elif step in self.plan.loaded_at_once:
            self._equal[step] = self._load(self.plan.resident[step], step)
        elif step not in self.plan.resident:
            step.args = tuple(self._loaded.get(arg, arg) for arg in step.args)
            self._nodes.append(step)

    def _leave(self, block: Block) -> None:
        for successor in block.successors:
            at = successor.predecessors.index(block)
            for phi in successor.phis:
                arg = self._loaded.get(phi.args[at], phi.args[at])
                phi.args = *phi.args[:at], arg, *phi.args[at + 1 :]
        block.condition = block.condition and self._loaded.get(block.condition, block.condition)

    def rewrite(self, placed: _Placed, area: Area, start: int, copies: int) -> None:
        """Puts the array at an offset in the area, with each cell this many elements wide."""
        plan, self._area, self._start = self.plan, area, start
        self._pitch = copies * self.type.bits // 8 // self._stride
        for block, steps in plan.steps.items():
            self._nodes = placed[block] = []
            self._loaded = {}
            for step in (*(phi for phi in block.phis if phi in plan.resident), *steps):
                self._step(step)
            block.phis = [
                phi for phi in block.phis if phi in plan.live and phi not in plan.resident
            ]
            self._leave(block)
        _substitute(placed, self._equal)


def _next_plan(placed: _Placed, refused: set[Node]) -> Plan | None:
    """Tries the arrays that are left, and notes the results of those that do not gain."""
    homes = {
        x: block for x, block in _candidates(placed).items() if refused.isdisjoint(x.otherwise)
    }
    for array in _arrays(placed, list(homes))[:_MOST_ARRAYS]:
        if plan := _plan(placed, array, homes):
            return plan
        refused.update(result for access in array for result in access.otherwise)
    return None


def move_arrays_to_memory(
    function: Function,
    placed: _Placed,
    constants: dict[Block, dict[Node, bool]],
    threads: int,
    most_shared_bytes: int,
) -> dict[Area, int]:
    """Edits the code of a block's threads, and its constants. Returns the bytes of each area."""
    sizes = dict.fromkeys(Area, 0)
    if not _candidates(placed):
        return sizes
    _drop_masks(placed, constants)
    _split_edges(function, placed, constants)
    refused: set[Node] = set()
    for _ in range(_MOST_ARRAYS):  # each changes the nodes by which the others were found
        if not (plan := _next_plan(placed, refused)):
            break
        rewriter = _Rewriter(function, plan)
        fits = sizes[Area.SHARED] + rewriter.bytes * threads <= most_shared_bytes
        area, copies = (Area.SHARED, threads) if fits else (Area.LOCAL, 1)
        rewriter.rewrite(placed, area, sizes[area], copies)
        sizes[area] += align_up(rewriter.bytes * copies, 8)
    return sizes

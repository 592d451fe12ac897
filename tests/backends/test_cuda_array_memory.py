"""Arrays of registers that move to a thread's memory. The random programs run them on a card."""

from random import Random

import pytest

from softwave.backends.cuda import array_memory
from softwave.backends.cuda.accesses import suits_shared_rows
from softwave.backends.cuda.alignment import find_alignments
from softwave.backends.cuda.array_memory import Area, move_arrays_to_memory
from softwave.ir.analyses.schedule import schedule
from softwave.ir.ops import Op
from tests.backends.cuda_thread import run_thread
from tests.ir.text import parse

LENGTH, THREADS, ROUNDS = 12, 64, 20
CASES = range(LENGTH)
MASK = 0xFFFF_FFFF


def read(index, array="a"):
    chain = [f"v = select(eq({index}, {k}), {array}{k}, v)" for k in CASES[1:]]
    return [f"v = {array}0", *chain]


def write(index, value, lanes=""):
    chosen = (f"select(eq({index}, {k}), {value}, a{k})" for k in CASES)
    masked = (f"select({lanes}, {x}, a{k})" if lanes else x for k, x in enumerate(chosen))
    return [f"a{k} = {x}" for k, x in enumerate(masked)]


def loop(body, arm=(), after=()):
    """The elements start at y, y + 1 and so on. Every other iteration runs `arm` too."""
    return "\n".join(
        [
            "entry:",
            "loop:",
            "i = phi.i32(entry=0, join=i + 1)",
            *(f"h{k} = phi.i32.varying(entry=y + {k}, join=a{k})" for k in CASES),
            *(f"a{k} = h{k}" for k in CASES),
            *body,
            *(f"b{k} = a{k}" for k in CASES),
            "branch(eq(i & 1, 0), arm, join)",
            "arm:",
            *arm,
            "join:",
            *(f"j{k} = phi.i32.varying(loop=b{k}, arm=a{k})" for k in CASES),
            *(f"a{k} = j{k}" for k in CASES),
            f"branch(ult(i, {ROUNDS - 1}), loop, done)",
            "done:",
            *after,
        ]
    )


def moved(text, room=0):
    function = parse(text)
    placed = schedule(function)
    return placed, move_arrays_to_memory(function, placed, {}, THREADS, room)


COUNTING = loop(
    [*read("x * i & 15"), *write("x * i & 15", "v + 1")], after=[f"use(a{k})" for k in CASES]
)


@pytest.mark.parametrize(("room", "area"), [(0, Area.LOCAL), (4096, Area.SHARED)])
def test_a_histogram_takes_one_load_and_one_store_an_iteration(room, area):
    placed, sizes = moved(COUNTING, room)
    header = next(block for block in placed if block.phis)
    moves = [x.op for x in placed[header] if x.op in (Op.GET, Op.SET)]
    assert (moves, len(header.phis)) == ([Op.GET, Op.SET], 1)
    assert [each for each in Area if sizes[each]] == [area]
    counts = [100 + k for k in CASES]
    for index in (7 * i & 15 for i in range(ROUNDS)):
        if index < LENGTH:
            counts[index] += 1
    assert run_thread(placed, x=7, y=100) == counts


def test_an_array_whose_elements_all_change_in_each_iteration_stays_in_registers():
    body = [*read("x"), "use(v)", *(f"a{k} = a{k} * 3" for k in CASES)]
    assert not any(moved(loop(body))[1].values())


def random_steps(random, count):
    """Returns lines of IR, and the same as Python."""
    lines, python = [], []
    for _ in range(count):
        index = random.choice(("(i + {}) & 15", "(x * i + {}) & 15", "x - i + {}"))
        index, (j, k) = index.format(random.randrange(9)), random.sample(CASES, 2)
        value = f"x * i + {random.randrange(999)}"
        stores = f"if ({index}) & MASK < LENGTH{{}}: a[({index}) & MASK] = {value}"
        reads = f"used.append({{0}}[({index}) & MASK if ({index}) & MASK < LENGTH else 0])"
        step, code = random.choice(
            (
                (write(index, value), stores.format("")),
                (write(index, value, "ult(x, i)"), stores.format(" and x < i")),
                ([*read(index), "use(v)"], reads.format("a")),
                ([*read(index, "h"), "use(v)"], reads.format("h")),  # as the iteration began
                ([f"use(a{k} + h{j})"], f"used.append(a[{k}] + h[{j}])"),
                ([f"a{k} = a{j} + 1"], f"a[{k}] = a[{j}] + 1"),
                ([f"t = a{k}; a{k} = a{j}; a{j} = t"], f"a[{k}], a[{j}] = a[{j}], a[{k}]"),
            )
        )
        lines += step
        python.append(code)
    return lines, "\n".join(python)


@pytest.mark.parametrize("is_forced", [False, True])
@pytest.mark.parametrize("seed", range(20))
def test_any_plan_keeps_the_results(seed, is_forced, monkeypatch):
    if is_forced:
        monkeypatch.setattr(array_memory, "_MOVE", 1e-9)
    random = Random(seed)
    (body, first), (arm, second) = random_steps(random, 4), random_steps(random, 2)
    placed, _ = moved(loop(body, arm, [f"use(a{k})" for k in CASES[::3]]))
    model = {"a": [100 + k for k in CASES], "x": 9, "used": [], "MASK": MASK, "LENGTH": LENGTH}
    for model["i"] in range(ROUNDS):
        model["h"] = list(model["a"])
        exec(first if model["i"] & 1 else f"{first}\n{second}", model)
    assert run_thread(placed, x=9, y=100) == model["used"] + model["a"][::3]


@pytest.mark.parametrize(
    ("text", "suits"),
    [
        ("store.scratch(x << 2, p, y)", True),
        ("store.scratch(n << 2, p, y)", False),  # local memory serves that as well
        ("store.scratch(x, p, y)", False),  # it may straddle two rows
        ("store.scratch(x << 2, p, y); store.flat(X, p, y)", False),
    ],
)
def test_scratch_is_rows_in_shared_memory_only_if_aligned_and_indexed_by_lane(text, suits):
    assert suits_shared_rows(find_alignments(parse(text))) == suits

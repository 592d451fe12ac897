"""WMMA, in the register layouts that AMD's matrix instruction calculator gives for RDNA 3."""

import operator
from collections.abc import Iterator
from random import Random
from typing import NamedTuple

from tests.instructions.cases.plan import Plan
from tests.instructions.harness import sources
from tests.instructions.harness.case import Case, Launch, Wave, span
from tests.instructions.harness.sources import Source
from tests.instructions.reference.arithmetic import inner_product
from tests.instructions.reference.expected import join, split, with_half
from tests.instructions.reference.formats import Float, Mode, Output, format_named

_SIZE = 16
_SHAPES = (("f32", "f16"), ("f32", "bf16"), ("f16", "f16"), ("bf16", "bf16"))
_SHAPES += (("i32", "iu8"), ("i32", "iu4"))


class Options(NamedTuple):
    # For a float factor, these negate its even and its odd elements. For the addend they are neg
    # and abs. For an integer factor, neg_lo makes it signed.
    neg_lo: tuple[int, int, int] = (0, 0, 0)
    neg_hi: tuple[int, int, int] = (0, 0, 0)
    high: bool = False  # 16-bit results
    clamp: bool = False
    addend: str = "apart"  # or `in place`, or an inline constant


def _elements(format, count: int, width: int, repeats: bool, tag: str) -> Source:
    def element(rng: Random, wave: int) -> int:
        if not isinstance(format, Float):
            return (
                sources.value(rng, format_named(f"b{width}"), None, 0, 0, 0)
                if width == 32
                else rng.getrandbits(width)
            )
        if wave % 2:  # whole numbers, whose sums must be exact
            return format.round(rng.randint(-3, 3))
        return sources.value(rng, format, "modest", 0, 0, 0)

    def draw(rng: Random, wave: int, lanes: int) -> list[int]:
        distinct = _SIZE if repeats else lanes
        rows = [join([element(rng, wave) for _ in range(count)], width) for _ in range(distinct)]
        return rows * (lanes // distinct)

    return Source(f"matrix {format.name} {count} {tag}", draw)


def _product(plan: Plan, name: str, types: tuple[str, str], options: Options) -> Case:
    lanes, total = plan.target.wave_size, format_named(types[0])
    count = _SIZE * _SIZE // lanes
    factors = [format_named(types[1].replace("iu", "ui"[signs])) for signs in options.neg_lo[:2]]
    is_float, width = isinstance(total, Float), factors[0].bits
    result, a, b = span("v", 8, count), span("v", 16, width // 2), span("v", 24, width // 2)
    c = {"apart": span("v", 32, count), "in place": result}.get(options.addend)
    addends = _elements(total, count * 32 // total.bits, total.bits, False, "c")
    inputs = {result: sources.noise(count), c or result: addends}
    inputs |= {x: _elements(factors[0], _SIZE, width, True, x) for x in (a, b)}

    def vector(bits: int, index: int) -> list:
        values = map(factors[index].decode, split(bits, width, _SIZE))
        flips = (options.neg_lo[index], options.neg_hi[index]) if is_float else (0, 0)
        return [-x if flips[k % 2] else x for k, x in enumerate(values)]

    def expect(wave: Wave) -> dict:
        rows, columns = ([vector(x, i) for x in wave[r][:_SIZE]] for i, r in enumerate((a, b)))

        def element(lane: int, register: int):
            row, column = rows[register * lanes // _SIZE + lane // _SIZE], columns[lane % _SIZE]
            start = float(options.addend) if not c else None
            if c:
                start = total.decode(wave[c][lane] >> 32 * register + 16 * options.high)
            start = abs(start) if options.neg_hi[2] else start
            start = -start if options.neg_lo[2] else start
            exact = (
                inner_product(row, column, start)
                if is_float
                else sum(map(operator.mul, row, column), int(start))
            )
            bits = total.encode(exact, Mode(), Output(options.clamp))
            old = split(wave[result][lane], 32, count)[register]
            return with_half(old, bits, options.high) if total.bits == 16 else bits

        return wave.masked(result, lambda n: join([element(n, r) for r in range(count)], 32))

    line = f"{name} {result}, {a}, {b}, {c or options.addend}" + " op_sel:[0,0,1]" * options.high
    line += (
        f" neg_lo:{list(options.neg_lo)} neg_hi:{list(options.neg_hi)}" + " clamp" * options.clamp
    )
    return Case([line], inputs, [result], expect, [name], Launch(waves=4), approximate=is_float)


def products(plan: Plan) -> Iterator[Case]:
    for types in _SHAPES:
        choices = [Options(addend="in place"), Options(addend="0")]
        if types[0] == "i32":
            choices += [
                Options((1, 0, 0), addend="-3"),
                Options((0, 1, 0)),
                Options((1, 1, 0), clamp=True),
            ]
        else:
            is_short = types[0] != "f32"
            choices += [
                Options((1, 0, 1), (0, 1, 1)),
                Options(high=is_short, addend="in place" if is_short else "2.0"),
            ]
        for name in plan.present("v_wmma_{}_16x16x16_{}".format(*types)):
            yield from (_product(plan, name, types, options) for options in choices)

"""WMMA and MFMA."""

from collections.abc import Iterator
from itertools import chain, product
from random import Random
from typing import NamedTuple

from softwave.isa.forms import Form
from tests.instructions.cases.plan import Plan
from tests.instructions.harness import sources
from tests.instructions.harness.case import Case, Launch, Wave, span
from tests.instructions.harness.sources import Source
from tests.instructions.reference.arithmetic import inner_product
from tests.instructions.reference.expected import join, split
from tests.instructions.reference.formats import (
    F16,
    F32,
    Float,
    Integer,
    Mode,
    Output,
    format_named,
)
from tests.instructions.reference.fp8 import Float8, float8
from tests.instructions.reference.matrix_layouts import Shape, lane_of_b
from tests.instructions.reference.narrow_sums import narrow_sum


class Options(NamedTuple):
    addend: str = "in place"  # or `apart`, or an inline constant
    # For a float factor, these negate its even and its odd elements. For the addend they are neg
    # and abs. For an integer factor, neg_lo makes it signed.
    neg_lo: tuple[int, int, int] = (0, 0, 0)
    neg_hi: tuple[int, int, int] = (0, 0, 0)
    high: bool = False  # 16-bit results, on RDNA 3
    clamp: bool = False
    files: str = "vvv"  # of the result and the addend, of A, and of B
    cbsz: int = 0
    abid: int = 0
    blgp: int = 0

    def written(self, shape: Shape) -> str:
        words = ["op_sel:[0,0,1]"] if self.high else []
        if shape.unit == "mfma":
            words += [
                f"{name}:{getattr(self, name)}"
                for name in ("cbsz", "abid", "blgp")
                if getattr(self, name)
            ]
            words.append(f"neg:{list(self.neg_lo)}" if any(self.neg_lo) else "")
        else:
            words += [
                f"{name}:{list(getattr(self, name))}"
                for name in ("neg_lo", "neg_hi")
                if any(getattr(self, name))
            ]
        return " ".join(filter(None, (*words, "clamp" if self.clamp else "")))


def _format(plan: Plan, name: str, is_signed: int) -> Integer | Float | Float8:
    if name in ("fp8", "bf8"):
        return float8(name, plan.target.gpu.features.fp8_format)
    return format_named(name.replace("iu", "ui"[is_signed]).removeprefix("x"))


def _element(rng: Random, name: str, format, wave: int) -> int:
    if isinstance(format, Integer):
        return (
            sources.value(rng, format, None, 0, 0, 0)
            if format.bits == 32
            else rng.getrandbits(format.bits)
        )
    if wave >= 2:  # only narrow sums have these waves: any value, and then values that underflow
        bits = sources.value(rng, format, "finite", sources.CROSSED, 0, 0)
        scale = 2.0 ** -(format.bias // 2 + 3)
        tiny = format.round(rng.choice((0, rng.uniform(-4, 4) * scale ** rng.choice((1, 1, 2)))))
        return bits if wave == 2 else tiny
    if wave % 2:  # whole numbers, whose f32 sums are exact here
        return format.round(float(rng.randint(-3, 3)))
    # xf32 has the precision of an f16. Products of f32 values are exact in the reference.
    precision = F16 if name == "xf32" else F32
    return format.round(precision.decode(sources.value(rng, precision, "modest", 0, 0, 0)))


def _matrix(name: str, format, dwords: int, distinct_lanes: int, tag: str) -> Source:
    def draw(rng: Random, wave: int, lanes: int) -> list[int]:
        count = 32 * dwords // format.bits
        rows = [
            join([_element(rng, name, format, wave) for _ in range(count)], format.bits)
            for _ in range(distinct_lanes)
        ]
        return rows * (lanes // distinct_lanes)

    return Source(f"matrix {name} {format} {dwords} {distinct_lanes} {tag}", draw)


def _items(wave: Wave, register: str, dwords: int, format) -> list[list]:
    count = 32 * dwords // format.bits
    return [list(map(format.decode, split(bits, format.bits, count))) for bits in wave[register]]


def _product(plan: Plan, form: Form, shape: Shape, options: Options) -> Case:
    lanes, total = shape.lanes, format_named(shape.total)
    sizes = [slot.dwords(lanes) for slot in form.slots]
    formats = [_format(plan, *each) for each in zip(shape.factors, options.neg_lo, strict=False)]
    is_float = isinstance(total, Float)
    result, *factors = map(span, options.files, (8, 40, 48), sizes)
    addend = {"apart": span(options.files[0], 24, sizes[0]), "in place": result}.get(options.addend)
    inputs = {result: sources.noise(sizes[0])}
    inputs[addend or result] = _matrix(shape.total, total, sizes[0], lanes, "addend")
    for index, factor in enumerate(factors):
        distinct = shape.side if shape.unit == "wmma" else lanes
        inputs[factor] = _matrix(shape.factors[index], formats[index], sizes[1], distinct, factor)

    def lines_of(wave: Wave, index: int, block: int) -> list[list]:
        items = _items(wave, factors[index], sizes[1], formats[index])
        odd = options.neg_lo if shape.unit == "mfma" else options.neg_hi
        signs = [-1 if is_float and flips[index] else 1 for flips in (options.neg_lo, odd)]
        if index == 0:
            block += options.abid - block % (1 << options.cbsz)

        def element(line: int, k: int):
            lane, item = shape.factor_position(block, line, k, len(items[0]))
            return signs[k % 2] * items[lane_of_b(options.blgp * index, lane)][item]

        return [[element(line, k) for k in range(shape.depth)] for line in range(shape.side)]

    def expect(wave: Wave) -> dict:
        starts = _items(wave, addend or result, sizes[0], total)
        results = [split(bits, total.bits, len(starts[0])) for bits in wave[result]]
        for block in range(shape.blocks):
            rows, columns = (enumerate(lines_of(wave, index, block)) for index in range(2))
            for (i, row), (j, column) in product(rows, columns):
                lane, item = shape.total_position(block, i, j)
                if shape.unit == "wmma" and total.bits == 16:
                    item = 2 * item + options.high
                start = starts[lane][item] if addend else float(options.addend)
                start = abs(start) if options.neg_hi[2] else start
                start = -start if options.neg_lo[2] else start
                if total.bits == 16:
                    rule = plan.target.gpu.features.dot_rounding
                    ordered = ([line[k] for k in chain(*shape.steps())] for line in (row, column))
                    exact = narrow_sum(rule, total, *ordered, start, False)
                elif is_float:
                    exact = inner_product(row, column, start, 53 if total.bits == 64 else 24)
                else:
                    exact = int(start)
                    for step in shape.steps():
                        exact += sum(row[k] * column[k] for k in step)
                        exact = total.saturate(exact) if options.clamp else exact
                results[lane][item] = total.encode(exact, Mode(), Output(options.clamp))
        return {result: [join(items, total.bits) for items in results]}

    operands = ", ".join((result, *factors, addend or options.addend))
    line = f"{form.mnemonic} {operands} {options.written(shape)}"
    launch, is_narrow = Launch(waves=4 if total.bits == 16 else 2), total.bits == 16
    return Case([line], inputs, [result], expect, [form.name], launch, is_float and not is_narrow)


def _wmma_options(shape: Shape) -> list[Options]:
    if shape.total == "i32":
        signed = [Options("-3", (1, 0, 0)), Options("apart", (0, 1, 0))]
        return [Options("0"), *signed, Options(neg_lo=(1, 1, 0), clamp=True)]
    flips = int(shape.factors[0].endswith("16"))
    is_short = shape.total != "f32"
    return [
        Options("0"),
        Options("apart", (flips, 0, 1), (0, flips, 1)),
        Options(high=shape.unit == "wmma") if is_short else Options("2.0"),
    ]


def _mfma_options(rng: Random, form: Form, shape: Shape) -> list[Options]:
    fits_apart = form.slots[0].dwords(64) <= 16
    options = [Options("apart" if fits_apart else "in place", files="aav")]
    options.append(Options("-3" if shape.total == "i32" else "2.0", files="vva"))
    if shape.total != "f64":
        cbsz = rng.randrange(shape.blocks.bit_length())
        options.append(Options(cbsz=cbsz, abid=rng.randrange(1 << cbsz), blgp=rng.randrange(1, 8)))
    elif any(modifier.style == "signs" for modifier in form.modifiers):
        options += [Options(neg_lo=(1, 0, 0)), Options(neg_lo=(0, 1, 1))]
    return options


def products(plan: Plan) -> Iterator[Case]:
    for name, (form, *_) in plan.target.forms.items():
        if shape := Shape.named(name, plan.target.wave_size):
            rng = plan.rng(name)
            others = (
                _mfma_options(rng, form, shape) if shape.unit == "mfma" else _wmma_options(shape)
            )
            for options in plan.sample(rng, [Options(), *others], 2):
                yield _product(plan, form, shape, options)

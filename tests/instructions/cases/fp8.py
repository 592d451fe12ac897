"""Conversions from and to 8-bit floats. Each chip names the bytes in its own way."""

from collections.abc import Callable, Iterator
from random import Random

from tests.instructions.cases.plan import Plan
from tests.instructions.harness import sources
from tests.instructions.harness.case import Case, Wave
from tests.instructions.reference.expected import either, join, split, with_half
from tests.instructions.reference.formats import F32
from tests.instructions.reference.fp8 import Float8, float8

# By fp8 family: the instructions for byte n, or for half n.
_WIDEN = {"fnuz": "{}_sdwa v8, v12 src0_sel:BYTE_{n}", "ocp": "{}_e64 v8, v12 byte_sel:{n}"}
_WIDEN_PAIR = {"fnuz": "{}_sdwa v[8:9], v12 src0_sel:WORD_{n}", "ocp": "{} v[8:9], v12.{half}"}
_NARROW_PAIR = {"fnuz": "{} v8, v12, v16 op_sel:[0,0,{n}]", "ocp": "{} v8.{half}, v12, v16"}
_STOCHASTIC = {
    "fnuz": "{} v8, v12, v16 op_sel:[0,0,{low},{high}]",
    "ocp": "{} v8, v12, v16 byte_sel:{n}",
}


def _near(format: Float8, tag: str) -> sources.Source:
    """Values of the format, ties between them, and the floats next to both."""

    def pick(rng: Random, trial: int) -> int:
        code = rng.randrange(256)
        x, y = format.decode(code), format.decode(code + 1 & 255)
        x = rng.choice((x, (x + y) / 2, x + (y - x) * rng.random(), x * 1.07))
        if x != x or rng.random() < 0.1:
            return sources.value(rng, F32, None, trial, 0, 0)
        bits = F32.round(x)
        return bits + rng.choice((0, 0, 1, -1)) * (0 < bits & F32.sign - 1 < F32.infinity)

    return sources.each(f"near {format} {tag}", pick)


def _conversions(plan: Plan, kind: str, format: Float8, n: int) -> Iterator[Case]:
    def case(name: str, texts: dict, result: str, compute: Callable, **inputs) -> Case:
        def expect(wave: Wave) -> dict:
            operands = [wave[each] for each in inputs]
            return wave.masked(result, lambda lane: compute(*(each[lane] for each in operands)))

        text = texts[plan.target.gpu.features.fp8_format]
        line = text.format(name, n=n, half="lh"[n % 2], low=n % 2, high=n // 2)
        given = {result: sources.noise(1 + ("[" in result))} | inputs | plan.target.partial_exec()
        return Case([line], given, [result], expect, [name])

    def widened(word: int) -> list:
        return [F32.encode(format.decode(byte)) for byte in split(word, 8, 4)]

    def narrowed(old: int, *pair: int):
        return with_half(old, join([format.round(F32.decode(x)) for x in pair], 8), bool(n))

    def at_random(old: int, x: int, seed: int):
        inner, outer = format.neighbours(F32.decode(x))
        is_normal = abs(F32.decode(x)) >= format.decode(1 << format.fraction_bits)
        parts = split(old, 8, 4)
        parts[n] = inner if seed == 0 and is_normal else either(inner, outer)
        return join(parts, 8)

    codes, old = sources.noise(1, "codes"), sources.noise()
    yield case(f"v_cvt_f32_{kind}", _WIDEN, "v8", lambda x: widened(x)[n], v12=codes)
    seeds = sources.among((0, 0, 0xFFFFFFFF, 0x9E3779B9))
    reals = {"v8": old, "v12": _near(format, "a")}
    yield case(f"v_cvt_sr_{kind}_f32", _STOCHASTIC, "v8", at_random, **reals, v16=seeds)
    if n < 2:
        yield case(
            f"v_cvt_pk_f32_{kind}",
            _WIDEN_PAIR,
            "v[8:9]",
            lambda x: join(widened(x)[2 * n : 2 * n + 2], 32),
            v12=codes,
        )
        yield case(
            f"v_cvt_pk_{kind}_f32", _NARROW_PAIR, "v8", narrowed, **reals, v16=_near(format, "b")
        )


def conversions(plan: Plan) -> Iterator[Case]:
    if family := plan.target.gpu.features.fp8_format:
        for kind in ("fp8", "bf8"):
            for n in range(4):
                yield from _conversions(plan, kind, float8(kind, family), n)

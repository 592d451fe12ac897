"""The division sequence that LLVM emits, against the correctly rounded quotient.

v_div_scale and v_div_fmas have no use outside it, and it is all that open sources say of them.
"""

import math
from collections.abc import Iterator
from fractions import Fraction
from random import Random

from tests.instructions.cases.plan import Plan
from tests.instructions.harness import sources
from tests.instructions.harness.case import Case, Launch, Wave, span
from tests.instructions.reference.formats import F32, F64, Float

_SEQUENCES = {
    F32: """
        v_div_scale_f32 {d}, {unused}, {b}, {b}, {a}
        v_rcp_f32 {r}, {d}
        v_div_scale_f32 {n}, {vcc}, {a}, {b}, {a}
        v_fma_f32 {e}, -{d}, {r}, 1.0
        v_fma_f32 {r}, {e}, {r}, {r}
        v_mul_f32 {q}, {n}, {r}
        v_fma_f32 {e}, -{d}, {q}, {n}
        v_fma_f32 {q}, {e}, {r}, {q}
        v_fma_f32 {e}, -{d}, {q}, {n}
        v_div_fmas_f32 {q}, {e}, {r}, {q}
        v_div_fixup_f32 {q}, {q}, {b}, {a}
    """,
    F64: """
        v_div_scale_f64 {d}, {unused}, {b}, {b}, {a}
        v_rcp_f64 {r}, {d}
        v_fma_f64 {e}, -{d}, {r}, 1.0
        v_fma_f64 {r}, {r}, {e}, {r}
        v_fma_f64 {e}, -{d}, {r}, 1.0
        v_fma_f64 {r}, {r}, {e}, {r}
        v_div_scale_f64 {n}, {vcc}, {a}, {b}, {a}
        v_mul_f64 {q}, {n}, {r}
        v_fma_f64 {e}, -{d}, {q}, {n}
        v_div_fmas_f64 {q}, {e}, {r}, {q}
        v_div_fixup_f64 {q}, {q}, {b}, {a}
    """,
}


def _quotient(a: float, b: float):
    if a and b and math.isfinite(a) and math.isfinite(b):
        return Fraction(a) / Fraction(b)
    return a / b if b else a * math.copysign(math.inf, b)


def _any_exponent(format: Float, tag: str) -> sources.Source:
    def pick(rng: Random, _: int) -> int:
        top, edge = 2 * format.bias, rng.randrange(format.fraction_bits + 4)
        exponent = rng.choice((rng.randint(0, top), 0, edge, top - edge, format.bias + edge))
        fraction = rng.getrandbits(format.fraction_bits) >> rng.choice((0, 0, edge))
        return rng.choice((0, format.sign)) | exponent << format.fraction_bits | fraction

    return sources.each(f"any exponent {format.name} {tag}", pick)


def _division(plan: Plan, format: Float, operands: list[sources.Source], launch: Launch) -> Case:
    dwords = format.bits // 32
    names = {letter: span("v", 8 + 2 * index, dwords) for index, letter in enumerate("qabdnre")}
    q, a, b = (names[letter] for letter in "qab")
    lines = (
        _SEQUENCES[format]
        .format(vcc=plan.target.vcc, unused=plan.target.mask(20), **names)
        .strip()
        .splitlines()
    )

    def expect(wave: Wave) -> dict:
        pairs = zip(map(format.decode, wave[a]), map(format.decode, wave[b]), strict=True)
        quotients = [format.encode(_quotient(*pair)) for pair in pairs]
        return wave.masked(q, quotients.__getitem__)

    inputs = {q: sources.noise(dwords), a: operands[0], b: operands[1]} | plan.target.partial_exec()
    covers = [f"v_div_{step}_{format.name}" for step in ("scale", "fmas", "fixup")]
    return Case(list(map(str.strip, lines)), inputs, [q], expect, covers, launch)


def quotients(plan: Plan) -> Iterator[Case]:
    for format in _SEQUENCES:
        edges = [sources.operand(format, None, index, 2) for index in range(2)]
        yield _division(plan, format, edges, Launch())
        waves = (200_000 if plan.everything else 8192) // plan.target.wave_size
        yield _division(plan, format, [_any_exponent(format, x) for x in "ab"], Launch(waves=waves))

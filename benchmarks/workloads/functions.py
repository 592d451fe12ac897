"""Maths functions, and calls."""

from statistics import NormalDist

import numpy as np
from numpy.random import Generator

from benchmarks.inputs import blocks, doubles, floats, sample, zeros
from benchmarks.problem import Problem, workload


@workload(tiny=300, cpu=60_000, gpu=14_000_000)
def black_scholes(random: Generator, n: int) -> Problem:
    options, rate, volatility, some = doubles(random, 3, n) + 1.5, 0.03, 0.3, sample(n)

    def reference() -> np.ndarray:
        spot, strike, time = options[:, some]
        below, spread = np.vectorize(NormalDist().cdf), volatility * np.sqrt(time)
        discounted = strike * np.exp(-rate * time)
        d = np.log(spot / discounted) / spread + spread / 2
        call = spot * below(d) - discounted * below(d - spread)
        return np.stack([call, discounted * below(spread - d) - spot * below(-d)])

    arguments = [zeros(2, n, dtype=np.float64), *options, *np.float64([rate, volatility])]
    return Problem(
        blocks(n, 256), (256,), [*arguments, np.int32(n)], reference, 1e-11, np.s_[:, some]
    )


@workload(tiny=300, cpu=30_000, gpu=4_000_000, opencl=False)
def quadrature(random: Generator, n: int) -> Problem:
    """The integrand changes every 50 intervals."""
    kinds, (starts, ends), some = np.int32(np.arange(n) // 50 % 4), floats(random, 2, n), sample(n)

    def reference() -> np.ndarray:
        x, width = np.linspace(np.float64(starts[some]), ends[some], 33, retstep=True)
        values = [x**3 - 2 * x + 1, 1 / (1 + x * x), np.exp(-x * x), np.sqrt(1 + x * x)]
        return [1, *[4, 2] * 15, 4, 1] @ np.choose(kinds[some], values) * width / 3

    arguments = [zeros(n), kinds, starts, ends, *np.int32([32, n])]
    return Problem(blocks(n, 256), (256,), arguments, reference, 1e-5, some)

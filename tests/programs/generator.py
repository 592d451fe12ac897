"""Seeded random kernels, free of races and of undefined behaviour. prelude.h has their words."""

from tests.programs.numerics import NumericalGenerator
from tests.programs.rows import RowGenerator
from tests.programs.shapes import ShapeGenerator
from tests.programs.statements import Generator
from tests.programs.syntax import Program

# Each kind of program has a million seeds, so that adding a kind changes no seed's program.
_KINDS = (Generator, ShapeGenerator, NumericalGenerator, RowGenerator)
_SEEDS_PER_KIND = 1_000_000
FIRST_SEEDS = [number * _SEEDS_PER_KIND for number in range(len(_KINDS))]


def generate(seed: int) -> Program:
    return _KINDS[seed // _SEEDS_PER_KIND % len(_KINDS)](seed).program()

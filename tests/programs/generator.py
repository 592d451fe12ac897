"""Seeded random kernels, free of races and of undefined behaviour. prelude.h has their words."""

from tests.programs.shapes import ShapeGenerator
from tests.programs.statements import Generator
from tests.programs.syntax import Program

# From this seed on, programs also have the shapes of real kernels that the translator optimises.
FIRST_SHAPED = 1_000_000


def generate(seed: int) -> Program:
    return (ShapeGenerator if seed >= FIRST_SHAPED else Generator)(seed).program()

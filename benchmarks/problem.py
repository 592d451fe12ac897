"""What a benchmark is: a kernel's file, its inputs at each size, and NumPy's answer."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np

SIZES = ("tiny", "cpu", "cores", "gpu")  # `cores` is `cpu` where a kernel does not give it


class WrongResult(Exception):
    pass


@dataclass
class Problem:
    """One launch. Its first arguments are the outputs, which start as zeros."""

    grid: tuple[int, ...]
    block: tuple[int, ...]
    arguments: list[Any]
    reference: Callable[[], np.ndarray]
    tolerance: float = 0.0  # relative, and absolute as a share of the mean magnitude
    checked: Any = ...  # an index into the output
    share_wrong: float = 0.0
    flops: int = 0
    outputs: int = 1  # several are checked as one flat array

    @cached_property
    def expected(self) -> np.ndarray:
        return self.reference()

    @property
    def shape(self) -> tuple[tuple[int, ...], tuple[int, ...]]:
        """The grid and the block, each in three dimensions."""
        return (*self.grid, 1, 1)[:3], (*self.block, 1, 1)[:3]

    def output(self, read: Callable[[int], np.ndarray]) -> np.ndarray:
        """Returns what `check` takes, given a way to read an argument by its position."""
        if self.outputs == 1:
            return read(0)
        return np.concatenate([read(position).ravel() for position in range(self.outputs)])

    def check(self, output: np.ndarray) -> None:
        got, expected = output[self.checked], self.expected
        if np.array_equal(got, expected):
            return
        bound = self.tolerance * (np.abs(expected) + np.abs(expected).mean(dtype=np.float32))
        wrong = ~(np.abs(got - expected) <= bound)
        if wrong.mean() > self.share_wrong:
            first = tuple(map(int, np.unravel_index(wrong.argmax(), wrong.shape)))
            raise WrongResult(
                f"{wrong.sum()} of {wrong.size} values are wrong; "
                f"at {first}, {got[first]} should be {expected[first]}"
            )


Make = Callable[[np.random.Generator, int], Problem]


class Workload(NamedTuple):
    make: Make
    sizes: dict[str, int]
    opencl: bool  # whether that language can express it
    matrix_cores: bool  # no peer can compile it, nor every GPU

    @property
    def name(self) -> str:
        return self.make.__name__

    @property
    def path(self) -> Path:
        """The source is in the nearest folder named kernels, at or above the workload's file."""
        folders = (each / "kernels" for each in Path(inspect.getfile(self.make)).parents)
        return next(filter(Path.is_dir, folders)) / f"{self.name}.hip"

    def problem(self, size: str) -> Problem:
        return self.make(np.random.default_rng(1), self.sizes.get(size, self.sizes["cpu"]))


def workload(
    *, opencl: bool = True, matrix_cores: bool = False, **sizes: int
) -> Callable[[Make], Workload]:
    """Marks a function that has a kernel's name, and makes its problem of a given size."""
    return lambda make: Workload(make, sizes, opencl, matrix_cores)


def workloads_in(*modules: ModuleType) -> dict[str, Workload]:
    values = (value for module in modules for value in vars(module).values())
    return {value.name: value for value in values if isinstance(value, Workload)}

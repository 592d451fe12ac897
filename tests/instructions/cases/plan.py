"""How many of the possible cases to make, and with what seed."""

from collections.abc import Iterable
from random import Random
from typing import NamedTuple

from tests.instructions.harness.target import Target


class Plan(NamedTuple):
    target: Target
    seed: int = 0
    everything: bool = False

    def rng(self, topic: str) -> Random:
        """Each wave size gets other choices, and a new instruction does not change the rest."""
        return Random(f"{self.seed} {self.target} {topic}")

    def sample(self, rng: Random, choices: Iterable, count: int) -> list:
        choices = list(choices)
        if self.everything:
            return choices
        # Not `Random.sample`, whose choices may change with Python and then miss the cache.
        return sorted(choices, key=lambda _: rng.random())[:count]

    def present(self, *names: str) -> list[str]:
        return [name for name in names if name in self.target.forms]

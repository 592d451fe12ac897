"""The instructions that the waves of a few workgroups ran, in order."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Indices = NDArray[np.int32]


class Paths(NamedTuple):
    """The instruction traces of the sampled workgroups, which the simulator calls kinds."""

    rows: Indices  # of the kernel's listing
    wave_bounds: Indices  # for each wave, a start and an end in `rows`
    group_starts: Indices  # in the list of waves, and one more

    @property
    def kinds(self) -> int:
        return len(self.group_starts) - 1

    @property
    def instructions_per_group(self) -> float:
        return float(np.diff(self.wave_bounds).sum()) / self.kinds

    def longest_group(self) -> tuple[Paths, int]:
        """Returns the workgroup with the longest wave, and that wave's length."""
        lengths = np.diff(self.wave_bounds)[:, 0]
        kind = int(np.searchsorted(self.group_starts, lengths.argmax(), "right")) - 1
        return self._replace(group_starts=self.group_starts[kind : kind + 2]), int(lengths.max())


def read_paths(words: Indices, regions: Sequence[Indices]) -> Paths:
    """Expands what the profiler's `write_paths` wrote, given the rows of each counted region.

    For each workgroup that is its number of waves, and for each wave a length and so many regions.
    A negative length is the complement of the position of an earlier, equal path.
    """
    pieces: list[Indices] = [np.zeros(0, np.int32)]
    known: dict[int, tuple[int, int]] = {}
    bounds: list[tuple[int, int]] = []
    starts, at, size, values = [0], 0, 0, words.tolist()
    while at < len(values) and (waves := values[at]):  # a zero pads the end
        at += 1
        for _ in range(waves):
            if (length := values[at]) >= 0:
                own = [regions[index] for index in values[at + 1 : at + 1 + length]]
                known[at] = size, (size := size + sum(map(len, own)))
                pieces += own
            bounds.append(known[at if length >= 0 else ~length])
            at += 1 + max(length, 0)
        starts.append(len(bounds))
    if not bounds:  # the dispatch was stopped before it began
        bounds, starts = [(0, 0)], [0, 1]
    return Paths(np.concatenate(pieces), np.array(bounds, np.int32), np.array(starts, np.int32))

"""How each GPU's caches and LDS are organised, beyond the sizes that `targets` gives.

docs/profiling.md says which figures were measured and which are assumed.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from softwave.targets import Cache, Gpu


class Level(NamedTuple):
    name: str
    size_bytes: int  # of one instance
    line_bytes: int
    fill_bytes: int  # what a miss fetches
    ways: int
    shared_by: str
    instances: int
    keeps_writes: bool

    @property
    def prefix(self) -> str:
        """Of its counters."""
        return self.name.lower()


def level_of(gpu: Gpu, cache: Cache) -> Level:
    name, size, line, shared_by, ways, fill = cache
    keeps_writes = cache.keeps_writes and cache is not gpu.tlb
    return Level(name, size, line, fill, ways, shared_by, gpu.instances(cache), keeps_writes)


def vector_caches(gpu: Gpu) -> list[Level]:
    """Nearest first."""
    return [level_of(gpu, cache) for cache in gpu.caches]

"""The GPUs that softwave can be, as data, and the occupancy rule."""

from softwave.targets.catalog import GPUS, find_gpu
from softwave.targets.gpu import Cache, Generation, Gpu
from softwave.targets.residency import Occupancy, occupancy

__all__ = ["GPUS", "Cache", "Generation", "Gpu", "Occupancy", "find_gpu", "occupancy"]

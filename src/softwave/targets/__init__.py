"""The GPUs that softwave can be, as data, and the occupancy rule."""

from softwave.targets.catalog import DEFAULT_GPU, GPUS, PRODUCTS
from softwave.targets.features import Features
from softwave.targets.gpu import Cache, Generation, Gpu
from softwave.targets.residency import Occupancy, occupancy
from softwave.targets.selection import find_gpu, selected_gpu

__all__ = [
    "DEFAULT_GPU",
    "GPUS",
    "PRODUCTS",
    "Cache",
    "Features",
    "Generation",
    "Gpu",
    "Occupancy",
    "find_gpu",
    "occupancy",
    "selected_gpu",
]

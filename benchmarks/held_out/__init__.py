"""Kernels that show how softwave does on code it has not seen. Time them, but never tune on them.

They are a seeded draw from the application kernels, with one or two of each shape.
"""

from benchmarks.held_out import workloads
from benchmarks.problem import workloads_in

HELD_OUT = workloads_in(workloads)

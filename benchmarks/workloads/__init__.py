"""The inputs of each kernel in ../kernels, and NumPy's answer, by field."""

from benchmarks.problem import workloads_in
from benchmarks.workloads import functions, learning, physics, searching, solvers, textbook

TEXTBOOK = workloads_in(textbook)
APPLICATIONS = workloads_in(functions, learning, physics, searching, solvers)
WORKLOADS = TEXTBOOK | APPLICATIONS

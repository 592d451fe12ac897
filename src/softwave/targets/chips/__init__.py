"""One module for each chip, with its products' limits, caches and timing parameters.

Limits are from AMD's GPU specification table, from `rocminfo` and `hipInfo` on the cards, and from
LLVM's description of each target. Each timing figure is marked: `published` by AMD, in LLVM or by a
microbenchmark that the model is not scored on; `fitted` to the measurements of
benchmarks/calibration; or `assumed`. A figure that a chip takes over from another is assumed for
it. docs/timing.md and docs/profiling.md name the sources.
"""

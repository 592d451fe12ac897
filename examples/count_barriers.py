"""Counts the barriers that waves execute, by kernel and source line.

softwave run --observer examples/count_barriers.py:BarrierCounter PROGRAM
"""

from collections import Counter

import softwave


class BarrierCounter(softwave.Observer):
    def __init__(self):
        self.barriers = Counter()

    def instrument(self, site):
        if site.opcode.unit == "barrier":
            site.count()

    def consume(self, batch):
        for site, count in batch.counts.items():
            self.barriers[site.kernel, site.line] += count.waves

    def finish(self):
        for (kernel, line), waves in self.barriers.items():
            print(f"{waves} barriers in {kernel}" + (f" at line {line[1]}" if line else ""))

"""The sets of kernels that `-k` chooses from, and whose results are summed up apart."""

from benchmarks.held_out import HELD_OUT
from benchmarks.problem import Workload
from benchmarks.workloads import APPLICATIONS, TEXTBOOK, WORKLOADS

SETS = {"textbook": TEXTBOOK, "applications": APPLICATIONS, "held-out": HELD_OUT}
EVERY_WORKLOAD = WORKLOADS | HELD_OUT
GROUPS = {**SETS, "tuned": WORKLOADS, "all": EVERY_WORKLOAD}


def select(names: list[str]) -> list[Workload]:
    """Takes names of kernels and of groups. Raises KeyError for any other."""
    chosen: dict[str, Workload] = {}
    for name in names:
        chosen |= GROUPS.get(name) or {name: EVERY_WORKLOAD[name]}
    return list(chosen.values())

"""Runs the instruction tests with other seeds, or in every form and mode.

python -m tests.instructions.sweep --everything --seeds 3 --match 'v_fma|ds_'
"""

import argparse
import re
import sys
import time
from collections.abc import Iterable, Iterator
from itertools import product

import softwave
from tests.instructions.cases import FAMILIES
from tests.instructions.cases.plan import Plan
from tests.instructions.cases.selection import SLICED, slice_of
from tests.instructions.harness.case import Case
from tests.instructions.harness.runner import CASES_PER_KERNEL, code_object, failures, kernels
from tests.instructions.harness.target import TARGETS
from tests.programs.variants import Variant


def _arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    add = parser.add_argument
    add("--everything", action="store_true", help="every form and mode, not a sample")
    add("--slice", action="store_true", help="only what pytest runs")
    add("--seeds", type=int, default=1, help="how many")
    add("--first-seed", type=int, default=0)
    add("--target", default="", help="a pattern for names such as gfx1151-wave64")
    add("--family", default="", help="a pattern for names such as vector.floating")
    add("--match", default="", help="a pattern for a case's assembly")
    add("--backend", default="cpu")
    add("--tier", choices=["baseline"], default="", help="of the CPU back end; else optimised")
    add("--apart", action="store_true", help="give each case a kernel of its own")
    add(
        "--assemble-only", action="store_true", help="fill the cache for a machine with no compiler"
    )
    return parser.parse_args()


def _groups(plan: Plan, arguments: argparse.Namespace) -> Iterator[tuple[str, Iterable[Case]]]:
    if arguments.slice and plan.target in SLICED:
        yield "slice", slice_of(plan.target)
    else:
        yield from (
            (name, make(plan))
            for name, make in FAMILIES.items()
            if re.search(arguments.family, name)
        )


def _run(plan: Plan, cases: Iterable[Case], arguments: argparse.Namespace) -> tuple[int, int]:
    """Returns how many cases ran, and how many went wrong."""
    cases = [case for case in cases if re.search(arguments.match, "\n".join(case.lines))]
    device = Variant("O3", plan.target.gpu.target, tier=arguments.tier).device(arguments.backend)
    wrong = 0
    for kernel in kernels(plan.target, cases, 1 if arguments.apart else CASES_PER_KERNEL):
        try:
            code_object(kernel)
            found = [] if arguments.assemble_only else failures(device, kernel, plan.seed)
        except softwave.SoftwaveError as error:
            found = [f"the kernel that starts with {'; '.join(kernel.cases[0].lines)}: {error}"]
        wrong += len(found)
        print(*found, sep="\n", end="\n" * bool(found))
    return len(cases), wrong


def main() -> int:
    arguments = _arguments()
    seeds = range(arguments.first_seed, arguments.first_seed + arguments.seeds)
    targets = [target for target in TARGETS if re.search(arguments.target, str(target))]
    total = total_wrong = 0
    for seed, target in product(seeds, targets):
        plan = Plan(target, seed, arguments.everything)
        for name, cases in _groups(plan, arguments):
            start = time.process_time()
            count, wrong = _run(plan, cases, arguments)
            total, total_wrong = total + count, total_wrong + wrong
            if count:
                outcome = f"{count} cases, {wrong} wrong, {time.process_time() - start:.1f} s"
                print(f"# seed {seed} {target} {name}: {outcome}", flush=True)
    print(f"# {total} cases, {total_wrong} wrong")
    return int(total_wrong > 0 or total == 0)


if __name__ == "__main__":
    sys.exit(main())

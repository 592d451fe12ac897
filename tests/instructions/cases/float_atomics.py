"""Denormals in float atomics, by address space and mode.

LLVM's `shouldExpandAtomicRMWInIR` has the rules for sums. Those for comparisons are rocjitsu's
captures on gfx1030, gfx1100 and MI300A.
"""

from collections.abc import Iterator
from dataclasses import replace

from tests.instructions.cases import flat, lds
from tests.instructions.cases.plan import Plan
from tests.instructions.harness.case import Case
from tests.instructions.reference.formats import Mode
from tests.instructions.reference.memory import FLUSHING, in_mode

_KEEPING = Mode()
_MODES = [FLUSHING, Mode(0, 0, 1, 2), Mode(0, 0, 2, 1), _KEEPING]
_UPDATES = [f"{verb}_f{n}" for verb in ("add", "min", "max", "cmpswap") for n in (32, 64)]


def _cases(plan: Plan, update: str, mode: Mode) -> Iterator[Case]:
    rng = plan.rng(f"{update} {mode}")
    in_lds = in_mode(update, _KEEPING if update == "add_f64" else mode)
    in_memory = in_mode(update, mode if "cmpswap" in update else _KEEPING)
    if update == "add_f32" and plan.target.dialect.atomics_flush:
        in_memory = in_mode(update, FLUSHING)
    for name in plan.present(f"ds_{update.replace('cmpswap', 'cmpstore').replace('_', '_rtn_')}"):
        yield lds.single(plan, rng, name, in_lds, "loaded")
    for name in plan.present(f"global_atomic_{update}"):
        yield flat.global_access(plan, rng, name, in_memory, "base")
    for name in plan.present(f"flat_atomic_{update}"):
        yield flat.flat_access(plan, rng, name, in_lds, ("lds",))
        yield flat.flat_access(plan, rng, name, in_memory, ("memory",))


def denormals(plan: Plan) -> Iterator[Case]:
    rng = plan.rng("float atomics")
    for update in _UPDATES:
        for mode in _MODES if update == "add_f32" else plan.sample(rng, _MODES[:3], 1):
            for case in _cases(plan, update, mode):
                yield replace(case, launch=case.launch._replace(mode=mode))

"""Makes every workgroup start in the baseline tier, and leave it by on-stack replacement."""

import ctypes
from itertools import cycle
from unittest import mock

from softwave.backends.cpu.native_library import Budget, Optimised
from softwave.backends.cpu.tiers import TierChoice, Tiers
from softwave.backends.cpu.translation import program_for
from softwave.backends.tiers import Tier

ALL_LOOPS = 99
_NEVER = 1 << 62
_kept = []


def replacing_after(*words, depth=ALL_LOOPS, through=lambda entry: entry):
    """Patches the choice of tier. Each new plan hands over after the next number of words of
    bytecode, at the first point that has an entry. `through` may wrap the new code's address."""
    delays = cycle(words)

    def choose(self, recipe, dispatch):
        baseline = program_for(recipe, Tier.BASELINE)
        if recipe.instrumentation or recipe.shuffles:
            return TierChoice(baseline, Tier.BASELINE)
        code = program_for(recipe._replace(osr_depth=depth), Tier.OPTIMISED)
        assert code.layout == baseline.layout
        osr = Optimised(through(code.entry), code.frame_bytes, depth)
        budget = Budget(_NEVER, _NEVER, next(delays), osr=ctypes.addressof(osr))
        _kept.append((osr, budget))
        return TierChoice(baseline, Tier.BASELINE, ctypes.addressof(budget))

    return mock.patch.object(Tiers, "choose", choose)

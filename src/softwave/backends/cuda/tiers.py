"""Tiered compilation: LLVM and the driver take seconds over a large kernel.

In the first run that launches one, it starts in the baseline tier (interpreter.py). The host is
idle meanwhile, so another process optimises it at once, and has the driver cache the result.

Code cannot change under a running grid. So a launch goes in slices that about fill the card, and
each slice waits for the last one or for the optimiser, whichever ends first. The host thus never
waits for longer than it would have for the optimiser alone, and little slow work is ever queued.
The optimised code then takes the rest of the grid at once.

A later run waits for whatever the optimiser has left undone, as a short program would otherwise
stay in the baseline tier for good.
"""

from __future__ import annotations

from contextlib import suppress
from typing import TYPE_CHECKING

from softwave.backends.cuda.driver import card
from softwave.backends.cuda.queue import poll
from softwave.backends.cuda.translation import Recipe, Translation, translate
from softwave.backends.tiers import Tier, code_bytes, optimisers, start_thread
from softwave.cache import Note
from softwave.errors import SoftwaveError
from softwave.settings import dumped_passes

if TYPE_CHECKING:
    from softwave.backends.interface import Marker

_MOST_UNTIERED_BYTES = 24 << 10  # of machine code, over which the optimiser takes about 2 s
_DEBUG_BUILD_WEIGHT = 2  # and of any other code whose calls need a stack


def _is_large(recipe: Recipe) -> bool:
    weight = _DEBUG_BUILD_WEIGHT if recipe.kernel.descriptor.dynamic_stack else 1
    limit = _MOST_UNTIERED_BYTES // weight
    size = code_bytes(recipe.kernel, recipe.gpu, lambda own, others: own <= limit < own + others)
    return size > limit


def first_tier(recipe: Recipe, forced: Tier | None) -> tuple[Recipe, Tier]:
    """Returns what the process starts with. The kernel then counts as launched."""
    tiered = recipe._replace(is_tiered=True)
    if forced:
        return tiered if forced is Tier.BASELINE else recipe, forced
    if dumped_passes() or recipe.is_optimised():
        return recipe, Tier.OPTIMISED
    launched = Note("cuda-launched", tiered.key(Tier.OPTIMISED))
    if launched.read():
        return tiered, Tier.OPTIMISED
    if not _is_large(recipe):
        return recipe, Tier.OPTIMISED
    launched.write(b"yes")
    return tiered, Tier.BASELINE


def _optimise_and_assemble(recipe: Recipe) -> Translation:
    """Loading code leaves it in the driver's own cache, where the program then finds it."""
    translation = translate(recipe)
    with suppress(SoftwaveError):  # the card may have no room for another context
        card().load_module(translation.ptx, translation.effort)
    return translation


class Optimiser:
    """Replaces one baseline translation, and paces its launches until then."""

    def __init__(self, recipe: Recipe) -> None:
        self._recipe = recipe
        self._result: Translation | None = None
        self.last_launch: Marker | None = None
        self._thread = start_thread("optimiser", self._run)

    def _run(self) -> None:
        from softwave.backends.apart import run_apart

        with optimisers(), suppress(Exception):  # `result` tries again, and raises it
            self._result = run_apart(_optimise_and_assemble, self._recipe)

    def is_done(self) -> bool:
        return not (self._thread and self._thread.is_alive())

    def await_turn(self) -> None:
        if last := self.last_launch:
            poll(lambda: self.is_done() or last.reached())

    def result(self) -> Translation:
        """Waits for the optimised code."""
        poll(self.is_done)
        return self._result or translate(self._recipe)

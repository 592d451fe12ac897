"""Spare contexts of the card, which load and run a kernel while the primary context is held.

They share its memory, and the card gives each context time slices. One takes some 500 MiB.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    from softwave.backends.cuda.driver import Card


class SideContext(NamedTuple):
    handle: Any
    functions: dict[object, Any]  # those loaded in it


class SideContexts:
    def __init__(self, card: Card) -> None:
        self._card = card
        self._idle: list[SideContext] = []

    @contextmanager
    def current(self) -> Iterator[SideContext]:
        """Gives this thread an idle context, which it must leave idle."""
        try:
            context = self._idle.pop()
            self._card("cuCtxPushCurrent", context.handle)
        except IndexError:
            context = SideContext(self._card.push_new_context(), {})
        try:
            yield context
        finally:
            self._card("cuCtxPopCurrent")
            self._idle.append(context)

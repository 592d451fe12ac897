"""The bounds of the array that an access belongs to, from the compiler's notes."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING

from softwave.codeobject.notes import AccessNote
from softwave.ir.attributes import Space
from softwave.ir.graph import Node
from softwave.observers.check.sites import CheckSite, Flags

if TYPE_CHECKING:
    from softwave.isa.instruction import Instruction


class SiteBounds:
    """Gives the sites of accesses their bounds."""

    def __init__(
        self,
        note_at: Callable[[int], AccessNote | None],
        instructions: Mapping[int, Instruction],
    ) -> None:
        self._note_at, self._instructions = note_at, instructions

    def bounded(self, site: CheckSite, node: Node) -> CheckSite:
        note = self._note_at(node.access.pc)
        if not note or not note.parts:
            return site
        low, high, line = note.parts[self._half_of(node, len(note.parts))]
        flags = site.flags | (Flags.HAS_LOCALS if node.access.space is Space.SCRATCH else 0)
        return site._replace(low=low, high=high, flags=int(flags), line=line)

    def _half_of(self, node: Node, count: int) -> int:
        """Returns which note is this access's. An LDS instruction's two are in address order."""
        fields = self._instructions[node.access.pc].fields
        if count == 1 or "offset1" not in fields:
            return 0
        return int(node.access.second != (fields["offset0"] > fields["offset1"]))

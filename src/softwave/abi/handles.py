"""Opaque pointers for C. None is ever reused, so a stale or foreign one is always noticed."""

from collections.abc import Callable
from itertools import count
from typing import Generic, TypeVar

from softwave.abi.parameters import CType

T = TypeVar("T")

_values = count(0x5057_0000_0010, 16)


class Handles(Generic[T]):
    """The live objects of one kind. `refusal` makes the error for any other value."""

    def __init__(self, refusal: Callable[[int], Exception]) -> None:
        self._refusal = refusal
        self._objects: dict[int, T] = {}
        self._handles: dict[T, int] = {}
        self.find = self._objects.get
        self.parameter = CType(convert=lambda _, handle: self[handle])

    def __getitem__(self, handle: int) -> T:
        found = self._objects.get(handle)
        if found is None:
            raise self._refusal(handle)
        return found

    def of(self, value: T) -> int:
        """Returns the object's handle, which is made on first use."""
        handle = self._handles.setdefault(value, next(_values))
        self._objects[handle] = value
        return handle

    def discard(self, value: T) -> None:
        self._objects.pop(self._handles.pop(value, 0), None)

    def objects(self) -> list[T]:
        return list(self._objects.values())

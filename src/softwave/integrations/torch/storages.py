"""Exchanges the memory of two storages, so that one can grow beneath all its views.

PyTorch does that through a C++ allocator, which a device written in Python has not got, and
2.11 has no call for it. So two fields of c10::StorageImpl are written here. They are
found by their values in a storage made for the purpose.
"""

from __future__ import annotations

import ctypes
from functools import cache
from typing import Any

import torch

from softwave.errors import SetupError

storage_at = torch._C._construct_storage_from_data_pointer
_Words = ctypes.c_uint64 * 8  # the class is larger than this


@cache
def _fields() -> tuple[int, ...]:
    """The indices of the words that hold the address and the size."""
    marks = 0x5AFE_0000_1000, 0x5AFE_2000
    probe = storage_at(marks[0], torch.device("cpu"), marks[1])
    words = list(_Words.from_address(probe._cdata))
    if any(words.count(mark) != 1 for mark in marks):
        raise SetupError(f"softwave cannot resize the storages of PyTorch {torch.__version__}")
    return tuple(map(words.index, marks))


def swap_memory(storage: Any, other: Any) -> None:
    """Exchanges two storages' memory.

    Both come from `storage_at`, so neither has a deleter that knows its address.
    """
    ours, theirs = _Words.from_address(storage._cdata), _Words.from_address(other._cdata)
    for field in _fields():
        ours[field], theirs[field] = theirs[field], ours[field]

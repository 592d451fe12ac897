"""Dispatches and transfers, as findings describe them."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from ctypes import Array, c_uint32

    from softwave.backends.interface import Dispatch
    from softwave.observers.check.host_sites import HostSite
    from softwave.observers.check.sites import CheckSite
    from softwave.targets import Gpu


class CheckedKernel(NamedTuple):
    """One translation of a kernel."""

    number: int
    gpu: Gpu
    sites: list[CheckSite]
    native_sites: Array[c_uint32]


class CheckedWork(NamedTuple):
    """A dispatch, or without one a transfer."""

    stream: int
    site: HostSite
    program: CheckedKernel | None = None
    dispatch: Dispatch | None = None
    is_fill: bool = False
    in_graph: bool = False
    is_gated: bool = False  # it waits for a value in memory, so what it follows is unknown

"""Where in the program the current call into softwave comes from."""

from __future__ import annotations

import ctypes
import os
import re
import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from softwave.observers.check.frameworks import is_frameworks
from softwave.runtime.operations import current_operation

if TYPE_CHECKING:
    from types import FrameType

    from softwave.codeobject.lines import LineTable

_PACKAGE = str(Path(__file__).parents[2]) + os.sep
_HIP_API = os.path.join(_PACKAGE, "api") + os.sep
_HSA_API = os.path.join(_HIP_API, "hsa") + os.sep
# What these run is the program's: its host functions, and PyTorch's operations on the CPU.
_GO_BETWEENS = tuple(
    os.path.join(_PACKAGE, each) for each in ("api/hip/streams", "integrations/torch")
)
_LIBRARY_CODE = re.compile(r"/(site|dist)-packages/|/lib/python3[^/]*/|^<frozen")
_MACHINERY = re.compile(
    r"/(libpython|python[\d.]*$|_ctypes|libffi|libc\.so|libamdhip|libhsa-|libomp|libsoftwave)"
)
_DEEPEST_STACK, _MOST_FRAMES_TRIED = 64, 24
_LARGEST_PROGRAM = 256 << 20  # reading the line tables of more would take minutes
_RTLD_DL_LINKMAP = 2
_libc = ctypes.PyDLL(None)


class HostSite(NamedTuple):
    """A place in the host program. Its return addresses are only looked up for a finding."""

    python_line: tuple[str, int] | None
    returns: tuple[int, ...]
    through_hip: bool
    operation: str | None = None  # PyTorch's or a library's
    through_hsa: bool = False
    graph_launch: HostSite | None = None  # if the call has only made a node

    def line(self) -> tuple[str, int] | None:
        """Returns the innermost call in the user's own files, or else in a framework's."""
        frames = [place for address in self.returns if (place := _place(address))]
        lines = (line for frame in frames[:_MOST_FRAMES_TRIED] for line in _lines_of(*frame))
        first = next(lines, None)
        if not first or not is_frameworks(first[0], ()):
            return first or self.python_line
        entry = next(filter(None, (_lines_of(*frame) for frame in reversed(frames))), [first])
        own = (each for each in (first, *lines) if not is_frameworks(each[0], [entry[-1][0]]))
        return next(own, self.python_line or first)


class _Replay(threading.local):
    site: HostSite | None = None


_replay = _Replay()


@contextmanager
def replaying(node: HostSite, launch: HostSite) -> Iterator[None]:
    """Attributes what a graph's node does to the call that made the node."""
    outer, _replay.site = _replay.site, node._replace(graph_launch=launch.graph_launch or launch)
    try:
        yield
    finally:
        _replay.site = outer


def current_site() -> HostSite:
    if _replay.site:
        return _replay.site
    frame: FrameType | None = sys._getframe(1)
    line, through_hip, through_hsa = None, False, False
    while frame and not line:
        file = frame.f_code.co_filename
        through_hip |= file.startswith(_HIP_API)
        through_hsa |= file.startswith(_HSA_API)
        if not file.startswith(_PACKAGE) and not _LIBRARY_CODE.search(file):
            line = file, frame.f_lineno
        frame = frame.f_back
    if not through_hip or not hasattr(_libc, "backtrace"):
        return HostSite(line, (), through_hip, current_operation.name)
    returns = (ctypes.c_size_t * _DEEPEST_STACK)()
    depth = _libc.backtrace(returns, _DEEPEST_STACK)
    return HostSite(line, tuple(returns[:depth]), through_hip, current_operation.name, through_hsa)


def interrupted_site(
    frame: FrameType | None, returns: Sequence[int], has_frame: bool
) -> HostSite | None:
    """Returns where a thread has stopped, or None if softwave has made the access.

    `has_frame` says whether the Python frame is that thread's own.
    """
    line = None
    while frame and not line:
        file = frame.f_code.co_filename
        if has_frame and file.startswith(_PACKAGE):
            if not file.startswith(_GO_BETWEENS):
                return None
            has_frame = False
        elif not file.startswith(_PACKAGE) and not _LIBRARY_CODE.search(file):
            line = file, frame.f_lineno
        frame = frame.f_back
    own = (
        each for each in returns if (place := _place(each)) and not _LIBRARY_CODE.search(place[0])
    )
    return HostSite(line, tuple(own), through_hip=False)


@cache
def _place(address: int) -> tuple[str, int] | None:
    """The file of the program's own that holds an address, and the address as it was linked."""
    info, link_map = (ctypes.c_void_p * 4)(), ctypes.POINTER(ctypes.c_size_t)()
    if not _libc.dladdr1(ctypes.c_void_p(address), info, ctypes.byref(link_map), _RTLD_DL_LINKMAP):
        return None
    file = os.fsdecode(ctypes.string_at(link_map[1])) or os.path.realpath("/proc/self/exe")
    return None if _MACHINERY.search(file) else (file, address - link_map[0])


def _lines_of(file: str, return_address: int) -> list[tuple[str, int]]:
    table = _line_table(file)
    return table.users_lines(return_address - 1) if table else []


@cache
def _line_table(file: str) -> LineTable | None:
    from softwave.codeobject.lines import LineTable

    with suppress(OSError):
        if os.path.getsize(file) <= _LARGEST_PROGRAM:
            return LineTable(Path(file).read_bytes())
    return None

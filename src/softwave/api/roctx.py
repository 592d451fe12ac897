"""roctx's marks and ranges, which show in a trace."""

import threading
from itertools import count

from softwave.abi.entries import Api, say_defect
from softwave.abi.parameters import OutSize, Size, Text

_range_numbers = count(1)


class Ranges(threading.local):
    version = 0
    per_thread = False
    depth = 0

    def succeeded(self) -> int:
        return 0

    def failed(self, name: str, error: BaseException) -> int:
        say_defect(name, error)
        return -1

    def describe(self, status: int) -> str:
        return str(status)


_ranges = Ranges()
roctx = Api(lambda: _ranges, failure=0)


def _major(ranges: Ranges) -> int:
    return 4


def _minor(ranges: Ranges) -> int:
    return 1


for _library in ("roctx", "roctracer"):
    roctx.query(_major, f"{_library}_version_major")
    roctx.query(_minor, f"{_library}_version_minor")


@roctx.query
def roctxMarkA(ranges: Ranges, message: Text | None) -> None:
    pass


@roctx.query
def roctxRangePushA(ranges: Ranges, message: Text | None) -> int:
    ranges.depth += 1
    return ranges.depth - 1


@roctx.query
def roctxRangePop(ranges: Ranges) -> int:
    if not ranges.depth:
        return -1
    ranges.depth -= 1
    return ranges.depth


@roctx.query
def roctxRangeStartA(ranges: Ranges, message: Text | None) -> int:
    return next(_range_numbers)


@roctx.query
def roctxRangeStop(ranges: Ranges, number: Size) -> None:
    pass


@roctx.query
def roctxGetThreadId(ranges: Ranges, number: OutSize | None) -> None:
    if number:
        number.set(threading.get_native_id())


def _advise_tool(ranges: Ranges) -> None:
    """Does nothing, as under ROCm without a profiler: these only tell one what to record."""


for _name in (
    *("roctracer_start", "roctracer_stop", "roctxProfilerPause", "roctxProfilerResume"),
    *(f"roctxName{thing}" for thing in ("OsThread", "HsaAgent", "HipDevice", "HipStream")),
):
    roctx.query(_advise_tool, _name)

"""roctx's marks and ranges, which show in a trace."""

import threading
from itertools import count

from softwave.abi.entries import Api, say_defect
from softwave.abi.parameters import Size, Text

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


@roctx.query
def roctx_version_major(ranges: Ranges) -> int:
    return 4


@roctx.query
def roctx_version_minor(ranges: Ranges) -> int:
    return 1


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
def roctracer_start(ranges: Ranges) -> None:
    """Does nothing, like roctracer_stop. They only tell a profiler what is worth recording."""


@roctx.query
def roctracer_stop(ranges: Ranges) -> None:
    pass

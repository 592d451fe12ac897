"""Until the recorder has moved to `analysis.occupancy`."""

import msgspec

from softwave.analysis import occupancy
from softwave.record.kernels import Resources


class Demand:
    @staticmethod
    def of(kernel: object, size: int, lds_bytes: int) -> occupancy.Demand:
        return occupancy.Demand.of(msgspec.convert(kernel, Resources), size, lds_bytes)

"""hipMemset, in all its forms."""

from softwave.abi.parameters import Address, Int, Size, SizeQuadruple, SizeTriple
from softwave.api.hip.status import require
from softwave.api.hip.thread import Thread
from softwave.api.hip.transfers import transfer_calls
from softwave.backends.interface import Dim3
from softwave.runtime.commands import Box, Fill


def fill_of(to: Box, value: int, unit: int, extent: Dim3) -> Fill:
    """Returns the command for a fill. The extent's width counts elements of `unit` bytes."""
    count, rows, slices = extent
    require(rows <= 1 or count * unit <= to.pitch, "the pitch is less than the width")
    require(slices <= 1 or rows * to.pitch <= to.slice_pitch, "the fill is taller than a slice")
    pattern = (value % (1 << 8 * unit)).to_bytes(unit, "little")
    return Fill(to, pattern, (count * unit, rows, slices))


def _declare(unit: int, linear_name: str, pitched_name: str) -> None:
    @transfer_calls(linear_name)
    def linear(thread: Thread, to: Address, value: Int, count: Size) -> Fill:
        return fill_of(Box(to), value, unit, (count, 1, 1))

    @transfer_calls(pitched_name)
    def pitched(
        thread: Thread, to: Address, pitch: Size, value: Int, width: Size, rows: Size
    ) -> Fill:
        if width == pitch and not width % unit:  # ROCm then takes the width for bytes
            width //= unit
        require(not rows or width * unit <= pitch, "the pitch is less than the width")
        return fill_of(Box(to, pitch), value, unit, (width, rows, 1))


_declare(1, "hipMemset", "hipMemset2D")
_declare(1, "hipMemsetD8", "hipMemsetD2D8")
_declare(2, "hipMemsetD16", "hipMemsetD2D16")
_declare(4, "hipMemsetD32", "hipMemsetD2D32")


@transfer_calls("hipMemset3D")
def _box(thread: Thread, to: SizeQuadruple, value: Int, extent: SizeTriple) -> Fill:
    address, pitch, row_bytes, rows = to
    fits = 0 in extent or extent[0] == pitch or max(extent[0], row_bytes) <= pitch
    require(fits, "the pitch is less than the width")
    return fill_of(Box(address, pitch, pitch * rows), value, 1, extent)

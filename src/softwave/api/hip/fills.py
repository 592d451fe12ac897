"""hipMemset, in all its forms."""

from softwave.abi.parameters import Address, Int, Size, SizeQuadruple, SizeTriple
from softwave.api.hip.handles import StreamHandle
from softwave.api.hip.status import require
from softwave.api.hip.thread import Thread, hip
from softwave.api.hip.transfers import submit_fill
from softwave.backends.interface import Dim3
from softwave.runtime.commands import Box, Fill


def fill_of(to: Box, value: int, unit: int, extent: Dim3) -> Fill:
    """The extent's width counts elements of `unit` bytes."""
    count, rows, slices = extent
    require(rows <= 1 or count * unit <= to.pitch, "the pitch is less than the width")
    require(slices <= 1 or rows * to.pitch <= to.slice_pitch, "the fill is taller than a slice")
    pattern = (value % (1 << 8 * unit)).to_bytes(unit, "little")
    return Fill(to, pattern, (count * unit, rows, slices))


def _declare_linear(name: str, unit: int) -> None:
    def fill_async(
        thread: Thread, to: Address, value: Int, count: Size, stream: StreamHandle
    ) -> None:
        submit_fill(thread, fill_of(Box(to), value, unit, (count, 1, 1)), stream)

    def fill(thread: Thread, to: Address, value: Int, count: Size) -> None:
        submit_fill(thread, fill_of(Box(to), value, unit, (count, 1, 1)), None)

    hip.entry(fill, name)
    hip.entry(fill_async, f"{name}Async")


def _declare_pitched(name: str, unit: int) -> None:
    def fill_async(
        thread: Thread,
        to: Address,
        pitch: Size,
        value: Int,
        width: Size,
        rows: Size,
        stream: StreamHandle,
    ) -> None:
        submit_fill(thread, fill_of(Box(to, pitch), value, unit, (width, rows, 1)), stream)

    def fill(thread: Thread, to: Address, pitch: Size, value: Int, width: Size, rows: Size) -> None:
        submit_fill(thread, fill_of(Box(to, pitch), value, unit, (width, rows, 1)), None)

    hip.entry(fill, name)
    hip.entry(fill_async, f"{name}Async")


_declare_linear("hipMemset", 1)
_declare_pitched("hipMemset2D", 1)
for _unit in (1, 2, 4):
    _declare_linear(f"hipMemsetD{8 * _unit}", _unit)
    _declare_pitched(f"hipMemsetD2D{8 * _unit}", _unit)


def _box_fill(pitched: tuple[int, int, int, int], value: int, extent: Dim3) -> Fill:
    address, pitch, _, rows = pitched
    return fill_of(Box(address, pitch, pitch * rows), value, 1, extent)


@hip.entry
def hipMemset3D(thread: Thread, to: SizeQuadruple, value: Int, extent: SizeTriple) -> None:
    submit_fill(thread, _box_fill(to, value, extent), None)


@hip.entry
def hipMemset3DAsync(
    thread: Thread, to: SizeQuadruple, value: Int, extent: SizeTriple, stream: StreamHandle
) -> None:
    submit_fill(thread, _box_fill(to, value, extent), stream)

"""How the reports name and group the entries of a run record."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
from typing import TYPE_CHECKING, TypeVar

from softwave.record import built_in
from softwave.report.text import short_name

if TYPE_CHECKING:
    from softwave.record.run import RunRecord, TransferRecord

Entry = TypeVar("Entry")
Key = TypeVar("Key", bound=Hashable)


def grouped(entries: Iterable[Entry], key: Callable[[Entry], Key]) -> dict[Key, list[Entry]]:
    groups = defaultdict(list)
    for entry in entries:
        groups[key(entry)].append(entry)
    return dict(groups)


def kernel_label(record: RunRecord, kernel_id: int, width: int = 44) -> str:
    """Returns a kernel's short name, whether it is built in, and its GPU if there are several."""
    kernel = record.kernels[kernel_id]
    name = labelled(short_name(kernel.name, width), kernel.built_in)
    return f"{name} on {record.gpus[kernel.gpu_id].target}" if len(record.gpus) > 1 else name


def labelled(name: str, is_built_in: bool) -> str:
    return f"{name} {built_in.LABEL}" if is_built_in else name


def copy_text(copy: TransferRecord) -> str:
    """Returns a copy's direction, and the OpenMP list item that it moves."""
    if mapped := copy.map:
        return f"{direction_of(copy)} of {mapped.item} ({mapped.file}:{mapped.line})"
    return direction_of(copy)


def direction_of(transfer: TransferRecord) -> str:
    sides = transfer.from_device, transfer.to_device
    return " to ".join("host" if side is None else "device" for side in sides)

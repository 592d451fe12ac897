"""Makes host memory reachable for the length of one launch."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING

import numpy as np

from softwave.runtime.commands import Copy
from softwave.runtime.device import BACKEND_ALIGNMENT
from softwave.runtime.host_memory import MEMORY

if TYPE_CHECKING:
    from softwave.python.context import Context

# Memory is lent by the page, and a small tensor shares its pages with the rest of the heap. A
# copy costs little, and keeps a kernel that forgets its mask from corrupting the interpreter.
LARGEST_COPIED_BYTES = 1 << 20


@contextmanager
def lent_to_kernel(context: Context, storages: Iterable[range]) -> Iterator[dict[range, int]]:
    """Gives what to add to the addresses in each storage. On leaving, waits for the device."""
    device, shifts, copies = context.device, {}, []
    with ExitStack() as cleanup:
        try:
            for span, members in _merged(storages):
                shift = 0
                if _is_copied(context, span):
                    # Triton has specialised the kernel on its pointers' alignment.
                    lead = span.start % BACKEND_ALIGNMENT
                    allocation = context.allocate(lead + len(span))
                    cleanup.callback(device.release, allocation)
                    shift = allocation.address + lead - span.start
                    context.stream.submit(Copy.linear(span.start + shift, span.start, len(span)))
                    copies.append((span, shift, np.empty(len(span), np.uint8)))
                else:
                    device.backend.register(span.start, len(span))
                    cleanup.callback(device.backend.unregister, span.start, len(span))
                shifts |= dict.fromkeys(members, shift)
            yield shifts
            for span, shift, result in copies:
                context.stream.submit(
                    Copy.linear(result.ctypes.data, span.start + shift, len(span))
                )
            context.synchronize()
        except BaseException:
            context.stop()  # nothing may still be running when the memory is taken back
            raise
    for span, _, result in copies:
        # An input is never written to: it may be mapped read-only, or in use by another thread.
        original = np.frombuffer(MEMORY[span.start : span.stop], np.uint8)
        if not np.array_equal(original, result):
            original[:] = result


def _is_copied(context: Context, span: range) -> bool:
    if not context.device.backend.device_memory_is_host_visible:
        return True
    # With XNACK the kernel may also reach the original, through a table of pointers.
    return len(span) <= LARGEST_COPIED_BYTES and not context.device.xnack


def _merged(storages: Iterable[range]) -> list[tuple[range, list[range]]]:
    """Storages can overlap, as those made from one NumPy array do, and then share one copy."""
    groups: list[tuple[range, list[range]]] = []
    for storage in sorted(storages, key=lambda each: each.start):
        if groups and storage.start < groups[-1][0].stop:
            span, members = groups.pop()
            groups.append((range(span.start, max(span.stop, storage.stop)), [*members, storage]))
        else:
            groups.append((storage, [storage]))
    return groups

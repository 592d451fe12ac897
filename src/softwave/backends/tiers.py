"""What the back ends' tiered compilation shares: a kernel's size, and optimising in the background.

Each back end's own tiers.py says when it optimises, and how its launches change tier.
"""

from __future__ import annotations

import os
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from enum import Enum
from functools import cache
from typing import TYPE_CHECKING

from softwave.settings import available_cores

if TYPE_CHECKING:
    from softwave.codeobject.code_object import Kernel
    from softwave.targets import Gpu

_MOST_OPTIMISERS = 8  # at a time, as each process takes from 0.1 to 1 GB


class Tier(Enum):
    BASELINE = "baseline"  # a back end's interpreter.py
    OPTIMISED = "optimised"  # its kernel.py


FORCED_TIERS = {"auto": None, "quick": Tier.BASELINE, "optimised": Tier.OPTIMISED}
"""By `Settings.host_tier`."""


def code_bytes(kernel: Kernel, gpu: Gpu, is_worth_decoding: Callable[[int, int], bool]) -> int:
    """Returns the size of a kernel with all that it may call.

    That is taken to be every function of its code object, unless the caller, given the kernel's own
    size and theirs, would have the calls followed.
    """
    code_object = kernel.code_object
    own: int = getattr(
        code_object.symbols.get(kernel.name), "size", 0
    )  # assembly need not give one
    others = sum(size for _, size, name in code_object.functions if name not in code_object.kernels)
    if own and not (others and is_worth_decoding(own, others)):
        return own + others
    from softwave.lift.control import find_code

    return sum(len(each.raw) for each in find_code(kernel, gpu).instructions.values())


def start_thread(name: str, target: Callable[[], None]) -> threading.Thread | None:
    """Returns None if the process is exiting, or has too many threads."""

    def run() -> None:
        import signal

        signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())  # they are the program's
        target()

    thread = threading.Thread(target=run, name=f"softwave {name}", daemon=True)
    with suppress(RuntimeError):
        if not sys.is_finalizing():
            thread.start()
            return thread
    return None


@cache
def optimisers() -> threading.Semaphore:
    """Returns what each optimiser holds while its process runs."""
    return threading.Semaphore(min(available_cores(), _MOST_OPTIMISERS))


os.register_at_fork(after_in_child=optimisers.cache_clear)

"""The threads that can do nothing until a kernel goes on. The sanitizer's deadlock test asks."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from threading import get_native_id

# By the thread's ID in the kernel: whether its wait is over.
blocked_threads: dict[int, Callable[[], bool]] = {}


@contextmanager
def blocked_until(is_over: Callable[[], bool] = lambda: False) -> Iterator[None]:
    """Without a test, it marks a thread of ours that never changes what a kernel waits for."""
    thread = get_native_id()
    blocked_threads[thread] = lambda: is_over()  # a new object, which tells one wait from the next
    try:
        yield
    finally:
        blocked_threads.pop(thread, None)

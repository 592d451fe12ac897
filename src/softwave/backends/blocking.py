"""The threads that can do nothing until a kernel goes on. The sanitizer's deadlock test asks."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from threading import get_native_id

# By the thread's ID in the kernel: whether its wait is over.
blocked_threads: dict[int, Callable[[], bool]] = {}


@contextmanager
def blocked_until(is_over: Callable[[], bool] = lambda: False) -> Iterator[None]:
    """Marks this thread as blocked. Without a test, it is one that never releases a kernel."""
    thread = get_native_id()
    blocked_threads[thread] = lambda: is_over()  # a new object, which tells one wait from the next
    try:
        yield
    finally:
        blocked_threads.pop(thread, None)

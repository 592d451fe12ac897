"""Signals that ask a command to end, and holding one back while results are being saved."""

import signal
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

from softwave.progress import say

ENDING = (signal.SIGINT, signal.SIGQUIT, signal.SIGTERM, signal.SIGHUP)

_held: list[int] = []


class Interrupted(KeyboardInterrupt):
    def __init__(self, number: int) -> None:
        self.number = number


def handle(numbers: Iterable[int], handler: Callable[[int], object]) -> None:
    """One that we were started with ignored, as by nohup, stays so for us and for the target."""
    for number in numbers:
        if signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, lambda number, _: handler(number))


def hold() -> None:
    """From now on the first signal takes effect when the command is done, and a second at once."""
    handle(ENDING, _hold)


def allow() -> None:
    """From now on a signal raises `Interrupted`, as does one that was held."""
    handle(ENDING, _interrupt)
    if _held:
        _interrupt(_held.pop())


@contextmanager
def delivered_at_end() -> Iterator[None]:
    """Around a whole command."""
    before = {number: signal.getsignal(number) for number in ENDING}
    try:
        yield
    finally:
        for number, handler in before.items():
            if signal.getsignal(number) != handler:
                signal.signal(number, handler)
    if _held:
        _interrupt(_held.pop())


def _hold(number: int) -> None:
    if _held:
        _interrupt(number)
    _held.append(number)
    say("saving the results first; interrupt again to stop at once")


def _interrupt(number: int) -> None:
    raise Interrupted(number)

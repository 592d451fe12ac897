"""Signals. A handle is the address of an amd_signal_t that kernels can reach too."""

import ctypes
import operator
import time
from collections.abc import Callable, Sequence
from typing import Annotated

from softwave.abi.parameters import (
    Address,
    CType,
    OutPointer,
    OutSize,
    Pointer,
    Size,
    Unsigned,
    read_array,
    write_array,
)
from softwave.abi.waiting import Word, announce_change, await_change
from softwave.api.hsa import scheduler
from softwave.api.hsa.agents import AGENTS, AgentHandle
from softwave.api.hsa.library import (
    LOADS,
    STORES,
    UPDATES,
    Library,
    in_orders,
    teardown,
    untraced,
)
from softwave.api.hsa.memory import host_device
from softwave.api.hsa.status import HsaError, Status, require
from softwave.backends.blocking import blocked_until
from softwave.progress import say_once
from softwave.runtime import host_memory
from softwave.runtime.clock import Span

Comparison = Callable[[int, int], bool]
_COMPARISONS: tuple[Comparison, ...] = (operator.eq, operator.ne, operator.lt, operator.ge)
_SIGNAL_BYTES, _SLAB_BYTES, _VALUE_OFFSET = 64, 1 << 16, 8
_USER, _DOORBELL = 1, -1
_IPC = 2
_Handler = ctypes.CFUNCTYPE(ctypes.c_bool, ctypes.c_int64, ctypes.c_size_t)

_signals: dict[int, "Signal"] = {}
_unused: list[int] = []
_awaited: list["Signal"] = []  # once for each thread that waits for it


class Signal:
    def __init__(self, library: Library, value: int, ring: Callable[[int], None] | None = None):
        """A doorbell has `ring`, which receives each new value."""
        with scheduler.lock:
            if not _unused:
                slab = host_device(library).backend.allocate(_SLAB_BYTES, host=True)
                _unused.extend(range(slab, slab + _SLAB_BYTES, _SIGNAL_BYTES))
            self.handle = _unused.pop()
            _signals[self.handle] = self
        host_memory.write(self.handle, bytes(_SIGNAL_BYTES))
        write_array(self.handle, [_DOORBELL if ring else _USER, value], "q")
        self._cell = ctypes.c_int64.from_address(self.handle + _VALUE_OFFSET)
        self.ring = ring
        self.destroyed = False
        self.span = [0, 0]  # when the work that last completed it started and ended

    @property
    def value(self) -> int:
        return self._cell.value

    def look(self) -> Word:
        """Returns the value with its place, for a wait."""
        return Word(self._cell, self._cell.value)

    def update(self, function: Callable[[int, int], int], operand: int) -> int:
        """Returns the old value."""
        with scheduler.lock:
            old = self._cell.value
            self._cell.value = function(old, operand)
            if self.ring:
                self.ring(self._cell.value)
            scheduler.settle()
        if self in _awaited:
            announce_change()
        return old

    def complete(self, span: Span) -> None:
        self.span = list(span)
        self.update(operator.sub, 1)

    def destroy(self) -> None:
        with scheduler.lock:
            self._cell, self.destroyed = ctypes.c_int64(self.value), True
            _unused.append(_signals.pop(self.handle).handle)
            scheduler.settle()


def awaiting_zero(signals: list[Signal]) -> list[Word]:
    """Removes the signals that are zero from the list, and returns the words of the others."""
    unmet = {signal: word for signal in signals if (word := signal.look()).seen}
    signals[:] = unmet
    return list(unmet.values())


def signal_of(handle: int) -> Signal:
    if (signal := _signals.get(handle)) is None:
        raise HsaError(Status.INVALID_SIGNAL, f"{handle:#x} is no signal")
    return signal


def _operand(_: Library, handle: int) -> Signal:
    if handle not in _signals:
        say_once("an operation on a signal was ignored: the handle is not that of a live signal")
    return signal_of(handle)


def comparison(condition: int) -> Comparison:
    require(condition < len(_COMPARISONS), f"{condition} is no hsa_signal_condition_t")
    return _COMPARISONS[condition]


SignalHandle = Annotated[Signal, CType(convert=lambda _, handle: signal_of(handle))]
_Operand = Annotated[Signal, CType(convert=_operand)]  # of a call that returns no status
_Value = Annotated[int, CType("int64_t {0}", "L")]


@untraced.entry
def hsa_amd_signal_create(
    library: Library,
    value: _Value,
    count: Unsigned,
    consumers: Address,
    attributes: Size,
    result: OutSize,
) -> None:
    library.require_open()
    agents = {AGENTS[handle] for handle in read_array(consumers, count)}
    require(len(agents) == count, "a consumer is named twice")
    require(not attributes & _IPC, "signals cannot be shared between processes")
    result.set(Signal(library, value).handle)


@untraced.entry
def hsa_signal_create(
    library: Library, value: _Value, count: Unsigned, consumers: Address, result: OutSize
) -> None:
    hsa_amd_signal_create(library, value, count, consumers, 0, result)


@teardown.entry
def hsa_signal_destroy(library: Library, handle: Pointer) -> None:
    library.require_open()
    signal = signal_of(handle)
    require(not signal.ring, "a doorbell belongs to its queue", Status.INVALID_SIGNAL)
    signal.destroy()


@untraced.entry
def hsa_amd_signal_value_pointer(
    library: Library, signal: SignalHandle, result: OutPointer
) -> None:
    result.set(signal.handle + _VALUE_OFFSET)


def _load(library: Library, signal: _Operand) -> int:
    return signal.value


def _updating(function: Callable[[int, int], int]) -> Callable[..., int]:
    def update(library: Library, signal: _Operand, value: _Value) -> int:
        return signal.update(function, value)

    return update


def _swap(library: Library, signal: _Operand, expected: _Value, value: _Value) -> int:
    return signal.update(lambda old, new: new if old == expected else old, value)


_FOR_EVER = 10**14  # nanoseconds: more than a day
_LONGEST_SLEEP = 50_000_000  # as Python runs its signal handlers only between two sleeps


def _wait_for_any(
    tests: Sequence[tuple[Signal, Comparison, int]], nanoseconds: int
) -> tuple[int, int] | None:
    """Returns the index of a test that passes, and its signal's value."""
    deadline = time.monotonic_ns() + nanoseconds

    def is_over() -> bool:
        return nanoseconds < _FOR_EVER or any(test(s.value, bound) for s, test, bound in tests)

    signals = [signal for signal, _, _ in tests]
    _awaited.extend(signals)
    try:
        while True:
            with scheduler.lock:  # so that what a change sets off comes before the wait's end
                words = [signal.look() for signal in signals]
            for index, (_, passes, bound) in enumerate(tests):
                if passes(words[index].seen, bound):
                    return index, words[index].seen
            if (left := deadline - time.monotonic_ns()) <= 0:
                return None
            with blocked_until(is_over):
                await_change(words, min(left, _LONGEST_SLEEP))
    finally:
        for signal in signals:
            _awaited.remove(signal)


def _wait(
    library: Library,
    signal: _Operand,
    condition: Unsigned,
    bound: _Value,
    timeout: Size,
    state: Unsigned,
) -> int:
    passed = _wait_for_any([(signal, comparison(condition), bound)], timeout)
    return passed[1] if passed else signal.value


_replace = _updating(lambda _, new: new)
in_orders("hsa_signal_load", LOADS, _load)
in_orders("hsa_signal_wait", LOADS, _wait)
in_orders("hsa_signal_store", STORES, _replace)
in_orders("hsa_signal_silent_store", "relaxed screlease", _replace)
in_orders("hsa_signal_exchange", UPDATES, _replace)
in_orders("hsa_signal_cas", UPDATES, _swap)
in_orders("hsa_signal_add", UPDATES, _updating(operator.add))
in_orders("hsa_signal_subtract", UPDATES, _updating(operator.sub))
in_orders("hsa_signal_and", UPDATES, _updating(operator.and_))
in_orders("hsa_signal_or", UPDATES, _updating(operator.or_))
in_orders("hsa_signal_xor", UPDATES, _updating(operator.xor))


@untraced.query
def hsa_amd_signal_wait_any(
    library: Library,
    count: Unsigned,
    signals: Pointer,
    conditions: Pointer,
    bounds: Pointer,
    timeout: Size,
    state: Unsigned,
    value: Address,
) -> int:
    tests = zip(
        [_operand(library, handle) for handle in read_array(signals, count)],
        map(comparison, read_array(conditions, count, "I")),
        read_array(bounds, count, "q"),
        strict=True,
    )
    passed = _wait_for_any(list(tests), timeout)
    if passed and value:
        write_array(value, [passed[1]], "q")
    return passed[0] if passed else 2**32 - 1


@untraced.query
def hsa_amd_signal_wait_all(
    library: Library,
    count: Unsigned,
    signals: Pointer,
    conditions: Pointer,
    bounds: Pointer,
    timeout: Size,
    state: Unsigned,
    values: Address,
) -> int:
    """Waits for each signal in turn. One that is null or stale counts as passed, with value 0."""
    deadline, seen = time.monotonic_ns() + timeout, []
    for handle, condition, bound in zip(
        read_array(signals, count),
        read_array(conditions, count, "I"),
        read_array(bounds, count, "q"),
        strict=True,
    ):
        passed: tuple[int, int] | None = (0, 0)
        if signal := _signals.get(handle):
            left = deadline - time.monotonic_ns()
            passed = _wait_for_any([(signal, comparison(condition), bound)], left)
        if passed is None:
            return 2**32 - 1
        seen.append(passed[1])
    if values:
        write_array(values, seen, "q")
    return 0


@untraced.entry
def hsa_amd_signal_async_handler(
    library: Library,
    signal: SignalHandle,
    condition: Unsigned,
    bound: _Value,
    handler: Pointer,
    data: Address,
) -> None:
    passes = comparison(condition)

    def step() -> list[Word] | None:
        if signal.destroyed:
            return None
        if not passes((word := signal.look()).seen, bound):
            return [word]
        scheduler.call_back(lambda: handle(word.seen))
        return None

    def handle(value: int) -> None:
        if _Handler(handler)(value, data):
            scheduler.watch(step)

    scheduler.watch(step)


@untraced.entry
def hsa_amd_async_function(library: Library, function: Pointer, data: Address) -> None:
    library.require_open()
    scheduler.call_back(lambda: ctypes.CFUNCTYPE(None, ctypes.c_size_t)(function)(data))


@untraced.entry
def hsa_amd_profiling_get_async_copy_time(
    library: Library, signal: SignalHandle, result: Pointer
) -> None:
    write_array(result, signal.span)


@untraced.entry
def hsa_amd_profiling_get_dispatch_time(
    library: Library, agent: AgentHandle, signal: SignalHandle, result: Pointer
) -> None:
    write_array(result, signal.span)


@untraced.entry
def hsa_amd_profiling_async_copy_enable(library: Library, enable: Unsigned) -> None:
    """Does nothing, as times are always taken."""
    library.require_open()

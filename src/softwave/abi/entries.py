"""An entry point is declared once, as a Python function with annotated parameters.

The declaration yields the C export, the conversion of arguments and the line in a trace.
"""

from __future__ import annotations

import os
from collections.abc import Callable
from functools import partial
from importlib import import_module
from typing import Any, NamedTuple, Protocol, TypeVar

from softwave.abi.parameters import CType, NullArgument, Out, c_type_of
from softwave.abi.process import the_platform, the_settings
from softwave.errors import SetupError
from softwave.progress import say, say_once
from softwave.runtime.observers import PROCESS

F = TypeVar("F", bound=Callable[..., "int | None"])
G = TypeVar("G", bound=Callable[..., object])


class NotOffered(Exception):
    """Ends a call that softwave does not have, which then names itself on stderr."""


class Caller(Protocol):
    """A calling thread's state: the first argument of every entry point."""

    version: int
    per_thread: bool

    def succeeded(self) -> int:
        """Returns the status of a call that returned None."""

    def failed(self, name: str, error: BaseException) -> int:
        """Returns the status of a call that raised. Only KeyboardInterrupt may escape."""

    def describe(self, status: int) -> str: ...


class Api(NamedTuple):
    """A family of C functions with one way of reporting errors."""

    caller: Callable[[], Caller]
    failure: int  # the status where Python cannot be reached
    traced: bool = True
    guard: Callable[[Any], None] | None = None  # receives the caller first, and may fail the call
    replayer: str = ""  # the C function that is tried first

    def replayed(self, replayer: str) -> Api:
        """Returns the family for calls that C may serve by itself (native/replays.h)."""
        return self._replace(replayer=f"replay_{replayer}")

    def entry(self, function: F, name: str = "") -> F:
        """Declares a function that returns a status, or None for success."""
        return self._declare(function, name or function.__name__, returns_status=True)

    def query(self, function: F, name: str = "") -> F:
        """Declares a function that returns an integer or a pointer, and zero if it fails."""
        return self._declare(function, name or function.__name__, returns_status=False)

    def _declare(self, function: F, name: str, *, returns_status: bool) -> F:
        if name in ENTRIES:
            raise ValueError(f"{name} is declared twice")
        ENTRIES[name] = Entry(self, name, function, returns_status)
        return function


def taking_parameters_of(model: Callable[..., object], function: G, **last: object) -> G:
    """Gives a function that ends in `*rest` the model's parameters, and then `last`."""
    del function.__annotations__["rest"]
    function.__annotations__ |= model.__annotations__ | last
    function.__module__ = model.__module__
    return function


class Entry(NamedTuple):
    api: Api
    name: str
    function: Callable[..., int | None]
    returns_status: bool

    def parameters(self) -> dict[str, CType]:
        _caller, *names = (name for name in self.function.__annotations__ if name != "return")
        return {name: c_type_of(self.function.__annotations__[name]) for name in names}


ENTRIES: dict[str, Entry] = {}


def say_defect(name: str, error: BaseException) -> None:
    import traceback

    place = traceback.extract_tb(error.__traceback__)[-1]
    say_once(
        f"{name} failed inside softwave, at {os.path.basename(place.filename)}:{place.lineno}: "
        f"{type(error).__name__}: {error}"
    )


def bind(
    name: str, module: str, function: str, version: int, per_thread: int, failure: int
) -> Callable[..., int]:
    """Returns the function that the bridge calls for an export, with the raw arguments."""
    try:
        import_module(module)
        return _bound(name, ENTRIES[function], version, bool(per_thread))
    except Exception as error:
        say_defect(name, error)
        return lambda *_: failure


def _bound(name: str, entry: Entry, version: int, per_thread: bool) -> Callable[..., int]:
    parameters = entry.parameters()
    steps = [
        (index, parameter, c_type.convert, c_type.never_null, c_type.optional)
        for index, (parameter, c_type) in enumerate(parameters.items())
        if c_type.convert or c_type.never_null or c_type.optional
    ]
    steps.sort(key=lambda step: not step[3])  # like ROCm, look for nulls before bad handles
    current_caller, returns_status = entry.api.caller, entry.returns_status
    guard = entry.api.guard if returns_status else None
    is_traced = _opens_with_tracing() and entry.api.traced
    implementation = _traced_results(entry) if is_traced else entry.function

    def call(*raw: Any, is_heard: bool = False) -> int:
        if PROCESS.hears_calls and not is_heard:
            return PROCESS.api_call(name, raw, partial(call, is_heard=True))
        caller = current_caller()
        caller.version, caller.per_thread = version, per_thread
        try:
            if guard is not None:
                guard(caller)
            arguments = list(raw)
            for index, parameter, convert, never_null, optional in steps:
                value = raw[index]
                if (never_null or optional) and (value is None or value == 0):
                    if never_null:
                        raise NullArgument(f"{parameter} is null")
                    arguments[index] = None
                elif convert is not None:
                    arguments[index] = convert(caller, value)
            result = implementation(caller, *arguments)
        except BaseException as error:
            status = caller.failed(name, error)
            if is_traced:
                say(f"  = {caller.describe(status)}: {error}")
            return status if returns_status else 0
        return caller.succeeded() if result is None else result

    def traced_call(*raw: Any) -> int:
        values = (f"{key}={_show(value)}" for key, value in zip(parameters, raw, strict=True))
        say(f"{name}({', '.join(values)})")
        return call(*raw)

    return traced_call if is_traced else call


def _traced_results(entry: Entry) -> Callable[..., int | None]:
    names = list(entry.parameters())

    def call(caller: Caller, *arguments: object) -> int | None:
        result = entry.function(caller, *arguments)
        results = [
            f"{name}={_show(value.get())}"
            for name, value in zip(names, arguments, strict=True)
            if isinstance(value, Out)
        ]
        if result is not None:
            results.insert(0, caller.describe(result) if entry.returns_status else _show(result))
        if results:
            say(f"  = {', '.join(results)}")
        return result

    return call


def _show(value: object) -> str:
    if isinstance(value, tuple):
        return f"({', '.join(map(_show, value))})"
    if isinstance(value, bytes):
        return repr(value[:80].decode(errors="replace")) + ("..." if value[80:] else "")
    # Sizes are seldom this large, and addresses seldom smaller.
    return hex(value) if isinstance(value, int) and value >> 40 > 0 else str(value)


def _opens_with_tracing() -> bool:
    """Returns whether calls are traced. Opens the platform if observers must hear the first call.

    Otherwise that waits for a call that needs a device, as programs set variables until then.
    """
    try:
        settings = the_settings()
        if settings.trace or settings.tool or settings.observers or settings.clock == "model":
            the_platform()
    except SetupError:
        return False  # the first call that needs a device reports it
    return settings.trace

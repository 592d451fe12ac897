"""A library whose functions are declared by their C prototypes.

A prototype yields the export, the conversion of arguments and the line in the header.
"""

from __future__ import annotations

import re
import sys
import threading
from collections.abc import Callable, Mapping
from typing import Annotated, Any, TypeVar

from softwave.abi import parameters
from softwave.abi.entries import ENTRIES, Api, Entry
from softwave.abi.handles import Handles
from softwave.abi.parameters import CType, NullArgument, c_type_of
from softwave.api.hip.status import Status
from softwave.api.interfaces.catalog import INTERFACES, NEWEST_RELEASE, library_version
from softwave.api.maths.arguments import AmdRefusal, Failure, Handle, Refusal, current_thread
from softwave.progress import say_once
from softwave.runtime.host_memory import lasting_text
from softwave.runtime.operations import current_operation

F = TypeVar("F", bound=Callable[..., Any])

_INT, _LONG, _WORD = CType("int {0}", "i"), CType("int64_t {0}", "L"), CType()
_PLAIN_TYPES = {
    **dict.fromkeys(("int", "int32_t", "uint32_t", "rocblas_int", "hipDataType"), _INT),
    **dict.fromkeys(("int64_t", "long long", "rocblas_stride", "hipblasStride"), _LONG),
    **dict.fromkeys(("size_t", "unsigned long long", "hipStream_t"), _WORD),
    "bool": CType("bool {0}", "i"),
    "float": CType("float {0}", "d"),
    "double": CType("double {0}", "d"),
}
_HIP_FAILURES = {
    Status.OutOfMemory: Failure.MEMORY,
    Status.InvalidValue: Failure.VALUE,
    Status.InvalidConfiguration: Failure.SIZE,
    Status.ContextIsDestroyed: Failure.VALUE,
    Status.NotSupported: Failure.UNSUPPORTED,
}
LIBRARIES: list[MathLibrary] = []  # all that have been declared


class UnknownHandle(Refusal):
    """A handle that is not null, and is stale or another library's. It is told on stderr."""


class Member(int):
    """A member of a C enumeration."""

    name: str  # without the prefix


def _members(words: str) -> list[Member]:
    members, value = [], -1
    for word in words.split():
        name, _, number = word.partition("=")
        value = int(number, 0) if number else value + 1
        members.append(member := Member(value))
        member.name = name
    return members


def _importing_module() -> str:
    """Returns the module whose top level is running: importing it declares a function again."""
    frame = sys._getframe()
    while frame.f_code.co_name != "<module>" and frame.f_back:
        frame = frame.f_back
    return str(frame.f_globals["__name__"])


class MathLibrary:
    """A maths library's declarations. It is also its entry points' caller, for every thread."""

    per_thread = False

    def __init__(
        self, name: str, status: str, prefix: str, members: str, failures: Mapping[Failure, str]
    ) -> None:
        """Declares the status type as `enumeration` does. An unlisted failure counts as VALUE."""
        self.name, self._interface = name, INTERFACES[name]
        self.older_spelling = ""  # what an older release had in a name that means the same without
        self._until: dict[str, int] = {}  # the last release in which a name meant something else
        self._call = threading.local()
        LIBRARIES.append(self)
        self.definitions: list[str] = []  # of the header
        self.prototypes: dict[str, str] = {}
        self._types = dict(_PLAIN_TYPES)
        self._annotations: dict[str, tuple[str, object]] = {}
        self._status_type, self._prefix = status, prefix
        self._statuses = self.enumeration(status, prefix, members)
        self._types[status] = _INT
        codes = self._named_codes = {member.name: int(member) for member in self._statuses.values()}
        self._codes = {each: codes[failures.get(each, failures[Failure.VALUE])] for each in Failure}
        self._api = Api(lambda: self, self._codes[Failure.EXECUTION])

    @property
    def version(self) -> int:
        """The major version of the soname through which this thread has called."""
        major: int = self._call.major
        return major

    @version.setter
    def version(self, major: int) -> None:
        self._call.major = major

    @property
    def release(self) -> int:
        """The newest release of ROCm that has the soname through which this thread has called."""
        return self._interface.majors[self.version][-1]

    def own_version(self) -> tuple[int, ...]:
        return library_version(self.name, self.version)

    def version_code(self) -> int:
        """Returns the version as one number, in the form that most of the libraries use."""
        major, minor, patch = self.own_version()
        return major * 100_000 + minor * 100 + patch

    def version_text(self) -> bytes:
        """Returns the version as a C string. AMD's builds put a commit after the last dot."""
        return "{}.{}.{}.\0".format(*self.own_version()).encode()

    def with_verb(self, names: str, verb: str) -> str:
        """Puts a verb in place of `{}`, with a capital unless it follows an underscore."""
        return names.format(verb if "_{}" in names else verb.capitalize())

    def entry(self, symbol: str, release: int) -> Entry | None:
        """Returns the entry point that serves an exported name in a release of ROCm."""
        if release <= self._until.get(symbol, 0):
            return ENTRIES[f"{symbol} of ROCm {self._until[symbol]}"]
        return ENTRIES.get(re.sub(self.older_spelling, "", symbol))

    def enumeration(
        self, c_type: str, prefix: str, members: str, in_rocm_5: str = ""
    ) -> dict[int, Member]:
        """Declares an enumeration from members such as `A=111 B C`. Other values are refused.

        If ROCm 5 numbered them otherwise, its values are received as today's members.
        """
        named = {member.name: member for member in _members(members)}
        found = {int(member): member for member in named.values()}
        older = {int(member): named[member.name] for member in _members(in_rocm_5)}
        lines = "".join(f"  {prefix}{name} = {int(member)},\n" for name, member in named.items())
        self.definitions.append(f"typedef enum {{\n{lines}}} {c_type};\n")

        def convert(value: int) -> Member:
            member = (older if older and self.release == 5 else found).get(value)
            if member is None:
                raise Refusal(Failure.ENUMERATION, f"{value} is no {c_type}")
            return member

        self.convert(c_type, convert)
        return found

    def convert(self, c_type: str, conversion: Callable[[int], object]) -> None:
        """Declares a type that is passed as an int, and received as what `conversion` returns."""
        self._types[c_type] = _INT._replace(convert=lambda _, value: conversion(value))

    def handles(self, *c_types: str, failure: Failure = Failure.HANDLE) -> Handles[Any]:
        """Returns a table of handles.

        A parameter of one of these types is received as its object.
        """

        def refusal(value: int) -> Refusal:
            return (UnknownHandle if value else Refusal)(failure, c_types[0])

        self.accept(table := Handles[Any](refusal), *c_types)
        return table

    def accept(self, table: Handles[Any], *c_types: str) -> None:
        self._types |= dict.fromkeys(c_types, table.parameter)

    def function(self, prototype: str, result: str = "") -> Callable[[F], F]:
        """Declares a function by its prototype. Without a `result` type, it returns a status.

        A pointer is received as an address, which may be zero. One marked `out` is received as an
        `Out`, and may be null only if it is marked `out?`.
        """
        name, _, rest = " ".join(prototype.split()).partition("(")

        def declare(function: F) -> F:
            words = [word.strip() for word in rest[:-1].split(",") if word]
            self.declare(name, words, function, result)
            return function

        return declare

    def declare(
        self,
        name: str,
        declarations: list[str],
        function: Callable[..., Any],
        result: str = "",
        until: int = NEWEST_RELEASE,
    ) -> None:
        """Declares a function. With `until`, it is what the name meant up to that release."""

        def call(_: MathLibrary, *arguments: object) -> Any:
            current_operation.name = name
            try:
                if not (arguments and isinstance(arguments[0], Handle)):
                    return function(*arguments)
                with arguments[0].workspaces:
                    return function(*arguments)
            finally:
                current_operation.name = None

        call.__annotations__ = {"_": MathLibrary} | dict(map(self._annotation, declarations))
        call.__module__ = _importing_module()
        register = self._api.query if result else self._api.entry
        if until < NEWEST_RELEASE:
            self._until[name] = until
            register(call, f"{name} of ROCm {until}")
            return
        register(call, name)
        text = ", ".join(each.removeprefix("out ").removeprefix("out? ") for each in declarations)
        self.prototypes[name] = f"{result or self._status_type} {name}({text or 'void'});"

    def _annotation(self, declaration: str) -> tuple[str, object]:
        if declaration not in self._annotations:
            c_type, name = declaration.rsplit(" ", 1)
            mark, _, target = c_type.partition(" ")
            if mark in ("out", "out?"):
                found = self._output(target[:-1])
                found = found._replace(never_null=mark == "out", optional=mark != "out")
            else:
                found = _WORD if "*" in c_type else self._types[c_type]
            self._annotations[declaration] = (name.removesuffix("[]"), Annotated[int, found])
        return self._annotations[declaration]

    def _output(self, c_type: str) -> CType:
        is_int = self._types.get(c_type, _WORD).format == "i"
        plain = parameters.OutInt if is_int else parameters.OutSize
        return c_type_of(parameters.OutFloat if c_type == "float" else plain)

    def status_text(self, status: int) -> int:
        return lasting_text(self.describe(status))

    def succeeded(self) -> int:
        return 0

    def failed(self, name: str, error: BaseException) -> int:
        if isinstance(error, KeyboardInterrupt):
            return current_thread().failed(name, error)
        if isinstance(error, AmdRefusal):
            say_once(f"{name} fails, as AMD's does: {error}")
            status = error.status
            return self._codes[status] if isinstance(status, Failure) else self._named_codes[status]
        if isinstance(error, Refusal):
            if error.failure is Failure.UNSUPPORTED:
                say_once(f"{name} is not supported with {error}. {self._remedy()}")
            elif isinstance(error, UnknownHandle):
                say_once(
                    f"{name} is softwave's, and was given a {error} that softwave has not made, or "
                    f"has destroyed. If one of AMD's libraries made it: {self._remedy()}"
                )
            return self._codes[error.failure]
        if isinstance(error, NullArgument):
            return self._codes[Failure.POINTER]
        in_hip = current_thread().status_of(name, error)
        return self._codes[_HIP_FAILURES.get(in_hip, Failure.EXECUTION)]

    def _remedy(self) -> str:
        return self._interface.remedy(self.name, self.version)

    def describe(self, status: int) -> str:
        found = self._statuses.get(status)
        return (
            f"<undefined {self._status_type} value>" if found is None else self._prefix + found.name
        )

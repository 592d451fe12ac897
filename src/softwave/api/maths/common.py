"""The calls that most libraries have alike: for their objects' lives, streams and versions."""

from collections.abc import Callable
from typing import Any

from softwave.abi.handles import Handles
from softwave.abi.parameters import Out
from softwave.api.maths.arguments import Failure, Handle, require, require_pointers, write_host
from softwave.api.maths.library import MathLibrary


def declare_lifetime(
    library: MathLibrary, names: str, c_type: str, table: Handles[Any], make: Callable[[], object]
) -> None:
    """Declares the making and destroying of a table's objects. `names` has `{}` for the verb."""
    library.accept(table, c_type)

    @library.function(f"{library.with_verb(names, 'create')}(out {c_type}* made)")
    def create(made: Out) -> None:
        made.set(table.of(make()))

    @library.function(f"{library.with_verb(names, 'destroy')}({c_type} object)")
    def destroy(value: object) -> None:
        table.discard(value)
        if isinstance(value, Handle):
            value.workspaces.free()


def declare_stream(library: MathLibrary, names: str, c_type: str) -> None:
    """Declares the setting and getting of a handle's stream. `names` has `{}` for the verb."""

    @library.function(f"{library.with_verb(names, 'set')}({c_type} handle, hipStream_t stream)")
    def set_stream(handle: Handle, stream: int) -> None:
        handle.set_stream(stream)

    @library.function(
        f"{library.with_verb(names, 'get')}({c_type} handle, out hipStream_t* stream)"
    )
    def get_stream(handle: Handle, stream: Out) -> None:
        stream.set(handle.stream_handle)


def declare_version_string(library: MathLibrary) -> None:
    @library.function(f"{library.name}_get_version_string(char* text, size_t size)")
    def get_text(address: int, size: int) -> None:
        text = library.version_text()
        require_pointers(address)
        require(size >= len(text), "the buffer is too small", Failure.SIZE)
        write_host(address, f"{len(text)}s", text)


def declare_version_size(library: MathLibrary) -> None:
    @library.function(f"{library.name}_get_version_string_size(out size_t* size)")
    def get_size(size: Out) -> None:
        size.set(len(library.version_text()))


def declare_version_code(library: MathLibrary, version: str, revision: str, c_type: str) -> None:
    """Declares the two calls that take a handle. The revision is empty, as in Debian's builds."""

    @library.function(f"{version}({c_type} handle, out int* version)")
    def get_version(handle: Handle, out: Out) -> None:
        out.set(library.version_code())

    @library.function(f"{revision}({c_type} handle, char* revision)")
    def get_revision(handle: Handle, address: int) -> None:
        require_pointers(address)
        write_host(address, "x")

"""hiprtc: compiling and linking device code while a program runs."""

import os
import threading
from collections.abc import Callable
from enum import IntEnum
from typing import Annotated

from softwave.abi.entries import Api, say_defect
from softwave.abi.handles import Handles
from softwave.abi.parameters import (
    Address,
    Int,
    NullArgument,
    Out,
    OutInt,
    OutPointer,
    OutSize,
    Pointer,
    Size,
    Text,
    Unsigned,
    read_array,
    read_texts,
)
from softwave.abi.process import the_settings
from softwave.codeobject.source_texts import SourceText, remember_sources, sources_of
from softwave.errors import CodeObjectError, CompileError, SoftwaveError
from softwave.progress import say_once
from softwave.runtime import host_memory
from softwave.targets import Gpu, selected_gpu
from softwave.toolchain import RuntimeProgram, runtime_compile, runtime_link
from softwave.toolchain.rtc import UNNAMED

BITCODE_INPUTS = range(100, 103)
_LINK_OPTIONS, _LINK_OPTION_COUNT = 10000, 10001


class Result(IntEnum):
    SUCCESS = 0
    OUT_OF_MEMORY = 1
    PROGRAM_CREATION_FAILURE = 2
    INVALID_INPUT = 3
    INVALID_PROGRAM = 4
    INVALID_OPTION = 5
    COMPILATION = 6
    BUILTIN_OPERATION_FAILURE = 7
    NO_NAME_EXPRESSIONS_AFTER_COMPILATION = 8
    NO_LOWERED_NAMES_BEFORE_COMPILATION = 9
    NAME_EXPRESSION_NOT_VALID = 10
    INTERNAL_ERROR = 11
    LINKING = 100


class Refusal(Exception):
    def __init__(self, result: Result, reason: str) -> None:
        super().__init__(reason)
        self.result = result


class RtcCaller(threading.local):
    version = 0
    per_thread = False

    def succeeded(self) -> int:
        return Result.SUCCESS

    def failed(self, name: str, error: BaseException) -> int:
        if isinstance(error, KeyboardInterrupt):
            raise error
        if isinstance(error, Refusal):
            return error.result
        if isinstance(error, NullArgument):
            return Result.INVALID_INPUT
        if isinstance(error, SoftwaveError):
            say_once(str(error))
            return Result.LINKING if "Link" in name else Result.INTERNAL_ERROR
        say_defect(name, error)
        return Result.INTERNAL_ERROR

    def describe(self, status: int) -> str:
        return f"HIPRTC_ERROR_{Result(status).name}" if status else "HIPRTC_SUCCESS"


class Program:
    def __init__(self, source: bytes, name: str, headers: dict[str, bytes]) -> None:
        self.source = source
        self.name = name
        self.headers = headers
        self.name_expressions: list[str] = []
        self.log = b""
        self.compiled: RuntimeProgram | None = None

    def code(self) -> bytes:
        """Returns the code object. As in ROCm, it is empty if none has been compiled."""
        return self.compiled.code if self.compiled and not self.compiled.is_bitcode else b""

    def bitcode(self) -> bytes:
        if not (self.compiled and self.compiled.is_bitcode):
            raise Refusal(Result.INVALID_PROGRAM, "it has not been compiled with -fgpu-rdc")
        return self.compiled.code


class Link:
    """The state of a link, for hiprtcLink* and hipLink*."""

    def __init__(self, count: int, options: int, values: int) -> None:
        given = dict(zip(read_array(options, count, "i"), read_array(values, count), strict=True))
        flags = read_texts(given.get(_LINK_OPTIONS, 0), given.get(_LINK_OPTION_COUNT, 0) & 0xFFFF)
        self.flags = list(map(os.fsdecode, flags))
        self.inputs: list[bytes] = []
        self.files: list[str] = []  # that some of them came from
        self._result: host_memory.HostBuffer | None = None

    def complete(self, address: Out, size: Out) -> None:
        try:
            code = runtime_link(self.inputs, _gpu(), self.flags)
        except (CodeObjectError, CompileError) as error:
            if self.files:  # the linker knows only our copies of them
                error.args = (f"linking {', '.join(self.files)}: {error}",)
            raise
        remember_sources(code, (text for each in self.inputs for text in sources_of(each)))
        self._result = host_memory.HostBuffer(code)
        address.set(self._result.address)
        size.set(self._result.size)


def _refusal(result: Result) -> Callable[[int], Refusal]:
    return lambda handle: Refusal(result, f"{handle:#x} is not a live handle")


def _bare_name(expression: bytes) -> str:
    return os.fsdecode(expression).removeprefix("&")


def _gpu() -> Gpu:
    return selected_gpu(the_settings())


_caller = RtcCaller()
hiprtc = Api(lambda: _caller, failure=Result.INTERNAL_ERROR.value)
_programs = Handles[Program](_refusal(Result.INVALID_PROGRAM))
_links = Handles[Link](_refusal(Result.INVALID_INPUT))
_ProgramHandle = Annotated[Program, _programs.parameter]
_LinkHandle = Annotated[Link, _links.parameter]


@hiprtc.query
def hiprtcGetErrorString(caller: RtcCaller, result: Int) -> int:
    return host_memory.lasting_text(caller.describe(result)) if result in list(Result) else 0


@hiprtc.entry
def hiprtcVersion(caller: RtcCaller, major: OutInt, minor: OutInt) -> None:
    """Reports 9.0, as every ROCm release does."""
    major.set(9)
    minor.set(0)


@hiprtc.entry
def hiprtcCreateProgram(
    caller: RtcCaller,
    program: OutPointer | None,
    source: Text,
    name: Text | None,
    count: Int,
    headers: Address,
    header_names: Address,
) -> None:
    if program is None:
        raise Refusal(Result.INVALID_PROGRAM, "program is null")
    if count < 0:
        raise Refusal(Result.INVALID_INPUT, "the number of headers is negative")
    names = map(os.fsdecode, read_texts(header_names, count))
    contents = dict(zip(names, read_texts(headers, count), strict=True))
    if not all((source, *contents, *contents.values())):
        raise Refusal(Result.INVALID_INPUT, "the source, a header or a header's name is empty")
    program.set(_programs.of(Program(source, os.fsdecode(name or b"") or UNNAMED, contents)))


@hiprtc.entry
def hiprtcDestroyProgram(caller: RtcCaller, program: OutPointer) -> None:
    _programs.discard(_programs[program.get()])


@hiprtc.entry
def hiprtcAddNameExpression(caller: RtcCaller, program: _ProgramHandle, expression: Text) -> None:
    if not expression:
        raise Refusal(Result.INVALID_INPUT, "the expression is empty")
    program.name_expressions.append(_bare_name(expression))


@hiprtc.entry
def hiprtcCompileProgram(
    caller: RtcCaller, program: _ProgramHandle, count: Int, options: Address
) -> None:
    flags = list(map(os.fsdecode, read_texts(options, count)))
    program.compiled = None
    try:
        program.compiled = runtime_compile(
            program.source,
            _gpu(),
            program.name,
            program.headers,
            flags,
            program.name_expressions,
            caller.version,
        )
    except CompileError as error:
        program.log = os.fsencode(f"{error}\n")
        raise Refusal(Result.COMPILATION, "see the log") from error
    program.log = os.fsencode(program.compiled.log)
    files = (program.name, program.source), *program.headers.items()
    texts = (SourceText(name, text.decode("utf-8-sig", "replace")) for name, text in files)
    remember_sources(program.compiled.code, texts)


@hiprtc.entry
def hiprtcGetLoweredName(
    caller: RtcCaller, program: _ProgramHandle, expression: Text, name: OutPointer
) -> None:
    lowered = program.compiled and program.compiled.lowered_names.get(_bare_name(expression))
    if not lowered:
        raise Refusal(Result.NAME_EXPRESSION_NOT_VALID, "it was not added before compiling")
    name.set(host_memory.lasting_text(lowered))


@hiprtc.entry
def hiprtcGetProgramLogSize(caller: RtcCaller, program: _ProgramHandle, size: OutSize) -> None:
    """Reports the log's length. Unlike NVRTC, ROCm neither counts nor writes a terminator."""
    size.set(len(program.log))


@hiprtc.entry
def hiprtcGetProgramLog(caller: RtcCaller, program: _ProgramHandle, log: Pointer) -> None:
    host_memory.write(log, program.log)


@hiprtc.entry
def hiprtcGetCodeSize(caller: RtcCaller, program: _ProgramHandle, size: OutSize) -> None:
    size.set(len(program.code()))


@hiprtc.entry
def hiprtcGetCode(caller: RtcCaller, program: _ProgramHandle, code: Pointer) -> None:
    host_memory.write(code, program.code())


@hiprtc.entry
def hiprtcGetBitcodeSize(caller: RtcCaller, program: _ProgramHandle, size: OutSize) -> None:
    size.set(len(program.bitcode()))


@hiprtc.entry
def hiprtcGetBitcode(caller: RtcCaller, program: _ProgramHandle, code: Pointer) -> None:
    host_memory.write(code, program.bitcode())


@hiprtc.entry
def hiprtcLinkCreate(
    caller: RtcCaller, count: Unsigned, options: Address, values: Address, link: OutPointer
) -> None:
    link.set(_links.of(Link(count, options, values)))


def _check_kind(kind: int) -> None:
    if kind not in BITCODE_INPUTS:
        raise Refusal(Result.INVALID_INPUT, "only LLVM bitcode, bundled or not, can be linked")


def _add_input(link: Link, content: bytes) -> None:
    if not content:
        raise Refusal(Result.INVALID_INPUT, "the input is empty")
    link.inputs.append(content)


@hiprtc.entry
def hiprtcLinkAddData(
    caller: RtcCaller, link: _LinkHandle, kind: Int, data: Pointer, size: Size
) -> None:
    _check_kind(kind)
    _add_input(link, host_memory.read_mapped(data, size))


@hiprtc.entry
def hiprtcLinkAddFile(caller: RtcCaller, link: _LinkHandle, kind: Int, path: Text) -> None:
    _check_kind(kind)
    if not (os.path.isfile(path) and os.access(path, os.R_OK)):
        raise Refusal(Result.PROGRAM_CREATION_FAILURE, "the file cannot be read")
    with open(path, "rb") as file:
        _add_input(link, file.read())
    link.files.append(os.fsdecode(path))


@hiprtc.entry
def hiprtcLinkComplete(
    caller: RtcCaller, link: _LinkHandle, code: OutPointer, size: OutSize
) -> None:
    link.complete(code, size)


@hiprtc.entry
def hiprtcLinkDestroy(caller: RtcCaller, link: _LinkHandle) -> None:
    _links.discard(link)

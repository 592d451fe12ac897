"""Code objects, the executables that they are loaded into, and their symbols."""

import os
from dataclasses import dataclass, field
from typing import Annotated, NamedTuple

from softwave.abi.handles import Handles
from softwave.abi.parameters import (
    Address,
    Int,
    OutPointer,
    OutSize,
    OutUnsigned,
    Pointer,
    Size,
    Text,
    Unsigned,
    read_array,
)
from softwave.api.hsa.agents import AGENTS, Agent, AgentHandle
from softwave.api.hsa.answers import Answers, answer, listing, wide
from softwave.api.hsa.library import Library, handles, hsa, teardown, untraced
from softwave.api.hsa.status import HsaError, Status, require
from softwave.codeobject.bundle import BUNDLE_MAGIC
from softwave.codeobject.code_object import CodeObject
from softwave.codeobject.compression import COMPRESSED_MAGIC
from softwave.codeobject.reading import check_size
from softwave.codeobject.target_id import NoCodeForGpu, best_target
from softwave.errors import CodeObjectError
from softwave.runtime import host_memory
from softwave.runtime.device import Device
from softwave.runtime.function import Function
from softwave.runtime.module import Module

_DESCRIPTOR_SUFFIX = ".kd"
_VARIABLE, _KERNEL = 0, 1
_KERNARG_ALIGNMENT, _LARGEST_ALIGNMENT = 16, 4096


@dataclass(eq=False)
class Reader:
    """A code object reader, which the older calls name a code object."""

    data: bytes
    file: str | None = None


class ExecutableSymbol(NamedTuple):
    agent: Agent
    module: Module
    name: str

    @property
    def address(self) -> int:
        return self.module.image.address + self.module.code_object.symbols[self.name].address

    @property
    def function(self) -> Function | None:
        stem = self.name.removesuffix(_DESCRIPTOR_SUFFIX)
        return self.module.function(stem) if stem != self.name else None


@dataclass(eq=False)
class Executable:
    profile: int
    rounding: int
    frozen: bool = False
    modules: list[Module] = field(default_factory=list)
    symbols: dict[tuple[Agent, str], ExecutableSymbol] = field(default_factory=dict)


_READERS: Handles[Reader] = handles("code object reader", Status.INVALID_CODE_OBJECT_READER)
_CODE_OBJECTS: Handles[Reader] = handles("code object", Status.INVALID_CODE_OBJECT)
_EXECUTABLES: Handles[Executable] = handles("executable", Status.INVALID_EXECUTABLE)
_SYMBOLS: Handles[ExecutableSymbol] = handles("symbol", Status.INVALID_EXECUTABLE_SYMBOL)
_ReaderHandle = Annotated[Reader, _READERS.parameter]
_CodeObjectHandle = Annotated[Reader, _CODE_OBJECTS.parameter]
_ExecutableHandle = Annotated[Executable, _EXECUTABLES.parameter]
_SymbolHandle = Annotated[ExecutableSymbol, _SYMBOLS.parameter]

_kernels: dict[
    int, ExecutableSymbol
] = {}  # of frozen executables, by the address of their descriptors


def function_at(device: Device, kernel_object: int) -> Function:
    symbol = _kernels.get(kernel_object)
    if symbol is None or symbol.module.device is not device or symbol.function is None:
        reason = f"kernel_object {kernel_object:#x} is no kernel of this agent's frozen executables"
        raise HsaError(Status.INVALID_CODE_OBJECT, reason)
    return symbol.function


def _reader(library: Library, address: int, size: int) -> Reader:
    library.require_open()
    data = host_memory.read_mapped(address, check_size(size, "the code object"))
    require(data, "the range is empty, or is not the program's memory")
    return Reader(data)


@hsa.entry
def hsa_code_object_reader_create_from_memory(
    library: Library, address: Pointer, size: Size, result: OutSize
) -> None:
    result.set(_READERS.of(_reader(library, address, size)))


@hsa.entry
def hsa_code_object_reader_create_from_file(library: Library, file: Int, result: OutSize) -> None:
    library.require_open()
    try:
        data = os.pread(file, check_size(os.fstat(file).st_size, "the code object"), 0)
    except OSError as error:
        raise HsaError(Status.INVALID_FILE, f"cannot read the file: {error.strerror}") from error
    result.set(_READERS.of(Reader(data, os.path.realpath(f"/proc/self/fd/{file}"))))


@teardown.entry
def hsa_code_object_reader_destroy(library: Library, reader: _ReaderHandle) -> None:
    _READERS.discard(reader)


@hsa.entry
def hsa_code_object_deserialize(
    library: Library, address: Pointer, size: Size, options: Address, result: OutSize
) -> None:
    result.set(_CODE_OBJECTS.of(_reader(library, address, size)))


@teardown.entry
def hsa_code_object_destroy(library: Library, code_object: _CodeObjectHandle) -> None:
    _CODE_OBJECTS.discard(code_object)


@untraced.entry
def hsa_executable_create_alt(
    library: Library, profile: Unsigned, rounding: Unsigned, options: Address, result: OutSize
) -> None:
    library.require_open()
    require(profile <= 1 and rounding <= 2, "unknown profile or rounding mode")
    result.set(_EXECUTABLES.of(Executable(profile, rounding)))


@untraced.entry
def hsa_executable_create(
    library: Library, profile: Unsigned, state: Unsigned, options: Address, result: OutSize
) -> None:
    require(state <= 1, f"{state} is no hsa_executable_state_t")
    hsa_executable_create_alt(library, profile, 0, options, result)
    _EXECUTABLES[result.get()].frozen = bool(state)


@teardown.entry
def hsa_executable_destroy(library: Library, executable: _ExecutableHandle) -> None:
    _EXECUTABLES.discard(executable)
    for symbol in executable.symbols.values():
        _SYMBOLS.discard(symbol)
        if _kernels.get(symbol.address) == symbol:
            del _kernels[symbol.address]
    for module in executable.modules:
        module.unload()


def _load(executable: Executable, agent: Agent, reader: Reader) -> Module:
    require(not executable.frozen, "the executable is frozen", Status.FROZEN_EXECUTABLE)
    if reader.data.startswith((BUNDLE_MAGIC, COMPRESSED_MAGIC)):
        raise CodeObjectError("HSA loads no offload bundle: build with --no-gpu-bundle-output")
    device, code_object = agent.device, CodeObject(reader.data, reader.file)
    if not best_target([code_object.target_id], device.gpu):
        raise NoCodeForGpu(device.gpu, [code_object.target_id])
    module = Module(device, code_object, constructs=False, survives_reset=True)
    executable.modules.append(module)
    for name, symbol in code_object.symbols.items():
        if symbol.kind == "object":
            executable.symbols.setdefault((agent, name), ExecutableSymbol(agent, module, name))
    return module


@hsa.entry
def hsa_executable_load_agent_code_object(
    library: Library,
    executable: _ExecutableHandle,
    agent: AgentHandle,
    reader: _ReaderHandle,
    options: Address,
    loaded: OutSize | None,
) -> None:
    module = _load(executable, agent, reader)
    if loaded:
        loaded.set(module.image.address)


@hsa.entry
def hsa_executable_load_code_object(
    library: Library,
    executable: _ExecutableHandle,
    agent: AgentHandle,
    code_object: _CodeObjectHandle,
    options: Address,
) -> None:
    _load(executable, agent, code_object)


@untraced.entry
def hsa_executable_freeze(
    library: Library, executable: _ExecutableHandle, options: Address
) -> None:
    require(not executable.frozen, "the executable is frozen", Status.FROZEN_EXECUTABLE)
    executable.frozen = True
    for symbol in executable.symbols.values():
        if symbol.name.endswith(_DESCRIPTOR_SUFFIX):
            _kernels[symbol.address] = symbol


@untraced.entry
def hsa_executable_validate(
    library: Library, executable: _ExecutableHandle, result: OutUnsigned
) -> None:
    """Reports success, as loading has refused whatever is not valid."""
    result.set(0)


@untraced.entry
def hsa_executable_validate_alt(
    library: Library, executable: _ExecutableHandle, options: Address, result: OutUnsigned
) -> None:
    result.set(0)


@untraced.entry
def hsa_executable_get_info(
    library: Library, executable: _ExecutableHandle, attribute: Unsigned, value: Pointer
) -> None:
    answers = {1: executable.profile, 2: int(executable.frozen), 3: executable.rounding}
    answer(answers, attribute, value)


@untraced.entry
def hsa_executable_get_symbol(
    library: Library,
    executable: _ExecutableHandle,
    module_name: Address,
    name: Text,
    agent: Size,
    convention: Int,
    result: OutSize,
) -> None:
    owner = AGENTS.find(agent)
    symbol = executable.symbols.get((owner, name.decode(errors="replace"))) if owner else None
    if symbol is None:
        raise HsaError(Status.INVALID_SYMBOL_NAME, "the agent has no symbol of that name")
    result.set(_SYMBOLS.of(symbol))


@untraced.entry
def hsa_executable_get_symbol_by_name(
    library: Library, executable: _ExecutableHandle, name: Text, agent: Address, result: OutSize
) -> None:
    handle = read_array(agent, 1)[0] if agent else 0
    hsa_executable_get_symbol(library, executable, 0, name, handle, 0, result)


@untraced.entry
def list_symbols(
    library: Library, executable: _ExecutableHandle, agent: AgentHandle | None, result: OutPointer
) -> None:
    symbols = [each for each in executable.symbols.values() if agent in (None, each.agent)]
    listing(result, map(_SYMBOLS.of, symbols))


@untraced.entry
def hsa_executable_symbol_get_info(
    library: Library, symbol: _SymbolHandle, attribute: Unsigned, value: Pointer
) -> None:
    name, function = symbol.name.encode(), symbol.function
    answers: Answers = {
        1: len(name),
        2: name,
        3: 0,  # MODULE_NAME_LENGTH
        4: b"",  # MODULE_NAME
        5: 1,  # LINKAGE: the program's
        17: True,  # IS_DEFINITION
        20: wide(AGENTS.of(symbol.agent)),
        **dict.fromkeys((21, 22), wide(symbol.address)),  # VARIABLE_ADDRESS, KERNEL_OBJECT
        **(_kernel_answers(function) if function else _variable_answers(symbol)),
    }
    answer(answers, attribute, value)


def _kernel_answers(function: Function) -> Answers:
    descriptor = function.kernel.descriptor
    return {
        0: _KERNEL,
        11: function.kernel.argument_bytes,
        12: _KERNARG_ALIGNMENT,
        13: descriptor.lds_bytes,
        14: descriptor.scratch_bytes,
        15: descriptor.dynamic_stack,
        18: 0,  # CALL_CONVENTION
    }


def _variable_answers(symbol: ExecutableSymbol) -> Answers:
    code_object = symbol.module.code_object
    offset, size, _ = code_object.symbols[symbol.name]
    is_constant = code_object.is_read_only(offset, size)
    return {
        0: _VARIABLE,
        6: 0,  # ALLOCATION: one for each agent
        7: int(is_constant),  # SEGMENT
        8: min(symbol.address & -symbol.address, _LARGEST_ALIGNMENT),
        9: size,
        10: is_constant,
    }

"""The fat binaries, kernels and variables that programs have registered with the bridge."""

import ctypes
from typing import NamedTuple

from softwave.abi.structures import Structure, fields
from softwave.native import bridge


class _Symbol(Structure):
    _fields_ = fields("pointer next, owner, host_address, name; size_t managed_bytes")


class _FatBinary(Structure):
    _fields_ = fields("pointer next, container, symbols; unsigned loaded, matters_at_exit")


class RegisteredSymbol(NamedTuple):
    fat_binary: int  # the handle that the program was given
    host_address: int
    name: str
    managed_bytes: int


def _symbol(address: int) -> RegisteredSymbol:
    raw = _Symbol.from_address(address)
    name = ctypes.string_at(raw.name).decode(errors="replace")
    return RegisteredSymbol(raw.owner, raw.host_address, name, raw.managed_bytes)


def find_symbol(host_address: int) -> RegisteredSymbol | None:
    find = bridge().softwave_find_symbol
    find.restype = ctypes.c_size_t
    address = find(ctypes.c_size_t(host_address))
    return _symbol(address) if address else None


def stub_distance(stub: int) -> int:
    """Returns how far a kernel's stub lies from its fat binary's bundle, or 0 if it is no stub."""
    symbol = find_symbol(stub)
    return stub - int(_FatBinary.from_address(symbol.fat_binary).container) if symbol else 0


def find_stub(name: str, distance: int) -> int:
    """Returns the stub that has this name and `stub_distance`, or 0."""
    find = bridge().softwave_find_stub
    find.restype = ctypes.c_size_t
    return int(find(name.encode(), ctypes.c_ssize_t(distance)))


def managed_variables() -> list[RegisteredSymbol]:
    list_managed = bridge().softwave_list_managed
    room = list_managed(None, ctypes.c_size_t(0))
    addresses = (ctypes.c_size_t * room)()
    list_managed(addresses, ctypes.c_size_t(room))
    return [_symbol(address) for address in addresses if address]


def claim_container(fat_binary: int) -> int:
    """Returns the address of a fat binary's bundle, and asks to hear of its removal."""
    raw = _FatBinary.from_address(fat_binary)
    raw.loaded = 1
    return int(raw.container)


def hear_at_exit(fat_binary: int) -> None:
    """Asks to hear of a fat binary's removal at exit too, which otherwise costs no call."""
    _FatBinary.from_address(fat_binary).matters_at_exit = 1

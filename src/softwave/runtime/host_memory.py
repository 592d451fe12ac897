"""This process's memory, by address. Device memory goes through a queue instead."""

import ctypes

# Indexed by address. Slicing it and `struct.unpack_from` are several times faster than ctypes.
MEMORY = memoryview((ctypes.c_char * (1 << 57)).from_address(0)).cast("B")


def read(address: int, size: int) -> bytes:
    return bytes(MEMORY[address : address + size])


def write(address: int, data: bytes) -> None:
    MEMORY[address : address + len(data)] = data


class HostBuffer:
    """Bytes at an address that stays valid as long as this object lives."""

    def __init__(self, content: bytes | int) -> None:
        self.size = content if isinstance(content, int) else len(content)
        self._storage = (ctypes.c_char * self.size)()
        self.address = ctypes.addressof(self._storage)
        if isinstance(content, bytes):
            write(self.address, content)

    def __bytes__(self) -> bytes:
        return read(self.address, self.size)

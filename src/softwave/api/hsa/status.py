"""hsa_status_t."""

from enum import IntEnum


class Status(IntEnum):
    SUCCESS = 0
    INFO_BREAK = 1
    INVALID_MEMORY_POOL = 40
    MEMORY_APERTURE_VIOLATION = 41
    ILLEGAL_INSTRUCTION = 42
    MEMORY_FAULT = 43
    ERROR = 0x1000
    INVALID_ARGUMENT = 0x1001
    INVALID_QUEUE_CREATION = 0x1002
    INVALID_ALLOCATION = 0x1003
    INVALID_AGENT = 0x1004
    INVALID_REGION = 0x1005
    INVALID_SIGNAL = 0x1006
    INVALID_QUEUE = 0x1007
    OUT_OF_RESOURCES = 0x1008
    INVALID_PACKET_FORMAT = 0x1009
    RESOURCE_FREE = 0x100A
    NOT_INITIALIZED = 0x100B
    REFCOUNT_OVERFLOW = 0x100C
    INCOMPATIBLE_ARGUMENTS = 0x100D
    INVALID_INDEX = 0x100E
    INVALID_ISA = 0x100F
    INVALID_CODE_OBJECT = 0x1010
    INVALID_EXECUTABLE = 0x1011
    FROZEN_EXECUTABLE = 0x1012
    INVALID_SYMBOL_NAME = 0x1013
    VARIABLE_ALREADY_DEFINED = 0x1014
    VARIABLE_UNDEFINED = 0x1015
    EXCEPTION = 0x1016
    INVALID_ISA_NAME = 0x1017
    INVALID_CODE_SYMBOL = 0x1018
    INVALID_EXECUTABLE_SYMBOL = 0x1019
    INVALID_FILE = 0x1020
    INVALID_CODE_OBJECT_READER = 0x1021
    INVALID_CACHE = 0x1022
    INVALID_WAVEFRONT = 0x1023
    INVALID_SIGNAL_GROUP = 0x1024
    INVALID_RUNTIME_STATE = 0x1025
    FATAL = 0x1026

    @property
    def c_name(self) -> str:
        is_plain = self in (Status.SUCCESS, Status.INFO_BREAK, Status.ERROR)
        return f"HSA_STATUS_{'' if is_plain else 'ERROR_'}{self.name}"

    @property
    def text(self) -> str:
        return f"{self.c_name}: {self.name.replace('_', ' ').capitalize()}."


class HsaError(Exception):
    def __init__(self, status: Status, reason: str) -> None:
        super().__init__(reason)
        self.status = status


def require(condition: object, reason: str, status: Status = Status.INVALID_ARGUMENT) -> None:
    if not condition:
        raise HsaError(status, reason)

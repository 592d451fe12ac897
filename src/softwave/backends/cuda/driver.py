"""The NVIDIA driver: one card for the process, and its errors as exceptions."""

from __future__ import annotations

import threading
from collections.abc import Callable
from functools import cache
from typing import Any

from softwave.backends.cuda.translation import OLDEST_CAPABILITY
from softwave.errors import OutOfMemoryError, SetupError, SoftwaveError
from softwave.native import bridge

_OUT_OF_MEMORY, _NOT_READY = 2, 600
# After these the driver refuses all further work in the process.
_FATAL = frozenset({700, 702, 714, 715, 716, 717, 718, 719})
_REMEDY = "use --backend cpu"


class DriverError(SoftwaveError):
    def __init__(self, function: str, status: Any) -> None:
        super().__init__(f"the NVIDIA driver refused {function} with {status.name}")
        self.status_name: str = status.name
        self.fatal = int(status) in _FATAL


class Card:
    def __init__(self) -> None:
        try:
            from cuda.bindings import driver
        except ImportError:
            raise SetupError(
                "the cuda back end needs NVIDIA's bindings: pip install 'softwave[cuda]'"
            ) from None
        self.api: Any = driver
        self._success = driver.CUresult.CUDA_SUCCESS
        self._local = threading.local()
        for library in (b"libcuda.so.1", b"libnvidia-ptxjitcompiler.so.1"):
            bridge().softwave_drop_exit_handlers(library)
        try:
            self._checked("cuInit", 0)
            self._device = self._checked("cuDeviceGet", 0)
        except (RuntimeError, OSError, DriverError) as error:
            reason = (
                error.status_name if isinstance(error, DriverError) else "no driver is installed"
            )
            raise SetupError(f"no NVIDIA GPU is usable here ({reason}): {_REMEDY}") from None
        self.name: str = (
            self._checked("cuDeviceGetName", 128, self._device).split(b"\0")[0].decode()
        )
        self.capability = (
            self.attribute("COMPUTE_CAPABILITY_MAJOR"),
            self.attribute("COMPUTE_CAPABILITY_MINOR"),
        )
        if self.capability < OLDEST_CAPABILITY:
            raise SetupError(
                f"the {self.name} is older than Volta, the oldest supported: {_REMEDY}"
            )
        self._context: Any = None

    def attribute(self, name: str) -> int:
        which = getattr(self.api.CUdevice_attribute, f"CU_DEVICE_ATTRIBUTE_{name}")
        return int(self._checked("cuDeviceGetAttribute", which, self._device))

    def push_new_context(self) -> Any:
        parameters = [None] if self.api.CUDA_VERSION >= 13000 else []
        return self("cuCtxCreate", *parameters, 0, self._device)

    def load_module(self, ptx: bytes, effort: int, call: Callable[..., Any] | None = None) -> Any:
        """Has the driver compile PTX at an optimisation level, perhaps through another caller."""
        option = self.api.CUjit_option.CU_JIT_OPTIMIZATION_LEVEL
        return (call or self)("cuModuleLoadDataEx", ptx + b"\0", 1, [option], [effort])

    def _checked(self, function: str, *arguments: object) -> Any:
        status, *results = getattr(self.api, function)(*arguments)
        if status == self._success:
            return results[0] if results else True
        if int(status) == _NOT_READY:
            return False
        if int(status) == _OUT_OF_MEMORY:
            raise OutOfMemoryError(f"the {self.name} has no memory left")
        raise DriverError(function, status)

    def __call__(self, function: str, *arguments: object) -> Any:
        """Gives the first result. Without one: True, or False for a query that is not ready."""
        if not hasattr(self._local, "bound"):
            self._context = self._context or self._checked("cuDevicePrimaryCtxRetain", self._device)
            self._local.bound = self._checked("cuCtxSetCurrent", self._context)
        return self._checked(function, *arguments)


card = cache(Card)


def describe_card() -> str:
    return f"{card().name}, compute capability {card().capability[0]}.{card().capability[1]}"

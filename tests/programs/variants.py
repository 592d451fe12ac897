"""The ways to build and run one source, none of which may change its results."""

import os
from typing import NamedTuple
from unittest import mock

import pytest

import softwave
from softwave.targets import Gpu

_MODE_FLAGS = {"": (), "wave64": ("-mwavefrontsize64",), "cumode": ("-mcumode",)}
_HOST_ISAS = ("avx2", "sse2")


class Variant(NamedTuple):
    level: str
    mode: str = ""
    host_isa: str = ""  # a limit on the CPU back end

    @classmethod
    def named(cls, name: str) -> "Variant":
        """From a name such as O3, O0-wave64 or O2-cumode-avx2."""
        level, *rest = name.split("-")
        mode = rest.pop(0) if rest and rest[0] in _MODE_FLAGS else ""
        host_isa = rest.pop(0) if rest and rest[0] in _HOST_ISAS else ""
        if rest or level not in ("O0", "O1", "O2", "O3", "Os"):
            raise ValueError(f"{name!r} is not of the form O0..O3[-wave64|-cumode][-avx2|-sse2]")
        return cls(level, mode, host_isa)

    def __str__(self) -> str:
        return "-".join(filter(None, self))

    @property
    def flags(self) -> list[str]:
        return [f"-{self.level}", *_MODE_FLAGS[self.mode]]

    def wave_size(self, gpu: Gpu) -> int:
        return 64 if self.mode == "wave64" else gpu.wave_size

    def why_not(self, gpu: Gpu, backend: str) -> str | None:
        if self.mode == "wave64" and len(gpu.generation.wave_sizes) == 1:
            return f"{gpu.target} has one wave size"
        if self.mode == "cumode" and not gpu.generation.has_wgp:
            return f"{gpu.target} has no mode but CU mode"
        if self.host_isa and backend != "cpu":
            return "only the CPU back end uses the host's vector instructions"
        return None

    def device(self, gpu: Gpu, backend: str, threads: int | None = None) -> softwave.Device:
        limit = {"SOFTWAVE_HOST_ISA": self.host_isa} if self.host_isa else {}
        with mock.patch.dict(os.environ, limit):
            return softwave.Device(gpu.target, backend=backend, threads=threads)

    def device_or_skip(self, gpu: Gpu, backend: str, threads: int | None = None) -> softwave.Device:
        if reason := self.why_not(gpu, backend):
            pytest.skip(reason)
        return self.device(gpu, backend, threads)

"""The ways to build and run one source, none of which may change its results."""

import os
import re
from contextlib import AbstractContextManager, nullcontext
from typing import NamedTuple
from unittest import mock

import softwave
from softwave.targets import Gpu, find_gpu

# For more variants and more samples than CI has time for.
THOROUGH = bool(os.environ.get("SOFTWAVE_TEST_THOROUGH"))

_MODE_FLAGS = {"": (), "wave64": ("-mwavefrontsize64",), "cumode": ("-mcumode",)}
_NAME = re.compile(
    r"(O[0-3s])(?:-(gfx\w+))?(?:-(wave64|cumode))?(?:-(avx\d+|sse2))?(?:-(baseline|osr))?"
)
_TIERS = {"": "", "baseline": "quick", "osr": "quick"}  # as SOFTWAVE_HOST_TIER spells them
_WHEN_THOROUGH = """
    O0 O1 O2 O3 Os O0-wave64 O3-wave64 O0-cumode O3-cumode O0-avx2 O3-avx2 O3-wave64-avx2 O3-sse2
    O0-gfx1030 O3-gfx1030 O3-gfx1100 O0-gfx1201 O3-gfx1201 O0-gfx90a O3-gfx90a O0-gfx942 O3-gfx942
    O3-avx512 O0-baseline O3-baseline O3-wave64-sse2-baseline
"""


class Variant(NamedTuple):
    level: str
    target: str = ""  # gfx1151 otherwise
    mode: str = ""
    host_isa: str = ""  # a limit on the CPU back end
    tier: str = ""  # optimised otherwise

    @classmethod
    def named(cls, name: str) -> "Variant":
        if not (parts := _NAME.fullmatch(name)):
            form = "O0..O3[-gfxNNN][-wave64|-cumode][-avx512|-avx2|-sse2][-baseline|-osr]"
            raise ValueError(f"{name!r} is not {form}")
        return cls(*parts.groups(""))

    def __str__(self) -> str:
        return "-".join(filter(None, self))

    @property
    def gpu(self) -> Gpu:
        return find_gpu(self.target or "gfx1151")

    @property
    def flags(self) -> list[str]:
        return [f"-{self.level}", *_MODE_FLAGS[self.mode]]

    @property
    def wave_size(self) -> int:
        return 64 if self.mode == "wave64" else self.gpu.wave_size

    @property
    def build(self) -> "Variant":
        """Without the choices that a back end makes."""
        return self._replace(host_isa="", tier="")

    @property
    def without_host(self) -> "Variant":
        """Without the choices that only the CPU back end has."""
        return self._replace(host_isa="", tier=self.tier and "baseline")

    def launching(self) -> AbstractContextManager[object]:
        """Around launches. With `osr`, they leave the baseline tier while their workgroups run."""
        if self.tier != "osr":
            return nullcontext()
        from tests.backends.osr import replacing_after

        return replacing_after(300, 40, 1500, 150, 700)

    def device(self, backend: str, threads: int | None = None) -> softwave.Device:
        limit = {"SOFTWAVE_HOST_ISA": self.host_isa} if self.host_isa else {}
        tier = _TIERS[self.tier] or os.environ.get("SOFTWAVE_HOST_TIER") or "optimised"
        with mock.patch.dict(os.environ, limit, SOFTWAVE_HOST_TIER=tier):
            return softwave.Device(self.gpu.target, backend=backend, threads=threads, shared=False)


def variants(names: str, backend: str) -> list[Variant]:
    """Those that CI runs, unless SOFTWAVE_TEST_VARIANTS names others or all are wanted.

    Every back end gets every build. Only the CPU back end gets instruction sets and OSR.
    """
    names = os.environ.get("SOFTWAVE_TEST_VARIANTS") or names + _WHEN_THOROUGH * THOROUGH
    named = map(Variant.named, names.split())
    return list(dict.fromkeys(each if backend == "cpu" else each.without_host for each in named))

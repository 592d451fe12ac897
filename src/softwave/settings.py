"""The options of `softwave run`. They travel as SOFTWAVE_* variables, so children inherit them."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field

from softwave.errors import SetupError

DEFAULT_GPU = "gfx1151"
BACKENDS = ("cpu", "cuda")
MAX_THREADS = 1024
MAX_DEVICES = 16
DEFAULT_CACHE_MIB = 4096
_OFF = ("", "0", "false", "no", "off")


def available_cores() -> int:
    return len(os.sched_getaffinity(0))


@dataclass(frozen=True)
class Settings:
    gpu: str = DEFAULT_GPU
    """A name for `softwave.targets.find_gpu`."""
    backend: str = "cpu"
    threads: int = field(default_factory=available_cores)
    devices: int = 1
    cflags: tuple[str, ...] = ()
    trace: bool = False
    exact: bool = False
    """The profiler does not sample."""
    observer: str = ""
    """For `softwave.observers.observe`. No option sets it."""

    @classmethod
    def from_environment(cls, environment: Mapping[str, str] = os.environ) -> "Settings":
        """An empty variable counts as unset."""

        def text(option: str) -> str:
            return environment.get(variable_of(option), "").strip()

        if shuffle_seed(environment) is not None and text("backend").lower() == "cuda":
            raise SetupError("--shuffle needs --backend cpu: an NVIDIA card keeps its own order")
        return cls(
            gpu=text("gpu") or DEFAULT_GPU,
            backend=_backend(text("backend") or "cpu"),
            threads=_count("threads", text("threads"), MAX_THREADS) or available_cores(),
            devices=_count("devices", text("devices"), MAX_DEVICES) or 1,
            cflags=_words(text("cflags")),
            trace=text("trace").lower() not in _OFF,
            exact=text("exact").lower() not in _OFF,
            observer=text("observer"),
        )


def shuffle_seed(environment: Mapping[str, str] = os.environ) -> int | None:
    text = environment.get(variable_of("shuffle"), "").strip()
    if text and not (text.isdecimal() and len(text) < 20):
        raise _invalid("shuffle", text, "a whole number of at most 19 digits")
    return int(text) if text else None


def cache_limit_bytes() -> int:
    name = variable_of("cache_mib")
    text = os.environ.get(name, "").strip()
    if text and not (text.isdecimal() and len(text) < 10):
        raise SetupError(f"{name} must be a whole number of MiB, such as 4096, not {text!r}")
    return int(text or DEFAULT_CACHE_MIB) << 20


def variable_of(option: str) -> str:
    return f"SOFTWAVE_{option.upper()}"


def _invalid(option: str, value: str, expected: str) -> SetupError:
    return SetupError(f"--{option} ({variable_of(option)}) must be {expected}, not {value!r}")


def _backend(name: str) -> str:
    if name.lower() not in BACKENDS:
        raise _invalid("backend", name, " or ".join(BACKENDS))
    return name.lower()


def _count(option: str, text: str, limit: int) -> int | None:
    if not text:
        return None
    if not (text.isdecimal() and len(text) < 10 and 1 <= int(text) <= limit):
        raise _invalid(option, text, f"a whole number from 1 to {limit}")
    return int(text)


def _words(text: str) -> tuple[str, ...]:
    if not text:
        return ()
    import shlex

    try:
        return tuple(shlex.split(text))
    except ValueError as error:
        raise _invalid("cflags", text, "flags quoted as for a shell") from error

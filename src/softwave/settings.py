"""The options of `softwave run`, as one value that is handed down from where it is read.

Between processes they travel as SOFTWAVE_* variables, so children inherit them.
"""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from softwave.errors import SetupError

BACKENDS = ("cpu", "cuda")
CLOCKS = ("host", "model")
HOST_TIERS = ("auto", "quick", "optimised")
TOOLS = ("check", "profile", "compare")
MAX_THREADS = 1024
MAX_DEVICES = 16
DEFAULT_CACHE_MIB = 4096
_OFF = ("", "0", "false", "no", "off")
_WAITS_AFTERWARDS = 2  # a bit of AMD_SERIALIZE_KERNEL and AMD_SERIALIZE_COPY
_LOGS_CALLS = 3  # of AMD_LOG_LEVEL


def available_cores() -> int:
    return len(os.sched_getaffinity(0))


class Observation(NamedTuple):
    """The tool that watches a run."""

    tool: str
    """One of `TOOLS`."""
    folder: Path | None = None
    """Where each process leaves what the tool saw. None if the program itself asks for it."""

    def exported(self) -> dict[str, str]:
        """Returns the variable that puts a child process under the same tool."""
        return {variable_of("observer"): f"{self.tool}:{self.folder}"}


class Settings(NamedTuple):
    gpu: str = ""
    """A name for `softwave.targets.selected_gpu`. Empty means the default."""
    xnack: bool = False
    """HSA_XNACK=1: kernels may use any host memory."""
    backend: str = "cpu"
    threads: int = 1
    devices: int = 1
    rocr_visible_devices: str | None = None
    hip_visible_devices: str | None = None
    """HIP_VISIBLE_DEVICES, or else CUDA_VISIBLE_DEVICES unless that picks an NVIDIA card for us."""
    serialises_kernels: bool = False
    """HIP_LAUNCH_BLOCKING or AMD_SERIALIZE_KERNEL: a launch returns when its kernel has ended."""
    serialises_copies: bool = False
    """AMD_SERIALIZE_COPY: so does a copy or a fill."""
    aborts_on_fault: bool = False
    """HIP_SKIP_ABORT_ON_GPU_ERROR=0."""
    logs_failures: bool = False
    """AMD_LOG_LEVEL of 1 or more: each HIP call that fails says why."""
    shuffle: int | None = None
    """The seed that decides the order of waves and workgroups."""
    host_tier: str = "auto"
    """One of `HOST_TIERS`."""
    host_isa: str = ""
    """The newest instruction set that code for the CPU may use. Empty means the host's."""
    cflags: tuple[str, ...] = ()
    trace: bool = False
    clock: str = "host"
    observation: Observation | None = None
    observers: tuple[str, ...] = ()
    """The user's own, each as FILE.py:CLASS or MODULE:CLASS."""
    exact: bool = False
    """The profiler does not sample."""
    representative: bool = False
    """The profiler executes only the workgroups that it counts."""
    torch_cuda: bool = False
    torch_fallback: bool = False

    @property
    def tool(self) -> str | None:
        return self.observation.tool if self.observation else None

    @classmethod
    def from_environment(
        cls, environment: Mapping[str, str] = os.environ, **options: str | None
    ) -> "Settings":
        """Reads the variables. An option that is not None takes the place of its variable.

        Only an edge calls this: a command, the C libraries' first call, or the Python API.
        An empty variable counts as unset.
        """

        def text(option: str) -> str:
            given = options.get(option)
            return (environment.get(variable_of(option), "") if given is None else given).strip()

        def is_on(option: str) -> bool:
            return text(option).lower() not in _OFF

        def number(variable: str, default: str = "0") -> int:
            """Reads one of ROCm's variables as its runtime does, with `atoi`."""
            digits = re.match(r"\s*[-+]?[0-9]{1,9}", environment.get(variable, default))
            return int(digits[0]) if digits else 0

        backend = _choice("backend", text("backend"), BACKENDS)
        cuda_visible = environment.get("CUDA_VISIBLE_DEVICES") if backend != "cuda" else None
        kernel_waits = number("AMD_SERIALIZE_KERNEL") | number("HIP_LAUNCH_BLOCKING") << 1
        skip_abort = "HIP_SKIP_ABORT_ON_GPU_ERROR"
        settings = cls(
            gpu=text("gpu"),
            xnack=environment.get("HSA_XNACK") == "1",
            backend=backend,
            threads=_count("threads", text("threads"), MAX_THREADS) or available_cores(),
            devices=_count("devices", text("devices"), MAX_DEVICES) or 1,
            rocr_visible_devices=environment.get("ROCR_VISIBLE_DEVICES"),
            hip_visible_devices=environment.get("HIP_VISIBLE_DEVICES", cuda_visible),
            serialises_kernels=bool(kernel_waits & _WAITS_AFTERWARDS),
            serialises_copies=bool(number("AMD_SERIALIZE_COPY") & _WAITS_AFTERWARDS),
            aborts_on_fault=not (number(skip_abort, "1") or environment.get(skip_abort) == "true"),
            logs_failures=number("AMD_LOG_LEVEL") > 0,
            shuffle=_seed(text("shuffle")),
            host_tier=_host_tier(text("host_tier")),
            host_isa=text("host_isa"),
            cflags=tuple(split_flags(text("cflags"), "--cflags (SOFTWAVE_CFLAGS)")),
            trace=is_on("trace") or number("AMD_LOG_LEVEL") >= _LOGS_CALLS,
            clock=_choice("clock", text("clock"), CLOCKS),
            observation=_observation(text("observer")),
            observers=tuple(split_flags(text("observers"), "SOFTWAVE_OBSERVERS")),
            exact=is_on("exact"),
            representative=is_on("representative"),
            torch_cuda=is_on("torch_cuda"),
            torch_fallback=is_on("torch_fallback"),
        )
        settings._refuse_conflicts()
        return settings

    def _refuse_conflicts(self) -> None:
        is_shuffled = self.shuffle is not None
        if is_shuffled and self.backend == "cuda":
            raise SetupError("--shuffle needs --backend cpu: an NVIDIA card keeps its own order")
        if self.representative and (self.exact or is_shuffled):
            other = "--exact" if self.exact else "--shuffle"
            raise SetupError(f"--representative and {other} exclude each other: drop one of them")


def _seed(text: str) -> int | None:
    if text and not (text.isdecimal() and len(text) < 20):
        raise _invalid("shuffle", text, "a whole number of at most 19 digits")
    return int(text) if text else None


def _host_tier(name: str) -> str:
    if name and name not in HOST_TIERS:
        raise SetupError(f"SOFTWAVE_HOST_TIER is {name!r}: choose from {', '.join(HOST_TIERS)}")
    return name or HOST_TIERS[0]


def _observation(text: str) -> Observation | None:
    if not text:
        return None
    tool, _, folder = text.partition(":")
    if tool not in TOOLS or not folder:
        raise SetupError("SOFTWAVE_OBSERVER is set by softwave itself: unset it")
    return Observation(tool, Path(folder))


def verifies_ir() -> bool:
    """Returns whether the IR is verified after every pass. This switch is for developers."""
    return os.environ.get(variable_of("verify_ir"), "").strip().lower() not in _OFF


def dumped_passes() -> frozenset[str]:
    """Returns the names of the passes, or "all", after which the IR is printed to stderr."""
    return frozenset(os.environ.get(variable_of("dump_ir"), "").replace(",", " ").split())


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


def _choice(option: str, name: str, names: tuple[str, ...]) -> str:
    """Returns one of the names, by default the first."""
    if name and name.lower() not in names:
        raise _invalid(option, name, " or ".join(names))
    return name.lower() or names[0]


def _count(option: str, text: str, limit: int) -> int | None:
    if not text:
        return None
    if not (text.isdecimal() and len(text) < 10 and 1 <= int(text) <= limit):
        raise _invalid(option, text, f"a whole number from 1 to {limit}")
    return int(text)


def split_flags(text: str, origin: str) -> list[str]:
    if not text:
        return []
    import shlex

    try:
        return shlex.split(text)
    except ValueError as error:
        raise SetupError(f"{origin} must be flags quoted as for a shell, not {text!r}") from error

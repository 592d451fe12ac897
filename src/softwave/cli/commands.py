"""`run`, `env` and `gpus`."""

import errno
import os
import shlex
import signal
import sys
from argparse import Namespace
from collections.abc import Mapping
from pathlib import Path
from typing import NoReturn

from softwave.cli.arguments import SETTINGS, SWITCHES
from softwave.cli.reporting import CannotExecute
from softwave.errors import SetupError
from softwave.integrations import STARTUP_FOLDER
from softwave.native import CLOCK_LIBRARY, built_path
from softwave.observers import require_runnable
from softwave.progress import long_step
from softwave.settings import BACKENDS, Settings, variable_of
from softwave.targets import DEFAULT_GPU, PRODUCTS, selected_gpu
from softwave.toolchain import SOURCE_SUFFIXES, compile_program
from softwave.toolchain.sdk import default_sdk, install_sdk, prepended, sdk_environment


def run(arguments: Namespace) -> NoReturn:
    _execute(*command_line(arguments))


def command_line(
    arguments: Namespace, variables: Mapping[str, str] = {}
) -> tuple[str, list[str], dict[str, str]]:
    """Returns the program that runs the target, its words, and an environment with `variables`."""
    words: list[str] = arguments.target
    target, *rest = (words[1:] if words[:1] == ["--"] else words) or [""]
    if not target:
        raise SetupError("say what to run, as in `softwave run vector_add.hip`")
    settings = _settings(arguments, variables)
    environment = {**os.environ, **_exports(arguments, settings, None), **variables}
    stem, suffix = os.path.splitext(target)
    if suffix.lower() in SOURCE_SUFFIXES:
        with long_step(f"compiling {target}"):
            return str(_compiled(Path(target), settings, environment)), [stem, *rest], environment
    if suffix.lower() == ".py":
        if not os.path.isfile(target):
            raise CannotExecute(f"cannot read {target}: no such file", found=False)
        return sys.executable, [sys.executable, "--", target, *rest], environment
    return target, [target, *rest], environment


def _compiled(source: Path, settings: Settings, environment: Mapping[str, str]) -> Path:
    gpu = selected_gpu(settings)
    if not (root := environment.get(variable_of("rocm"))):
        return compile_program(source, gpu, settings.cflags)
    from softwave.toolchain.rocm_builds import compile_with_rocm

    return compile_with_rocm(root, source, gpu.target, settings.cflags, environment)


def env(arguments: Namespace) -> int:
    for name, value in _exports(arguments, _settings(arguments, {}), arguments.prefix).items():
        sys.stdout.buffer.write(os.fsencode(f"export {name}={shlex.quote(value)}\n"))
    return 0


def gpus(_: Namespace) -> int:
    from softwave.backends import describe_backend
    from softwave.report.text import table

    rows = [("GPU", "Product", "Architecture", "CUs", "Wave", "Memory", "")]
    for gpu in PRODUCTS:
        waves = ", ".join(map(str, gpu.generation.wave_sizes))
        figures = (str(gpu.compute_units), waves, f"{gpu.memory_bytes >> 30} GiB")
        remark = "default" if gpu == DEFAULT_GPU else ""
        rows.append((gpu.target, gpu.product, gpu.architecture, *figures, remark))
    print(*table(rows, "<" * len(rows[0])), sep="\n")
    print("\nBack end  Runs on")
    for name in BACKENDS:
        try:
            hardware = describe_backend(name, Settings.from_environment().host_isa)
        except SetupError as error:
            hardware = f"unavailable: {error}"
        print(f"{name:10}{hardware}")
    return 0


def _chosen(arguments: Namespace) -> dict[str, str]:
    """Returns the variables for the options that were given."""
    chosen = {
        variable_of(name): value
        for name in (*SETTINGS, *SWITCHES)
        if (value := getattr(arguments, name)) is not None
    }
    if observers := getattr(arguments, "observers", None):
        chosen[variable_of("observers")] = shlex.join(observers)
    return chosen


def _settings(arguments: Namespace, variables: Mapping[str, str]) -> Settings:
    """Returns the settings that the target will read, and refuses those that cannot run."""
    settings = Settings.from_environment({**os.environ, **_chosen(arguments), **variables})
    require_runnable(settings)
    return settings


def _with_absolute_file(observer: str) -> str:
    source, _, name = observer.rpartition(":")
    return f"{os.path.abspath(source)}:{name}" if source.endswith(".py") else observer


def _exports(arguments: Namespace, settings: Settings, prefix: str | None) -> dict[str, str]:
    """Returns the variables that carry the options and the SDK to a child."""
    chosen, gpu = _chosen(arguments), selected_gpu(settings)
    # Children may change folder, so paths are made absolute.
    if gpu.variant_file:
        chosen[variable_of("gpu")] = gpu.selector
    if settings.observers:
        chosen[variable_of("observers")] = shlex.join(map(_with_absolute_file, settings.observers))
    for name in map(variable_of, ("cache_dir", "data_dir")):
        if folder := os.environ.get(name):
            chosen[name] = os.path.abspath(os.path.expanduser(folder))
    environment_of = sdk_environment
    if root := {**os.environ, **chosen}.get(variable_of("rocm")):
        from softwave.toolchain.sdk.rocm_install import find_rocm

        rocm = find_rocm(root)
        chosen[variable_of("rocm")], environment_of = str(rocm.root), rocm.environment
    sdk = install_sdk(Path(prefix)) if prefix else default_sdk()
    python_path = prepended(STARTUP_FOLDER, os.environ.get("PYTHONPATH"))
    exports = {**environment_of(sdk, os.environ), "PYTHONPATH": python_path, **chosen}
    if settings.clock == "model":
        exports |= _preloading(built_path(CLOCK_LIBRARY), exports["LD_LIBRARY_PATH"])
    return exports


def _preloading(library: Path, search_path: str) -> dict[str, str]:
    name, exports = str(library), {}
    if " " in name:  # the loader would split it there
        name, exports = library.name, {"LD_LIBRARY_PATH": prepended(library.parent, search_path)}
    return {
        **exports,
        "LD_PRELOAD": prepended(name, os.environ.get("LD_PRELOAD")),
        # AddressSanitizer otherwise refuses to start behind a preloaded library.
        "ASAN_OPTIONS": prepended("verify_asan_link_order=0", os.environ.get("ASAN_OPTIONS")),
    }


def _execute(program: str, words: list[str], environment: dict[str, str]) -> NoReturn:
    # Python ignores these two, and the program would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    sys.stderr.flush()
    try:
        os.execvpe(program, words, environment)
    except OSError as error:
        raise cannot_execute(program, error) from error


def cannot_execute(program: str, error: OSError) -> CannotExecute:
    is_file = os.path.isfile(program)
    if error.errno == errno.ENOENT and "/" not in program:
        hint = f"; for the file in this folder, write ./{program}" if is_file else ""
        return CannotExecute(f"{program}: command not found{hint}", found=False)
    reason = "it is a folder" if os.path.isdir(program) else error.strerror
    if is_file and error.errno in (errno.EACCES, errno.ENOEXEC):
        reason = f"{reason}. Give an executable, a .py script or one of {' '.join(SOURCE_SUFFIXES)}"
    return CannotExecute(f"cannot run {program}: {reason}", found=os.path.exists(program))

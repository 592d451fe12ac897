"""The command line's grammar and help."""

import argparse
from collections.abc import Mapping, Sequence
from contextlib import suppress

from softwave.settings import variable_of
from softwave.targets import DEFAULT_GPU

# Each option that a SOFTWAVE_* variable mirrors: its placeholder and its help.
SETTINGS = {
    "gpu": ("NAME", f"the GPU to be, by target or product (default {DEFAULT_GPU.target})"),
    "backend": ("cpu|cuda", "where kernels run (default cpu)"),
    "threads": ("N", "worker threads of the CPU back end (default: one for each core)"),
    "devices": ("N", "how many GPUs the program sees (default 1)"),
    "shuffle": ("SEED", "run waves and workgroups in an order that the seed decides"),
    "clock": ("host|model", "model makes timers show the card's modelled time (default host)"),
    "cflags": ("'FLAGS'", "compiler flags for a source file, after -O3 and line tables"),
    "rocm": ("PATH", "use this ROCm's compiler and libraries, and replace only its runtime"),
}
SWITCHES = {
    "trace": "print each API call, packet and dispatch to stderr",
    "torch_cuda": 'answer PyTorch\'s "cuda" and torch.cuda with the simulated GPU',
    "torch_fallback": "run PyTorch operations that have no kernel on the host, and count them",
}
_COMMANDS = {
    "run": (
        "run a source file, a Python script or any command on the simulated GPU",
        "softwave run vector_add.hip",
        "softwave run --cflags '-O0 -DN=64' reduce.cpp input.txt",
        "softwave run make test",
        "softwave run --torch-cuda train.py",
    ),
    "check": (
        "run under the sanitizer, and report races, bad accesses and uninitialised values",
        "softwave check reduction.hip",
        "softwave check --json findings.json --suppressions known.txt ctest",
    ),
    "compare": (
        "run on two GPUs, and report the first dispatch, buffer and element that differ",
        "softwave compare --gpu gfx1151 --gpu mi300x reduction.hip",
        "softwave compare --gpu gfx1100 --gpu gfx90a --rtol 1e-3 train.py",
    ),
    "cc": ("compile and link, with hipcc's flags",),
    "env": (
        "print the shell exports that put softwave in ROCm's place",
        'eval "$(softwave env)" && cmake -B build && cmake --build build',
        'eval "$(softwave env --prefix /opt/rocm)"',
    ),
    "profile": (
        "run with counters and estimated times, and write a report that says what is slow",
        "softwave profile transpose.hip",
        "softwave profile --gpu mi300x -o before ./a.out input.txt",
        "softwave profile --from before/run.json -o again",
    ),
    "diff": (
        "compare two runs that `profile` recorded",
        "softwave diff before after",
        "softwave diff --fail-above 5 baseline.json softwave-profile/run.json",
    ),
    "inspect": (
        "show the kernels in a file: their resources, occupancy and instructions",
        "softwave inspect --isa transpose.hip",
        "softwave inspect --gpu gfx942 --kernel gemm libkernels.so",
    ),
    "occupancy": (
        "work out how many waves a SIMD holds, and what would gain more",
        "softwave occupancy --gpu gfx1151 --vgprs 128 --lds 16384 --block 256",
    ),
    "gpus": ("list the GPUs that softwave can be, and the back ends usable here", "softwave gpus"),
    "install": (
        "add AMD's own headers and libraries, with no root; alone, list them",
        "softwave install headers",
        "softwave install rocsparse rocrand",
        "softwave install --from /opt/rocm rocblas",
        "softwave install --remove rocblas",
    ),
    "cache": ("show the cache's place and size, or empty it", "softwave cache --clear"),
}


class _Version(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: object, **__: object) -> None:
        from importlib import metadata

        try:
            print("softwave", metadata.version("softwave"))
        except metadata.PackageNotFoundError:
            print("softwave (a checkout that pip has not installed)")
        parser.exit()


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="softwave",
        description="An AMD GPU in software.",
        epilog=_examples(["softwave run vector_add.hip"]),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--version", action=_Version, nargs=0, help="show the version and exit")
    group = parser.add_subparsers(dest="command", metavar="COMMAND", required=True)
    commands = {
        name: group.add_parser(
            name,
            help=summary,
            description=f"{summary[0].upper()}{summary[1:]}.",
            epilog=_examples(examples),
            formatter_class=argparse.RawDescriptionHelpFormatter,
            allow_abbrev=False,
        )
        for name, (summary, *examples) in _COMMANDS.items()
    }
    _add_settings(commands["env"])
    for name in ("run", "profile"):
        _add_settings(commands[name])
        commands[name].usage = f"softwave {name} [OPTIONS] TARGET [ARGS...]"
        commands[name].add_argument(
            "target",
            nargs=argparse.REMAINDER,
            metavar="TARGET",
            help="a .hip, .cu, .cpp or .c file, a .py script or a command, then its arguments",
        )
    _add_profiling(commands["profile"], commands["diff"])
    _add_inspection(commands["inspect"], commands["occupancy"])
    _add_check_options(commands["check"])
    _add_compare_options(commands["compare"])
    _add_install_options(commands["install"])
    commands["env"].add_argument(
        "--prefix", metavar="DIR", help="lay the SDK out in DIR instead of the cache"
    )
    commands["cache"].add_argument("--clear", action="store_true", help="remove every entry")
    return parser


def _add_check_options(parser: argparse.ArgumentParser) -> None:
    _add_settings(parser)
    parser.usage = "softwave check [OPTIONS] TARGET [ARGS...]"
    parser.add_argument("--json", metavar="FILE", help="write the findings as JSON")
    parser.add_argument("--sarif", metavar="FILE", help="write the findings as SARIF")
    parser.add_argument(
        "--suppressions",
        metavar="FILE",
        action="append",
        default=[],
        help="leave out the findings that match its lines of KIND PATTERN",
    )
    parser.add_argument("--leaks", action="store_true", help="report memory that is never freed")
    parser.add_argument("target", nargs=argparse.REMAINDER, metavar="TARGET", help="as for run")


def _add_compare_options(parser: argparse.ArgumentParser) -> None:
    parser.usage = "softwave compare --gpu A --gpu B [OPTIONS] TARGET [ARGS...]"
    add = parser.add_argument
    add("--gpu", action="append", metavar="NAME", help="give it twice: the GPUs to compare")
    add("--rtol", type=_tolerance, metavar="X", help="relative tolerance (default: by float type)")
    add("--atol", type=_tolerance, metavar="X", help="absolute tolerance (default: from the data)")
    add("--limit", type=_size, default=4096, metavar="MIB", help="a run's snapshots (default 4096)")
    threads = ("N", "worker threads of the CPU back end (default 1, so that atomics repeat)")
    others = {name: entry for name, entry in SETTINGS.items() if name != "gpu"}
    _add_settings(parser, {**others, "threads": threads})
    add("target", nargs=argparse.REMAINDER, metavar="TARGET", help="as for run")


def _add_install_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("components", nargs="*", metavar="COMPONENT", help="as `softwave install` lists them")
    add("--remove", action="store_true", help="take the components away")
    add("--from", dest="folder", metavar="DIR", help="a folder of .deb packages, or a ROCm tree")
    add("--source", choices=("debian", "amd"), help="default: debian if apt has it, or else amd")
    add("--mirror", metavar="URL", help="a mirror of AMD's repository [SOFTWAVE_AMD_MIRROR]")
    add("--key", metavar="FILE", help="the key that signs it, if not AMD's [SOFTWAVE_AMD_KEY]")


def _add_settings(
    parser: argparse.ArgumentParser, settings: Mapping[str, tuple[str, str]] = SETTINGS
) -> None:
    for name, (placeholder, text) in settings.items():
        parser.add_argument(f"--{name}", metavar=placeholder, help=f"{text} [{variable_of(name)}]")
    for name, text in SWITCHES.items():
        flag, text = f"--{name.replace('_', '-')}", f"{text} [{variable_of(name)}]"
        parser.add_argument(flag, action="store_const", const="1", help=text)
    parser.add_argument(
        "--observer",
        action="append",
        dest="observers",
        metavar="FILE:CLASS",
        help=f"attach an Observer of your own; may be repeated [{variable_of('observers')}]",
    )


def _add_profiling(profile: argparse.ArgumentParser, diff: argparse.ArgumentParser) -> None:
    add = profile.add_argument
    add("-o", "--output", default="softwave-profile", metavar="DIR", help="default %(default)s")
    add("--exact", action="store_true", help="do not sample large dispatches [SOFTWAVE_EXACT]")
    add(
        "--representative",
        action="store_true",
        help="execute only some workgroups of a large grid, which leaves the program's results "
        "incomplete [SOFTWAVE_REPRESENTATIVE]",
    )
    add("--from", dest="stored", metavar="RECORD", help="make the reports of a stored run.json")
    add = diff.add_argument
    for name in ("before", "after"):
        add(name, metavar=name.upper(), help="a run.json, or the folder that holds one")
    add("--fail-above", type=_percent, metavar="PERCENT", help="exit with 1 on a larger regression")
    add("--counter", action="append", metavar="NAME", help="judge this counter, and not the time")
    add("--json", action="store_true", help="print JSON")


def _add_inspection(inspect: argparse.ArgumentParser, occupancy: argparse.ArgumentParser) -> None:
    for parser in (inspect, occupancy):
        parser.add_argument("--gpu", metavar="NAME", help=SETTINGS["gpu"][1])
        parser.add_argument("--json", action="store_true", help="print JSON")
    add = inspect.add_argument
    add("file", metavar="FILE", help="a source file, code object, executable or library")
    add("--isa", action="store_true", help="list the instructions, with their source lines")
    add("--ir", action="store_true", help="print the LLVM IR")
    add("--kernel", metavar="TEXT", help="only kernels whose names contain this")
    add("--block", type=int, metavar="N", help="workgroup size (default: its launch bound, or 256)")
    add("--lds", type=int, default=0, metavar="BYTES", help="dynamic LDS of a workgroup")
    add("--cflags", metavar="'FLAGS'", help=SETTINGS["cflags"][1])
    add = occupancy.add_argument
    add("--vgprs", type=int, required=True, metavar="N", help="VGPRs of a lane, AGPRs included")
    add("--sgprs", type=int, default=0, metavar="N", help="SGPRs of a wave; they limit only CDNA")
    add("--lds", type=int, default=0, metavar="BYTES", help="LDS of a workgroup (default 0)")
    add("--block", type=int, default=256, metavar="N", help="threads in a workgroup (default 256)")
    add("--wave-size", type=int, choices=(32, 64), help="default: the GPU's own")
    add("--cu-mode", action="store_true", help="for a kernel built with -mcumode")


def _percent(text: str) -> float:
    number = text.removesuffix("%")
    if not number.replace(".", "", 1).isdecimal():
        raise argparse.ArgumentTypeError(f"expected a percentage, such as 5 or 0.5, not {text!r}")
    return float(number)


def _tolerance(text: str) -> float:
    with suppress(ValueError):
        if 0 <= float(text) < float("inf"):
            return float(text)
    raise argparse.ArgumentTypeError(f"expected 0 or more, such as 1e-3, not {text!r}")


def _size(text: str) -> int:
    if not (text.isdecimal() and len(text) < 10 and int(text)):
        raise argparse.ArgumentTypeError(f"expected a number of MiB, such as 8192, not {text!r}")
    return int(text)


def _examples(lines: Sequence[str]) -> str:
    return "\n  ".join(["examples:", *lines])

"""The command line's grammar and help."""

import argparse
from collections.abc import Sequence

from softwave.settings import DEFAULT_GPU, variable_of

# Each option that a SOFTWAVE_* variable mirrors: its placeholder and its help.
SETTINGS = {
    "gpu": ("NAME", f"the GPU to be, by target or product (default {DEFAULT_GPU})"),
    "backend": ("cpu|cuda", "where kernels run (default cpu)"),
    "threads": ("N", "worker threads of the CPU back end (default: one for each core)"),
    "devices": ("N", "how many GPUs the program sees (default 1)"),
    "cflags": ("'FLAGS'", "compiler flags for a source file, after -O3 and line tables"),
}
_COMMANDS = {
    "run": (
        "run a source file, a Python script or any command on the simulated GPU",
        "softwave run vector_add.hip",
        "softwave run --cflags '-O0 -DN=64' reduce.cpp input.txt",
        "softwave run make test",
    ),
    "check": (
        "run under the sanitizer, and report races, bad accesses and uninitialised values",
        "softwave check reduction.hip",
        "softwave check --json findings.json --suppressions known.txt ctest",
    ),
    "cc": ("compile and link, with hipcc's flags",),
    "env": (
        "print the shell exports that put softwave in ROCm's place",
        'eval "$(softwave env)" && cmake -B build && cmake --build build',
        'eval "$(softwave env --prefix /opt/rocm)"',
    ),
    "gpus": ("list the GPUs that softwave can be, and the back ends usable here", "softwave gpus"),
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
    for name in ("run", "env"):
        _add_settings(commands[name])
    commands["run"].usage = "softwave run [OPTIONS] TARGET [ARGS...]"
    commands["run"].add_argument(
        "target",
        nargs=argparse.REMAINDER,
        metavar="TARGET",
        help="a .hip, .cu, .cpp or .c file, a .py script or a command, then its arguments",
    )
    _add_check_options(commands["check"])
    commands["env"].add_argument(
        "--prefix", metavar="DIR", help="lay the SDK out in DIR instead of the cache"
    )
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


def _add_settings(parser: argparse.ArgumentParser) -> None:
    for name, (placeholder, text) in SETTINGS.items():
        parser.add_argument(f"--{name}", metavar=placeholder, help=f"{text} [{variable_of(name)}]")
    parser.add_argument(
        "--trace",
        action="store_const",
        const="1",
        help=f"print each API call, packet and dispatch to stderr [{variable_of('trace')}]",
    )


def _examples(lines: Sequence[str]) -> str:
    return "\n  ".join(["examples:", *lines])

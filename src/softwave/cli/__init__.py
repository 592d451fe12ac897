"""The `softwave` command."""

import sys
from collections.abc import Sequence
from importlib import import_module

from softwave.cli.arguments import build_parser
from softwave.cli.reporting import reporting_errors

# Each command is the function of its name, in `commands` unless it is listed here.
_MODULES = {
    "cache": "cache_command",
    "check": "check",
    "compare": "compare",
    "profile": "profiling",
    "diff": "profiling",
    "install": "install",
    "inspect": "inspection",
    "occupancy": "inspection",
}
# These take no value.
_FLAGS = ("--trace", "--leaks", "--exact", "--representative", "--torch-cuda", "--torch-fallback")


def main(arguments: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if arguments is None else arguments)
    if words[:1] == ["cc"]:
        from softwave.cli.compiler import softwave_cc

        return reporting_errors("softwave cc", lambda: softwave_cc(words[1:]))
    parsed = build_parser().parse_args(_with_joined_cflags(words))

    def command() -> int:
        module = import_module(f"softwave.cli.{_MODULES.get(parsed.command, 'commands')}")
        return int(getattr(module, parsed.command)(parsed))

    return reporting_errors("softwave", command)


def _with_joined_cflags(words: list[str]) -> list[str]:
    """Joins `--cflags -O0` into one word, as argparse would take the value for an option."""
    index, has_target = 1, words[:1] != ["inspect"]
    while index + 1 < len(words) and words[index] != "--":
        word = words[index]
        if has_target and not word.startswith("-"):
            break
        if word == "--cflags":
            words[index : index + 2] = [word := f"--cflags={words[index + 1]}"]
        takes_value = word == "-o" or (word[:2] == "--" and "=" not in word and word not in _FLAGS)
        index += 2 if has_target and takes_value else 1
    return words

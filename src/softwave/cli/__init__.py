"""The `softwave` command."""

import sys
from collections.abc import Sequence

from softwave.cli.arguments import build_parser
from softwave.cli.reporting import reporting_errors


def main(arguments: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if arguments is None else arguments)
    if words[:1] == ["cc"]:
        from softwave.cli.compiler import softwave_cc

        return reporting_errors("softwave cc", lambda: softwave_cc(words[1:]))
    parsed = build_parser().parse_args(_with_joined_cflags(words))

    def command() -> int:
        if parsed.command == "check":
            from softwave.cli.check import check

            return check(parsed)
        from softwave.cli import commands

        handlers = {"run": commands.run, "env": commands.env, "gpus": commands.gpus}
        return handlers[parsed.command](parsed)

    return reporting_errors("softwave", command)


def _with_joined_cflags(words: list[str]) -> list[str]:
    """argparse would take the value in `--cflags -O0` for an option of ours."""
    index = 1
    while index + 1 < len(words) and words[index].startswith("--") and words[index] != "--":
        if words[index] == "--cflags":
            words[index : index + 2] = [f"--cflags={words[index + 1]}"]
        index += 1 if "=" in words[index] or words[index] in ("--trace", "--leaks") else 2
    return words

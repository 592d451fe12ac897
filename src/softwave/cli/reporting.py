"""Turns errors into messages and exit codes."""

import io
import os
import signal
import sys
from collections.abc import Callable

from softwave.cli.interruptions import Interrupted, delivered_at_end
from softwave.errors import CompileError, SetupError, SoftwaveError


class CannotExecute(SetupError):
    def __init__(self, message: str, *, found: bool) -> None:
        super().__init__(message)
        self.exit_code = 126 if found else 127  # as in a shell


def reporting_errors(program: str, command: Callable[[], int]) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):  # names and paths need not suit the locale
        is_utf8 = sys.stdout.encoding == "utf-8"
        sys.stdout.reconfigure(errors="surrogateescape" if is_utf8 else "backslashreplace")
    try:
        with delivered_at_end():
            code = command()
            sys.stdout.flush()
        return code
    except Interrupted as interruption:
        return _die_of(interruption.number)
    except KeyboardInterrupt:
        return _die_of(signal.SIGINT)
    except BrokenPipeError:
        return _die_of(signal.SIGPIPE)
    except MemoryError:
        print(f"{program}: this machine has run out of memory", file=sys.stderr)
        return 2
    except (SoftwaveError, OSError) as error:
        is_from_clang = isinstance(error, CompileError) and "error" in str(error)
        print(error if is_from_clang else f"{program}: {error}", file=sys.stderr)
        if isinstance(error, CannotExecute):
            return error.exit_code
        return 2 if isinstance(error, SetupError) else 1


def _die_of(number: int) -> int:
    """Raises the signal again: a shell loop or make stops only if its child died of it."""
    signal.signal(number, signal.SIG_DFL)
    os.kill(os.getpid(), number)
    return 128 + number

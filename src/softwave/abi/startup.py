"""The first module that the bridge imports."""

import ctypes
import os
import sys
import threading
from types import ModuleType

from softwave.native import function_in
from softwave.runtime import exiting


def start(embedded: bool) -> ModuleType:
    """Returns the module whose `bind` the bridge calls."""
    exiting.is_embedded = embedded
    if not embedded:
        exiting.after_exit_handlers(_prepare_revival)
    else:
        # Our Python starts isolated, but softwave's dependencies may lie in these places.
        import site

        folders = (*os.environ.get("PYTHONPATH", "").split(":"), site.getusersitepackages())
        sys.path += [path for path in folders if os.path.isabs(path) and path not in sys.path]
        _hide_threads_from_leak_sanitizer()
    from softwave.abi import entries

    return entries


def _prepare_revival() -> None:
    from softwave.abi.revival import remember_modules

    remember_modules()


def _hide_threads_from_leak_sanitizer() -> None:
    """Exempts Python's threads from LeakSanitizer, which cannot see what their frames hold."""
    process = ctypes.CDLL(None)
    if function_in(process, "__lsan_disable"):

        def at_thread_start(frame: object, *_: object) -> None:
            sys.setprofile(None)
            process["__lsan_disable"]()
            process["__lsan_ignore_object"](ctypes.py_object(frame))

        threading.setprofile(at_thread_start)

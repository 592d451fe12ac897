"""Keeps the libraries answering while the program's own Python destroys its modules.

ROCm answers until the C exit handlers, so the destructors of a module's globals may call it. By
then Python has stopped importing, and may have set the globals of any module to None. So the
modules that we need are remembered at exit, and the bridge has them put back before each call.
"""

import builtins
import sys
import threading
from types import ModuleType
from typing import NoReturn

from softwave.runtime import platform

_NEEDED = {
    *("softwave", "cuda", "elftools", "llvmlite"),
    *("msgpack", "numpy", "platformdirs", "zstandard"),
}
_IMPORT_STATE = ("path", "meta_path", "path_hooks", "path_importer_cache")


def remember_modules() -> None:
    packages = (_NEEDED | sys.stdlib_module_names) - {"__main__"}
    modules = {
        name: module
        for name, module in list(sys.modules.items())
        if name.partition(".")[0] in packages and isinstance(module, ModuleType)
    }
    contents = [(vars(each), dict(vars(each))) for each in modules.values() if each is not sys]
    of_sys = {name: getattr(sys, name) for name in _IMPORT_STATE}
    # Only what `revive` holds is safe, and this module's globals are not.
    system, built_in, built_ins = sys, vars(builtins), dict(vars(builtins))
    thread_class, finish = threading.Thread, platform.finish

    def refuse_thread(_: object) -> NoReturn:
        raise RuntimeError("Python is exiting, and starts no more threads")

    def revive() -> object:
        """Returns what to call after the library's call, as nothing will wait for its kernels."""
        built_in.update(built_ins)
        for names, remembered in contents:
            if names.get("__name__") is None:
                names.update(remembered)
        vars(system).update(of_sys)
        system.modules.update(modules)
        thread_class.start = refuse_thread  # type: ignore[method-assign, assignment]
        return finish

    # Python clears `sys` last, and such names first, which frees all that is remembered here.
    vars(sys)["_softwave_revive"] = revive

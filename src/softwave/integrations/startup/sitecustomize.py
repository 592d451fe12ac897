"""Points Triton at the simulated GPU, in every Python that `softwave run` starts, however deep.

This folder is on their PYTHONPATH. The Python may be any version, with or without softwave, and
most never import Triton, so nothing is loaded until one does.
"""

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from importlib.machinery import ModuleSpec
    from typing import Any


def _use_softwave() -> None:
    from importlib.util import find_spec

    if find_spec("softwave") is None:
        problem = "softwave is not installed in " + sys.executable
    else:
        import softwave

        try:
            return softwave.use_triton()
        except softwave.SetupError as error:
            problem = str(error)
    print("softwave: Triton will not use the simulated GPU:", problem, file=sys.stderr)


class _AfterTriton:
    def find_spec(self, name: str, path: "Any", target: "Any" = None) -> "ModuleSpec | None":
        if name != "triton":
            return None
        later = sys.meta_path[sys.meta_path.index(self) + 1 :]
        spec = next(filter(None, (finder.find_spec(name, path, target) for finder in later)), None)
        if spec is None or not spec.has_location:  # a mere folder of that name
            return spec
        loader = spec.loader  # type: Any
        execute = loader.exec_module

        def execute_then_activate(module: object) -> None:
            execute(module)
            if hasattr(module, "JITFunction"):  # and not a project's own triton.py
                _use_softwave()

        loader.exec_module = execute_then_activate
        return spec


def _run_hidden_sitecustomize() -> None:
    here = os.path.dirname(__file__)
    sys.path[:] = [folder for folder in sys.path if folder != here]
    ours = sys.modules.pop(__name__)
    try:
        __import__(__name__)
    except ImportError as error:
        if error.name != __name__:
            raise
    finally:
        sys.modules.setdefault(__name__, ours)


sys.meta_path.insert(0, _AfterTriton())
_run_hidden_sitecustomize()

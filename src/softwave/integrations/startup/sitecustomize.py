"""Points PyTorch and Triton at the simulated GPU, in every Python that `softwave run` starts.

This folder is on their PYTHONPATH. The Python may be any version, with or without softwave, and
most never import either, so nothing is loaded until one does.
"""

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from importlib.machinery import ModuleSpec
    from typing import Any

# For each package: its name for people, and something that a project's own module would not have.
_PACKAGES = {"torch": ("PyTorch", "UntypedStorage"), "triton": ("Triton", "JITFunction")}


def _use_softwave(name: str) -> None:
    from importlib.util import find_spec

    if find_spec("softwave") is None:
        problem = "softwave is not installed in " + sys.executable
    else:
        import softwave

        try:
            getattr(softwave, "use_" + name)()
            if name == "torch":
                from softwave.integrations.junk import mark_empty_tensors

                mark_empty_tensors()
            return
        except softwave.SetupError as error:
            problem = str(error)
    print(
        "softwave:", _PACKAGES[name][0], "will not use the simulated GPU:", problem, file=sys.stderr
    )


class _AfterImport:
    def find_spec(self, name: str, path: "Any", target: "Any" = None) -> "ModuleSpec | None":
        if name not in _PACKAGES:
            return None
        later = sys.meta_path[sys.meta_path.index(self) + 1 :]
        spec = next(filter(None, (finder.find_spec(name, path, target) for finder in later)), None)
        if spec is None or not spec.has_location:  # a mere folder of that name
            return spec
        loader = spec.loader  # type: Any
        execute = loader.exec_module

        def execute_then_activate(module: object) -> None:
            execute(module)
            if hasattr(module, _PACKAGES[name][1]):
                _use_softwave(name)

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


sys.meta_path.insert(0, _AfterImport())
_run_hidden_sitecustomize()

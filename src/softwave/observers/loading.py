"""Finds the class that `--observer FILE.py:Class` or `--observer MODULE:Class` names."""

from __future__ import annotations

import sys
from functools import cache
from importlib import import_module
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from types import ModuleType

from softwave.errors import SetupError
from softwave.runtime.observer import Observer


def observer_class(name: str) -> type[Observer]:
    """Raises `SetupError` if there is no such subclass of `Observer`, or its file fails."""
    source, _, class_name = name.rpartition(":")
    if not (source and class_name):
        raise SetupError(f"--observer must be FILE.py:Class or MODULE:Class, not {name!r}")
    try:
        module = _run_file(source) if source.endswith(".py") else import_module(source)
    except (Exception, SystemExit) as error:
        raise SetupError(f"--observer {name}: {type(error).__name__}: {error}") from error
    if (kind := getattr(module, class_name, None)) is None:
        raise SetupError(f"--observer {name}: there is no class {class_name} in {source}")
    if not (isinstance(kind, type) and issubclass(kind, Observer)):
        raise SetupError(f"--observer {name}: {class_name} is no subclass of softwave.Observer")
    return kind


@cache
def _run_file(path: str) -> ModuleType:
    spec = spec_from_file_location(f"softwave_observer_{Path(path).stem}", path)
    assert spec and spec.loader
    module = sys.modules[spec.name] = module_from_spec(spec)
    sys.path.append(str(Path(path).absolute().parent))  # for the modules beside it
    spec.loader.exec_module(module)
    return module

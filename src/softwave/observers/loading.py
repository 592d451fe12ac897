"""Makes the observer that `--observer FILE.py:Class` or `--observer MODULE:Class` names."""

from __future__ import annotations

import os
import sys
from functools import cache
from importlib import import_module
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from types import ModuleType

from softwave.errors import SetupError
from softwave.runtime.observer import Observer


@cache
def load_observer(name: str) -> Observer:
    """Returns one instance for the process. Raises `SetupError`."""
    source, _, class_name = name.rpartition(":")
    if not (source and class_name):
        raise SetupError(f"--observer must be FILE.py:Class or MODULE:Class, not {name!r}")
    try:
        module = _run_file(source) if source.endswith(".py") else import_module(source)
        kind = getattr(module, class_name, None)
        if isinstance(kind, type) and issubclass(kind, Observer):
            return kind()
    except (Exception, SystemExit) as error:
        raise SetupError(f"--observer {name}: {type(error).__name__}: {error}") from error
    raise SetupError(f"--observer {name}: {class_name} is no subclass of softwave.Observer there")


@cache
def _run_file(path: str) -> ModuleType:
    spec = spec_from_file_location(f"softwave_observer_{Path(path).stem}", path)
    assert spec and spec.loader
    module = sys.modules[spec.name] = module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


os.register_at_fork(after_in_child=load_observer.cache_clear)

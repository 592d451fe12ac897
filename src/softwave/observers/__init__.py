"""The observers that come with softwave, and the choice of them for a run.

`check`, `profile` and `compare` each leave what they saw in files of their own in a folder, for
every process of the run, and the command reads them at the end. `clock` serves `--clock model`, and
`trace` serves `--trace`. Each is a subclass of `runtime.observer.Observer`.
"""

from __future__ import annotations

import os
from typing import TYPE_CHECKING

from softwave.errors import SetupError
from softwave.runtime.observer import Observer, require_compatible, title_of
from softwave.settings import Observation, Settings

if TYPE_CHECKING:
    from pathlib import Path

_instances: dict[tuple[type[Observer], Path | None], Observer] = {}


def require_runnable(settings: Settings) -> None:
    """Raises `SetupError` unless the observers that the settings ask for can run."""
    require_compatible(_classes(settings), settings.backend)


def with_checker(settings: Settings) -> Settings:
    """Returns settings that check too. Raises `SetupError` if their own tool excludes that."""
    if settings.tool == "check":
        return settings
    checking = settings._replace(observation=Observation("check"))
    classes = dict.fromkeys([*_classes(settings), *_classes(checking)])
    require_compatible(list(classes), settings.backend)
    return checking


def observers_for(settings: Settings) -> list[Observer]:
    """Returns those that the settings ask for. Each serves all the devices of the process."""
    require_runnable(settings)
    folder = settings.observation.folder if settings.observation else None
    return [_instance(kind, folder) for kind in _classes(settings)]


def _classes(settings: Settings) -> list[type[Observer]]:
    """Lists them from the outermost to the innermost."""
    classes: list[type[Observer]] = []
    if settings.trace:
        from softwave.observers.trace import Tracer

        classes.append(Tracer)
    if settings.tool == "check":
        from softwave.observers.check.observer import Checker

        classes.append(Checker)
    elif settings.tool == "profile":
        from softwave.observers.profile.observer import Profiler

        classes.append(Profiler)
    elif settings.tool == "compare":
        from softwave.observers.compare.observer import Snapshotter

        classes.append(Snapshotter)
    if settings.clock == "model":
        from softwave.observers.clock.observer import Timekeeper

        classes.append(Timekeeper)
    if settings.observers:
        from softwave.observers.loading import observer_class

        classes += map(observer_class, settings.observers)
    return list(dict.fromkeys(classes))


def _instance(kind: type[Observer], folder: Path | None) -> Observer:
    """Returns the one for a folder. A built-in one reads its options from its devices' settings."""
    if (kind, folder) not in _instances:
        try:
            _instances[kind, folder] = kind()
        except (Exception, SystemExit) as error:
            reason = f"{type(error).__name__}: {error}"
            raise SetupError(f"{title_of(kind)} cannot be made: {reason}") from error
    return _instances[kind, folder]


os.register_at_fork(after_in_child=_instances.clear)

"""The edge at which the C libraries read the environment."""

from softwave.observers import observers_for
from softwave.runtime.platform import Platform, known_library_platform, library_platform
from softwave.settings import Settings


def the_platform() -> Platform:
    """Returns the platform of all the C libraries. Raises `SetupError` for a wrong setting."""
    return library_platform(observers_for, Settings.from_environment)


def the_settings() -> Settings:
    """Returns that platform's settings, or else those that it would have if it were opened now."""
    platform = known_library_platform()
    return platform.settings if platform else Settings.from_environment()

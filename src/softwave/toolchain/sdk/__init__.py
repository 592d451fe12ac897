"""A folder laid out like a ROCm install, and the environment that leads builds to it.

`overlay` decides between softwave's files and those that `softwave install` has added, `contents`
lists what a folder should hold, and `prefixes` writes that and keeps it current.
"""

from softwave.toolchain.sdk.environment import prepended, sdk_environment
from softwave.toolchain.sdk.prefixes import default_sdk, install_sdk, refresh_sdks

__all__ = ["default_sdk", "install_sdk", "prepended", "refresh_sdks", "sdk_environment"]

"""`softwave install`, which lists, adds and removes AMD's own headers and libraries."""

from argparse import Namespace
from pathlib import Path

from softwave.components import changes
from softwave.components.host import Host
from softwave.components.sources.folder import Folder
from softwave.errors import SetupError


def install(arguments: Namespace) -> int:
    if arguments.remove:
        changes.remove(arguments.components)
    elif arguments.folder:
        changes.install(arguments.components, lambda _: Folder(Path(arguments.folder)), Host())
    else:
        raise SetupError("give --from")
    return 0

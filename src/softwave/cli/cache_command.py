"""`softwave cache`, which shows the cache's size or clears it."""

from argparse import Namespace

from softwave.cache.folders import cache_directory, spare_directory
from softwave.cache.upkeep import entries
from softwave.errors import SetupError
from softwave.settings import cache_limit_bytes


def cache(arguments: Namespace) -> int:
    root, limit = cache_directory(), cache_limit_bytes()
    if arguments.clear:
        found = [*entries(root), *entries(spare_directory())]
        kept = [entry for entry in found if not entry.remove()]
        print(f"removed {len(found) - len(kept)} entries")
        if kept:
            raise SetupError(
                f"{len(kept)} entries, such as {kept[0].checksum.with_suffix('')}, are being built "
                "or cannot be removed. Let other runs end, and check that the folder is writable."
            )
    sizes = [entry.size for entry in entries(root)]
    print(f"{root}: {len(sizes)} entries, {sum(sizes) / 2**20:.1f} of {limit >> 20} MiB")
    return 0

"""Closing the library."""

from softwave.api.hsa import memory, queues
from softwave.api.hsa.library import Library, teardown


@teardown.entry
def hsa_shut_down(library: Library) -> None:
    """Undoes one hsa_init. The last one stops the queues, and then frees what they might use."""
    with library.lock:
        platform = library.platform
        library.openings -= 1
        if library.openings:
            return
    queues.destroy_all()
    memory.free_all(platform)

"""The books of registered host memory, against a count for each page."""

import random
from collections import Counter

from softwave.backends.cpu.coverage import Coverage
from softwave.backends.cuda.registrations import Registrations

PAGE = 4096


def changes():
    """Ranges of pages that come and go, with the pages that are in use afterwards."""
    rng, live, users = random.Random(0), [], Counter()
    for _ in range(2000):
        is_added = len(live) < rng.randrange(1, 12)
        if is_added:
            first = rng.randrange(1, 40)
            live.append(pages := range(first, first + rng.randrange(1, 8)))
            users += Counter(pages)
        else:
            pages = live.pop(rng.randrange(len(live)))
            users -= Counter(pages)
        yield is_added, pages, set(users)


def test_coverage_tells_what_nothing_needs_any_more():
    coverage = Coverage()
    for is_added, pages, used in changes():
        if is_added:
            coverage.add(pages.start, pages.stop)
        else:
            freed = [page for each in coverage.remove(pages.start, pages.stop) for page in each]
            assert freed == sorted(set(pages) - used)


def test_the_card_s_driver_is_given_each_page_once():
    pinned = {}

    def driver(function, address, size=0, flags=0):
        if function == "cuMemHostRegister":
            pinned[address] = range(address // PAGE, (address + size) // PAGE)
        else:
            del pinned[address]

    registrations = Registrations(driver)
    for is_added, pages, used in changes():
        change = registrations.add if is_added else registrations.remove
        change(pages.start * PAGE + 8, len(pages) * PAGE - 16)
        held = [page for each in pinned.values() for page in each]
        assert len(held) == len(set(held)) and used <= set(held) and bool(used) == bool(held)

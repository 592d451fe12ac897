"""Values that were never written, and values that are never used."""

from tests.check.twins import twin_tests

RUNS = [
    ("definedness.hip", "gfx1151"),
    ("definedness.hip", "gfx942"),
    ("unused.hip", "gfx1151"),
    ("unused.hip", "gfx942"),
]
TestTwins = twin_tests(RUNS)

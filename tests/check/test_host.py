"""The host's own loads and stores, and the order of streams."""

from tests.check.twins import twin_tests

TestTwins = twin_tests(
    [(source, target) for source in ("host.hip", "streams.hip") for target in ("gfx1151", "gfx942")]
)

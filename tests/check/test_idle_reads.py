"""A read outside LDS is an error only if its value is used."""

from tests.check.twins import twin_tests

TestTwins = twin_tests([("idle_reads.hip", target) for target in ("gfx1151", "gfx942")])

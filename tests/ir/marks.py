"""Says which pass a test is about. test_pass_manager.py requires both kinds for every pass."""

import functools
from unittest import mock

import pytest

from softwave.ir.passes.manager import Pass

FIRING: set[str] = set()
SPARING: set[str] = set()


def fires(tested: Pass):
    """Marks a test in which the pass changes something. It must fail with the pass disabled."""
    FIRING.add(tested.name)

    def decorate(test):
        @functools.wraps(test)
        def run(*args, **kwargs):
            test(*args, **kwargs)
            with mock.patch.object(tested, "transform", return_value=None):
                try:
                    test(*args, **kwargs)
                except Exception:
                    return
            pytest.fail(f"the test also passes without {tested.name}")

        return run

    return decorate


def spares(tested: Pass):
    """Marks a test of code that is close to what the pass looks for, and that it must leave."""
    SPARING.add(tested.name)
    return lambda test: test

import functools
import json

import pytest

from tests.check.twins import HERE


@pytest.fixture(scope="module")
def check(softwave_cli, tmp_path_factory):
    @functools.cache
    def run(source, target, *words, cflags=""):
        report = tmp_path_factory.mktemp("check") / "findings.json"
        options = ["--gpu", target, f"--cflags={cflags}", "--json", report]
        result = softwave_cli("check", *options, source, *words, cwd=HERE, check=False)
        assert report.exists() and "inside softwave" not in result.stderr, result.stderr
        return result, json.loads(report.read_text())["findings"]

    return run

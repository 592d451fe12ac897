import pytest


@pytest.fixture(params=["pip", "installed"])
def either_headers(request, monkeypatch):
    """Runs a test with our headers, and again with AMD's."""
    if request.param == "installed":
        monkeypatch.setenv("SOFTWAVE_DATA_DIR", str(request.getfixturevalue("amd_headers")))

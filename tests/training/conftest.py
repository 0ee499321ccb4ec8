import pytest

from pytest_roundtrip._system import real


@pytest.fixture(scope="session")
def scratch(tmp_path_factory):
    """One for all tests, since the warm processes remember their temporary folder."""
    return tmp_path_factory.mktemp("scratch")


@pytest.fixture(autouse=True)
def leaves_nothing(scratch, monkeypatch):
    monkeypatch.setattr(real.tempfile, "tempdir", str(scratch))
    yield
    assert list(scratch.iterdir()) == []

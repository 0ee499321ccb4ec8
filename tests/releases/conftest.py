import pytest


@pytest.fixture
def stored_by_a_release(pytestconfig):
    if not pytestconfig.getoption("--roundtrip-store-dir"):
        pytest.skip("needs the store that .ci/run records with an older release")

import warnings

import pytest


@pytest.fixture(autouse=True)
def quiet_libraries():
    """Many of these objects are deprecated or in beta, and say so."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        yield

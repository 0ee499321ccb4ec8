import os
from importlib import metadata
from importlib.util import find_spec

import pytest

pytest_plugins = ["pytester"]

# The core is also tested without these. A test file has the library that it needs in its name.
_LIBRARIES = ("jax", "numpy", "pandas", "scipy", "tensordict", "thunder", "torch")
collect_ignore_glob = [f"tests/*/test_*{name}*.py" for name in _LIBRARIES if not find_spec(name)]


def pytest_configure():
    """A run against an old release must not pass on whichever one happens to be installed."""
    if wanted := os.environ.get("TESTED_RELEASE"):
        name, version = wanted.split("==")
        if not metadata.version(name).startswith(version):
            raise pytest.UsageError(f"expected {wanted}, found {metadata.version(name)}")

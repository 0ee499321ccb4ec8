import itertools
import sys
import types

import pytest

_numbers = itertools.count()


@pytest.fixture
def library(monkeypatch):
    """Makes a module from its source. Its code is no test's, as this file's is."""
    module = types.ModuleType(f"library{next(_numbers)}")
    monkeypatch.setitem(sys.modules, module.__name__, module)
    return lambda source: (exec(source, vars(module)), module)[1]
